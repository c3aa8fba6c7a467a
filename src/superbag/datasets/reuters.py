"""The multi-instance Reuters set, rebuilt from the SGML files of Reuters-21578."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from superbag.core.bag_data import BagData
from superbag.features.text import bags_from_documents

_N_TOPICS = 7
_STORY = re.compile(r'<REUTERS [^>]*NEWID="(\d+)">(.*?)</REUTERS>', re.DOTALL)
_TOPICS = re.compile(r"<TOPICS>(.*?)</TOPICS>")
_BODY = re.compile(r"<BODY>(.*?)</BODY>", re.DOTALL)
_SIGN_OFF = re.compile(r"\breuters?\s*$", re.IGNORECASE)


@dataclass(frozen=True)
class _Story:
    id: str
    topics: frozenset[str]
    body: str


def rebuild_reuters(
    *files: Path,
    seed: int = 0,
    n_documents: int = 2000,
    n_words: int = 243,
    embedding: str | Path | None = None,
) -> BagData:
    """Stories on the seven commonest topics: those with several, then a draw of those with one."""
    stories = [story for file in files for story in _stories(file)]
    counts = Counter(topic for story in stories for topic in sorted(story.topics))
    topics = [topic for topic, _ in counts.most_common(_N_TOPICS)]
    stories = [story for story in stories if story.body and not story.topics.isdisjoint(topics)]
    y = np.array([[topic in story.topics for topic in topics] for story in stories], dtype=int)
    order = np.random.default_rng(seed).permutation(len(stories))
    chosen = np.sort(order[np.argsort(y[order].sum(axis=1) == 1, kind="stable")][:n_documents])
    return bags_from_documents(
        [stories[index].body for index in chosen],
        [stories[index].id for index in chosen],
        y[chosen],
        label_names=topics,
        embedding=embedding,
        n_words=n_words,
    )


def _stories(file: Path) -> Iterator[_Story]:
    for story_id, markup in _STORY.findall(file.read_text("latin-1")):
        topics = re.findall(r"<D>(.*?)</D>", "".join(_TOPICS.findall(markup)))
        body = html.unescape("".join(_BODY.findall(markup)))
        yield _Story(story_id, frozenset(topics), _SIGN_OFF.sub("", body).strip())
