"""Made-up problems in which planted instances give a bag its label or hazard: a few, or their share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.datasets import load_digits

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.tasks import SURVIVAL

_MOST_NEEDLES = 3
_TISSUES, _TISSUE_SPREAD, _STAIN_SPREAD = 8, 0.7, 0.3  # per feature, where a patch's own noise is 1
_TUMOUR_SHARES = (0.003, 0.02)
_KEYWORDS, _KEYWORDS_PLANTED, _FIRST_KEYWORD = 10, 5, 200  # the keywords' ranks by frequency start there
_PASSAGES, _PASSAGE_LENGTH = 8, 60
_EVENNESS, _SHARE_SPREAD, _BAG_OFFSET = 3.0, 0.25, 0.1  # Dirichlet's parameter; of a logarithm; per feature
# Each cell type's usual share, and the markers that it has.
_CELL_TYPES = {
    "helper T": (0.36, "CD3 CD4"),
    "cytotoxic T": (0.2, "CD3 CD8"),
    "regulatory T": (0.04, "CD3 CD4 CD25"),
    "B": (0.12, "CD19 HLA-DR"),
    "monocyte": (0.16, "CD14 CD11c HLA-DR"),
    "dendritic": (0.02, "CD11c HLA-DR"),
    "NK": (0.1, "CD56 CD16"),
}
PLANTED_CELL_TYPE = "regulatory T"
_USUAL_MONTHS, _STUDY_MONTHS = 40.0, 120.0  # to the event at the risk 0; and the longest follow-up
_BRIGHT, _CELL_NOISE = 3.0, 0.6  # as after an asinh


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


def make_shares(
    pictures: Array,
    classes: Array,
    shares: Sequence[Mapping[int, float]],
    *,
    size: int,
    rng: np.random.Generator,
) -> BagData:
    """A bag of about ``size`` pictures for each of ``shares``, which gives some classes their usual share.

    The other classes fill a bag in a mixture of its own, and an offset shifts it. Odd bags are positive.
    """
    targets = sorted({target for each in shares for target in each})
    others = [other for other in np.unique(classes) if other not in targets]
    piles = [np.flatnonzero(classes == kind) for kind in (*targets, *others)]
    bags, is_target = [], []
    for usual in shares:
        own = [usual.get(target, 0) * np.exp(_SHARE_SPREAD * rng.normal()) for target in targets]
        rest = (1 - sum(own)) * rng.dirichlet(np.full(len(others), _EVENNESS))
        counts = rng.multinomial(_about(size, rng), [*own, *rest])
        drawn = [rng.choice(pile, count) for pile, count in zip(piles, counts, strict=True)]
        rows = rng.permutation(np.concatenate(drawn))
        offset = _BAG_OFFSET * rng.standard_normal(pictures.shape[1:])
        bags.append(pictures[rows] + offset.astype(pictures.dtype))
        is_target.append(np.isin(classes[rows], targets))
    return replace(_labelled(bags, is_target), y=np.arange(len(bags)) % 2)


def make_cells(*, n_bags: int = 40, size: int = 2000, ratio: float = 3.0, seed: int = 0) -> BagData:
    """Blood samples of about ``size`` cells. Every second has ``ratio`` times as many regulatory T cells.

    Each type's share varies from sample to sample, and staining shifts a whole sample.
    """
    rng, names = np.random.default_rng(seed), np.array(list(_CELL_TYPES))
    usual = np.array([share for share, _ in _CELL_TYPES.values()])
    marked = [markers.split() for _, markers in _CELL_TYPES.values()]
    markers = tuple(dict.fromkeys(marker for own in marked for marker in own))
    profiles = _BRIGHT * np.array([np.isin(markers, own) for own in marked])
    samples, types = [], []
    for number in range(n_bags):
        shares = usual * np.exp(_SHARE_SPREAD * rng.normal(size=len(usual)))
        shares[names == PLANTED_CELL_TYPE] *= ratio if number % 2 else 1
        kinds = rng.choice(len(usual), _about(size, rng), p=shares / shares.sum())
        cells = profiles[kinds] + _CELL_NOISE * rng.normal(size=(len(kinds), len(markers)))
        samples.append((cells + _BAG_OFFSET * rng.normal(size=len(markers))).astype(np.float32))
        types.append(names[kinds])
    data = _labelled(samples, [own == PLANTED_CELL_TYPE for own in types])
    named = replace(data.bags, feature_names=markers)
    return replace(data, bags=named, y=np.arange(n_bags) % 2, annotations=np.concatenate(types))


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


def with_follow_up(data: BagData, risks: Array, rng: np.random.Generator) -> BagData:
    """The same bags as a survival task, whose hazards are constant, and as exp(``risks``) to each other.

    Patients enter at an even rate, and are censored when the study ends.
    """
    until_event = rng.exponential(_USUAL_MONTHS * np.exp(risks.mean() - risks))
    until_end = rng.uniform(0, _STUDY_MONTHS, len(risks))
    y = np.column_stack([np.minimum(until_event, until_end), until_event <= until_end])
    return replace(data, y=y, label_names=("months", "event"), task=SURVIVAL)


def planted_risks(data: BagData) -> Array:
    """The logarithm of each bag's share of planted instances, in standard units."""
    assert data.instance_labels is not None
    logs = np.log((data.bags.sum(data.instance_labels[:, 1].astype(float)) + 1) / data.bags.sizes)
    return (logs - logs.mean()) / logs.std()


def make_relapses(*, n_bags: int = 120, size: int = 300, seed: int = 0) -> BagData:
    """``make_cells``, where a patient's hazard rises with her share of regulatory T cells."""
    cells = make_cells(n_bags=n_bags, size=size, seed=seed)
    return with_follow_up(cells, planted_risks(cells), np.random.default_rng([seed, 1]))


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
