"""The suite: 21 two-class problems from eight fields, and the readers of their files."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.files import blaming, decoding
from superbag.core.validation import check_bags
from superbag.readers.grouping import Grouping
from superbag.readers.leaks import LeakWarning
from superbag.readers.reading import read_bags


def read_file(path: Path) -> BagData:
    """A public file that needs no option. What its reading finds is known, and no user's to mend."""
    with warnings.catch_warnings(action="ignore", category=LeakWarning):
        return replace(read_bags(path), source="")


def read_cells(path: Path) -> BagData:
    """A MAT file of (instances, label) cells, whose last column repeats the bag's label and is dropped."""
    return _read_cells(path)[0]


def read_newsgroup(path: Path) -> BagData:
    """The same layout, but here the last column says which posts are on the topic."""
    data, on_topic = _read_cells(path)
    return replace(data, instance_labels=np.column_stack([~on_topic, on_topic]))


def _read_cells(path: Path) -> tuple[BagData, Array]:
    """The bags without their last column, and whether that column is positive for each instance."""
    with blaming(path), decoding("a MAT file of (instances, label) cells"):
        tables, labels = loadmat(path)["data"].T
        bags = check_bags([table[:, :-1] for table in tables])
        last_column = np.concatenate([table[:, -1] for table in tables])
        y = np.array([label.item() > 0 for label in labels], dtype=np.int64)
    bag_ids = np.arange(1, len(bags) + 1).astype(str)
    return BagData(bags, y, bag_ids), last_column > 0


def read_receptors(path: Path) -> BagData:
    """A row per T-cell receptor: cancer type, bag id, label, features.

    The cancer type is dropped: every positive bag has the file's own, so it nearly gives the label.
    """
    with blaming(path), decoding("a table of T-cell receptors"):
        rows = pd.read_csv(path, sep=r"\s+", header=None).to_numpy()
        row_ids, labels, features = rows[:, 1], rows[:, 2], rows[:, 3:]
        grouping = Grouping.of(row_ids)
        bags = check_bags(grouping.bags(features.astype(float)))
        return BagData(bags, labels[grouping.first_rows].astype(np.int64), grouping.bag_ids)


class Problem(NamedTuple):
    """The file is ``suite/<family>/<file>`` in ``sources.tsv``."""

    family: str
    file: str
    read: Callable[[Path], BagData]


SUITE = {
    "news_alt_atheism": Problem("newsgroups", "alt_atheism.mat", read_newsgroup),
    "news_comp_os_ms_windows_misc": Problem("newsgroups", "comp_os_ms-windows_misc.mat", read_newsgroup),
    "news_comp_sys_mac_hardware": Problem("newsgroups", "comp_sys_mac_hardware.mat", read_newsgroup),
    "news_misc_forsale": Problem("newsgroups", "misc_forsale.mat", read_newsgroup),
    "news_rec_motorcycles": Problem("newsgroups", "rec_motorcycles.mat", read_newsgroup),
    "news_rec_sport_hockey": Problem("newsgroups", "rec_sport_hockey.mat", read_newsgroup),
    "news_sci_electronics": Problem("newsgroups", "sci_electronics.mat", read_newsgroup),
    "news_sci_space": Problem("newsgroups", "sci_space.mat", read_newsgroup),
    "news_talk_politics_guns": Problem("newsgroups", "talk_politics_guns.mat", read_newsgroup),
    "news_talk_politics_misc": Problem("newsgroups", "talk_politics_misc.mat", read_newsgroup),
    "web1": Problem("web", "web1.mat", read_cells),
    "web4": Problem("web", "web4.mat", read_cells),
    "web7": Problem("web", "web7.mat", read_cells),
    "biocreative_component": Problem("biocreative", "component.mat", read_cells),
    "mutagenesis1": Problem("mutagenesis", "mutagenesis1.mat", read_cells),
    "corel_african": Problem("corel", "CorelAfrican.csv", read_file),
    "trx_protein": Problem("protein", "Protein.csv", read_file),
    "ucsb_breast": Problem("ucsb", "ucsb_breast_cancer.csv", read_file),
    "tcr_brca": Problem("tcr", "BRCA2_2_50.txt", read_receptors),
    "tcr_luad": Problem("tcr", "LUAD2_2_50.txt", read_receptors),
    "tcr_thym": Problem("tcr", "THYM2_2_50.txt", read_receptors),
}
