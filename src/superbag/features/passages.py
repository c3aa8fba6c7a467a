"""Cutting a document into overlapping passages of stemmed words."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import snowballstemmer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

_WINDOW = 50
_STEP = 25
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, where each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]{{2,}}")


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
    return snowballstemmer.stemmer("porter").stemWord(
        word
    )  # a stemmer has state, so threads cannot share one
