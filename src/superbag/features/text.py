"""Documents as bags: an instance per passage, whose features are counts of stems or an embedding."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import snowballstemmer
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.resources import require_memory
from superbag.core.targets import check_labels
from superbag.features.cache import Entry, cached_map
from superbag.features.recipe import Recipe, settle_recipe

_WINDOW, _STEP = 50, 25  # words of a passage, and from its start to that of the next
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]{{2,}}")
_DOCUMENTS_PER_BATCH = 128
_NAME_LENGTH = 200  # characters of a passage that name its instance


def bags_from_documents(
    texts: Sequence[str],
    bag_ids: Sequence[str] | Array,
    y: Any,
    *,
    label_names: Sequence[str] | None = None,
    embedding: str | Path | None = None,
    recipe: Mapping[str, Any] | None = None,
    n_words: int = 1000,
) -> BagData:
    """A bag per document. Its first instance is the whole document, and overlapping passages follow.

    Parameters
    ----------
    y : labels, a 0/1 matrix whose columns are ``label_names``, or None
    embedding : str or path, optional
        A text encoder's name or folder. Without one, features are counts of word stems.
    recipe : dict, optional
        ``BagData.recipe`` of the training documents, to give new ones the same features.
    n_words : int
        How many stems to count: those that occur in the most documents.

    Examples
    --------
    >>> data = bags_from_documents(["Oil prices rose.", "The price of wheat"], ["a", "b"], ["oil", "grain"])
    >>> data.bags.feature_names
    ('oil', 'price', 'rose', 'wheat')
    """
    ids = np.array(list(bag_ids), dtype=str)
    _check_documents(texts, ids)
    if not isinstance(n_words, Integral) or n_words < 1:
        raise InputError(f"n_words must be a positive integer; got {n_words!r}.")
    labels = None if y is None else check_labels(y, len(ids))
    settled = settle_recipe("documents", recipe, embedding=embedding)
    documents = [cut_passages(text) for text in texts]
    refit = None
    if settled.embedding is not None:
        bags = _embed(documents, settled)
    elif settled.vocabulary:
        bags = StemCounts.of(documents, settled.vocabulary).select(np.arange(len(settled.vocabulary)))
    else:
        refit = VocabularyRefit(StemCounts.of(documents), n_words)
        bags = refit(np.arange(len(documents)))
        settled = settled.model_copy(update={"vocabulary": bags.feature_names})
    return BagData(
        bags,
        labels,
        ids,
        label_names=None if label_names is None else tuple(label_names),
        instance_names=np.array([name for passages in documents for name in _names(passages)], dtype=object),
        recipe=settled.as_json(),
        refit=refit,
        documents=tuple(texts),
    )


def _check_documents(texts: Sequence[str], bag_ids: Array) -> None:
    if isinstance(texts, str) or len(texts) == 0:
        raise InputError("Expected a sequence of documents, with at least one in it.")
    if len(texts) != len(bag_ids):
        raise InputError(f"There are {len(texts)} documents but {len(bag_ids)} bag ids.")
    for bag_id, text in zip(bag_ids.tolist(), texts, strict=True):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"Document {bag_id!r} holds no text.")


@dataclass(frozen=True)
class Passage:
    text: str
    stems: list[str]
    start: int = 0  # where it stands in the text of the whole document


def cut_passages(document: str) -> list[Passage]:
    """The whole document, then windows of 50 words every 25, counted after stop words are removed."""
    text = " ".join(unicodedata.normalize("NFKC", document).split())
    words = [word for word in _WORD.finditer(text) if word[0].lower() not in ENGLISH_STOP_WORDS]
    stems = [_stem(word[0].lower()) for word in words]
    passages = [Passage(text, stems)]
    for first in range(0, max(len(words) - _WINDOW + _STEP, 1), _STEP):
        last = first + _WINDOW
        start = words[first].start() if first else 0
        stop = words[last - 1].end() if last < len(words) else len(text)
        passages.append(Passage(text[start:stop], stems[first:last], start))
    return passages


@lru_cache(maxsize=2**17)
def _stem(word: str) -> str:
    # A stemmer has state, so threads cannot share one.
    return snowballstemmer.stemmer("porter").stemWord(word)


def _names(passages: list[Passage]) -> list[str]:
    return ["whole document", *(_shortened(passage.text) for passage in passages[1:])]


def _shortened(text: str) -> str:
    return f"{text[:_NAME_LENGTH]}..." if len(text) > _NAME_LENGTH else text


@dataclass(frozen=True)
class StemCounts:
    """Sparse counts of every stem in every passage, from which any vocabulary is a choice of columns."""

    counts: sparse.csr_matrix
    stems: Array
    offsets: Array

    @classmethod
    def of(cls, documents: list[list[Passage]], vocabulary: Sequence[str] | None = None) -> StemCounts:
        stems = [passage.stems for passages in documents for passage in passages]
        if vocabulary is None and not any(stems):
            raise InputError("The documents hold no words but English stop words.")
        counter = CountVectorizer(analyzer=list, vocabulary=vocabulary, dtype=np.float32)
        counts = counter.fit_transform(stems)
        return cls(counts, counter.get_feature_names_out(), np.cumsum([0, *map(len, documents)]))

    def commonest(self, n_words: int, training: Array) -> Bags:
        """All the bags, over the stems that occur in the most training documents."""
        frequency = self.counts[self.offsets[:-1][training]].getnnz(axis=0)
        ranked = np.argsort(-frequency, kind="stable")[:n_words]
        return self.select(np.sort(ranked[frequency[ranked] > 0]))

    def select(self, columns: Array) -> Bags:
        require_memory(
            4 * self.counts.shape[0] * len(columns),
            "Counting the words of these documents",
            "Use fewer documents.",
        )
        return Bags(self.counts[:, columns].toarray(), self.offsets, tuple(self.stems[columns]))


@dataclass(frozen=True)
class VocabularyRefit:
    """A ``BagData.refit`` that chooses the stems anew."""

    counts: StemCounts
    n_words: int

    def __call__(self, training: Array) -> Bags:
        return self.counts.commonest(self.n_words, training)

    def subset(self, chosen: Array) -> VocabularyRefit:
        passages = Bags(np.arange(self.counts.offsets[-1]), self.counts.offsets)[chosen]
        counts = StemCounts(self.counts.counts[passages.instances], self.counts.stems, passages.offsets)
        return VocabularyRefit(counts, self.n_words)


def _embed(documents: list[list[Passage]], recipe: Recipe) -> Bags:
    embedder = recipe.embedder

    def compute(batch: list[list[Passage]]) -> list[Entry]:
        vectors = embedder.embed_passages([passage.text for passages in batch for passage in passages])
        return [{"features": bag} for bag in Bags.from_sizes(vectors, list(map(len, batch)))]

    keys = [(recipe.cache_key, passages[0].text) for passages in documents]
    entries = cached_map(compute, documents, keys, batch_size=_DOCUMENTS_PER_BATCH, unit="document")
    return Bags.from_sizes(
        np.concatenate([entry["features"] for entry in entries]), list(map(len, documents))
    )
