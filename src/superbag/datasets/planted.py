"""Made-up two-class problems in which a few planted instances give a bag its label."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sklearn.datasets import load_digits

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags

_MOST_NEEDLES = 3
_TISSUES, _TISSUE_SPREAD, _STAIN_SPREAD = 8, 0.7, 0.3  # per feature, where a patch's own noise is 1
_TUMOUR_SHARES = (0.003, 0.02)
_KEYWORDS, _KEYWORDS_PLANTED, _FIRST_KEYWORD = 10, 5, 200  # the keywords' ranks by frequency start there
_PASSAGES, _PASSAGE_LENGTH = 8, 60


def make_needles(
    pictures: Array, classes: Array, target: int, *, n_bags: int, size: int, rng: np.random.Generator
) -> BagData:
    """Bags of about ``size`` pictures of the other classes, in a mixture that each bag draws for itself.

    In every second bag, one to three of them give way to pictures of ``target`` that no other bag has.
    """
    piles = [np.flatnonzero(classes == other) for other in np.unique(classes) if other != target]
    needles = rng.permutation(np.flatnonzero(classes == target)).tolist()
    members = []
    for number in range(n_bags):
        counts = rng.multinomial(_about(size, rng), rng.dirichlet(np.ones(len(piles))))
        drawn = [rng.choice(pile, n, replace=n > len(pile)) for pile, n in zip(piles, counts, strict=True)]
        rows = rng.permutation(np.concatenate(drawn))
        if number % 2:
            for place in rng.choice(len(rows), rng.integers(1, _MOST_NEEDLES + 1), replace=False):
                rows[place] = needles.pop()
        members.append(rows)
    return _labelled([pictures[rows] for rows in members], [classes[rows] == target for rows in members])


def make_digit_needles() -> BagData:
    """Zeros among a few hundred of scikit-learn's other digits."""
    pictures, digits = load_digits(return_X_y=True)
    return make_needles(pictures, digits, 0, n_bags=80, size=300, rng=np.random.default_rng(0))


def make_slides(
    *, n_bags: int = 60, size: int = 1000, n_features: int = 128, distance: float = 6.0, seed: int = 0
) -> BagData:
    """Slides of about ``size`` patches of eight tissues. Every third has 0.3% to 2% of tumour patches.

    The tumour lies ``distance`` standard deviations from one tissue, and a stain shifts each whole slide.
    The first bags do not depend on ``n_bags``, so the later ones of a larger draw are new slides for them.
    """
    rng = np.random.default_rng(seed)
    tissues, direction = _TISSUE_SPREAD * rng.normal(size=(_TISSUES, n_features)), rng.normal(size=n_features)
    tumour = tissues[0] + distance * direction / np.linalg.norm(direction)
    slides, is_tumour = [], []
    for number in range(n_bags):
        centres = tissues[rng.choice(_TISSUES, _about(size, rng), p=rng.dirichlet(np.ones(_TISSUES)))]
        n_tumour = 0 if number % 3 else max(1, round(len(centres) * rng.uniform(*_TUMOUR_SHARES)))
        is_tumour.append(rng.permutation(len(centres)) < n_tumour)
        centres[is_tumour[-1]] = tumour
        centres += _STAIN_SPREAD * rng.normal(size=n_features)
        slides.append(centres.astype(np.float32) + rng.standard_normal(centres.shape, np.float32))
    return _labelled(slides, is_tumour)


def make_keywords(*, n_bags: int = 120, n_words: int = 20_000, seed: int = 0) -> BagData:
    """Documents of passages of word counts, which follow Zipf's law.

    In every second document, one passage has five of ten keywords in place of five other words. The
    keywords also occur by chance.
    """
    rng = np.random.default_rng(seed)
    frequencies = 1 / np.arange(1, n_words + 1)
    documents, is_marked = [], []
    for number in range(n_bags):
        n_passages = _about(_PASSAGES, rng)
        is_marked.append(rng.permutation(n_passages) < number % 2)
        counts = np.zeros((n_passages, n_words), np.float32)
        for passage, has_keywords in zip(counts, is_marked[-1], strict=True):
            words = rng.choice(n_words, _about(_PASSAGE_LENGTH, rng), p=frequencies / frequencies.sum())
            if has_keywords:
                words[:_KEYWORDS_PLANTED] = _FIRST_KEYWORD + rng.choice(
                    _KEYWORDS, _KEYWORDS_PLANTED, replace=False
                )
            np.add.at(passage, words, 1)
        documents.append(counts)
    return _labelled(documents, is_marked)


def _about(count: int, rng: np.random.Generator) -> int:
    """From half to one and a half times ``count``."""
    return int(rng.integers(count // 2, count * 3 // 2 + 1))


def _labelled(bags: Sequence[Array], is_planted: Sequence[Array]) -> BagData:
    planted = np.concatenate(is_planted)
    return BagData(
        Bags.from_sizes(np.concatenate(bags), [len(bag) for bag in bags]),
        np.array([int(flags.any()) for flags in is_planted]),
        np.array([f"bag{number:03}" for number in range(len(bags))]),
        instance_labels=np.column_stack([~planted, planted]),
    )
