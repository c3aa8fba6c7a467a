"""Corel5K on its official split: as region features, and as one-hot region tokens."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding
from superbag.core.validation import check_bags
from superbag.readers.formats.arff import parse_arff, read_mulan_labels


def read_corel5k(
    counts: Path,
    blobs: Path,
    words: Path,
    test_counts: Path,
    test_blobs: Path,
    test_words: Path,
    vocabulary: Path,
    *,
    top_labels: int | None = None,
) -> BagData:
    """The ECCV 2002 release: 36 features for each of an image's regions."""
    names = vocabulary.read_text("utf-8").split()
    train, train_y = _read_half(counts, blobs, words, len(names))
    test, test_y = _read_half(test_counts, test_blobs, test_words, len(names))
    with blaming(blobs):
        bags = check_bags([*train, *test])
    return _with_split(bags, np.vstack([train_y, test_y]), names, len(train), top_labels)


def _read_half(counts: Path, blobs: Path, words: Path, n_words: int) -> tuple[Bags, Array]:
    with blaming(blobs), decoding("a table of numbers"):
        instances = np.loadtxt(blobs, ndmin=2)
    sizes = np.loadtxt(counts, dtype=int)
    if sizes.sum() != len(instances):
        raise InputError(
            f"{blobs} has {len(instances)} rows, but {counts.name} counts {sizes.sum()} regions."
        )
    word_ids = np.loadtxt(words, dtype=int)  # from 1; padded with -99 in one half and 0 in the other
    y = (word_ids[:, :, None] == np.arange(1, n_words + 1)).any(axis=1)
    return Bags.from_sizes(instances, sizes), y


def read_corel5k_tokens(test: Path, train: Path, labels: Path, *, top_labels: int | None = None) -> BagData:
    """Mulan's release, which says only which of 499 clusters an image's regions fall in."""
    halves = [parse_arff(train), parse_arff(test)]
    present = np.vstack([half.matrix() > 0 for half in halves])
    columns = np.array(halves[0].names)
    is_label = np.isin(columns, read_mulan_labels(labels))
    tokens = present[:, ~is_label]
    one_hot = np.eye(tokens.shape[1], dtype=np.float32)[np.nonzero(tokens)[1]]
    bags = Bags.from_sizes(one_hot, tokens.sum(axis=1), tuple(columns[~is_label].tolist()))
    return _with_split(
        bags, present[:, is_label], columns[is_label].tolist(), len(halves[0].rows), top_labels
    )


def _with_split(bags: Bags, y: Array, names: Sequence[str], n_train: int, top_labels: int | None) -> BagData:
    """``top_labels`` keeps the labels that are commonest in training. Every image stays."""
    kept = np.sort(np.argsort(-y[:n_train].sum(axis=0), kind="stable")[:top_labels])
    ids = [f"train{row + 1}" if row < n_train else f"test{row - n_train + 1}" for row in range(len(bags))]
    return BagData(
        bags,
        y[:, kept].astype(int),
        np.array(ids),
        label_names=tuple(names[column] for column in kept),
        is_test=np.arange(len(bags)) >= n_train,
    )
