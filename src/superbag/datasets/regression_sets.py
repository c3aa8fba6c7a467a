"""Five sets whose target is a binding strength, and the readers of their files."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from superbag.core.bag_data import BagData
from superbag.core.files import blaming, decoding
from superbag.core.validation import check_bags
from superbag.readers.grouping import Grouping
from superbag.readers.reading import read_bags
from superbag.tasks import REGRESSION


def read_dooly(*paths: Path) -> BagData:
    """The training and the test file of Amar et al. (2001), pooled for cross-validation.

    A file is a column of numbers: those of features and of bags; then each bag's size, instances and target.
    """
    bags, strengths = [], []
    for path in paths:
        with blaming(path), decoding("a file of artificial molecules"):
            numbers = np.loadtxt(path)
            (n_features, n_bags), rest = numbers[:2].astype(int), numbers[2:]
            for _ in range(n_bags):
                end = 1 + int(rest[0]) * n_features
                bags.append(rest[1:end].reshape(-1, n_features))
                strengths.append(rest[end])
                rest = rest[end + 1 :]
    bag_ids = np.arange(1, len(bags) + 1).astype(str)
    return BagData(check_bags(bags), np.array(strengths), bag_ids, task=REGRESSION)


def read_thrombin(path: Path) -> BagData:
    """A matrix with a row per conformer: bag id, features, target."""
    with blaming(path), decoding("a MAT file with the matrix 'thrombin'"):
        rows = loadmat(path)["thrombin"]
    grouping = Grouping.of(rows[:, 0].astype(int))
    bags = check_bags(grouping.bags(rows[:, 1:-1]))
    return BagData(bags, rows[grouping.first_rows, -1], grouping.bag_ids, task=REGRESSION)


def read_chembl2468(path: Path) -> BagData:
    return replace(read_bags(path, task=REGRESSION), source="")


def read_chembl1871(path: Path) -> BagData:
    """With MoleculeACE's split, and of its three spellings of the target the pKi."""
    data = read_bags(path, task=REGRESSION, smiles_column="smiles", label_columns="y [pEC50/pKi]")
    return replace(data, source="")


# Each set's reader, and its files below suite/ in sources.tsv.
REGRESSION_SETS: dict[str, tuple[Callable[..., BagData], tuple[str, ...]]] = {
    "dooly_160_166": (read_dooly, ("dooly/LJ-160.166.1", "dooly/LJ-160.166.1.test")),
    "dooly_16_30": (read_dooly, ("dooly/LJ-16.30.2", "dooly/LJ-16.30.2.test")),
    "thrombin": (read_thrombin, ("thrombin/thrombin.mat",)),
    "chembl2468": (read_chembl2468, ("chembl/CHEMBL2468.smi",)),
    "chembl1871": (read_chembl1871, ("chembl/CHEMBL1871_Ki.csv",)),
}
