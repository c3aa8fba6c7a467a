"""A large folder stays on disk, and gives what it would give in memory."""

import os
import pickle
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from slide_files import write_slides

from superbag import read_bags
from superbag.core import lazy_bags, limits
from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.core.lazy_bags import LazyBags
from superbag.experiment.stage_files import read_stored_bags, write_bags
from superbag.readers.folders import stored_bags
from superbag.readers.inspection import describe, find_problems

pytestmark = [
    pytest.mark.usefixtures("few_values_are_many"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def in_both_ways(folder, **options):
    lazy = read_bags(folder, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy_bags, "MOST_HELD_VALUES", 10**9)
        held = read_bags(folder, **options)
    assert (type(lazy.bags), type(held.bags)) == (LazyBags, Bags)
    return lazy, held


def assert_same(lazy, held):
    assert_array_equal(np.vstack(list(lazy.bags)), held.bags.instances)
    assert_array_equal(lazy.bags.offsets, held.bags.offsets)
    for name in ("bag_ids", "y", "groups", "coordinates", "instance_names", "annotations"):
        assert_array_equal(getattr(lazy, name), getattr(held, name))
    assert (lazy.slides, lazy.left_out) == (held.slides, held.left_out)


def with_faults(number, features):
    """A counter, the label, a gap and a copy."""
    features = np.column_stack([features, np.arange(len(features)), np.full(len(features), number % 2)])
    features[-1, 0] = np.nan if number == 3 else features[-1, 0]
    if number in (4, 6):
        features[:, :4] = np.random.default_rng(1).normal(size=(100, 4))[: len(features)]
        return features[:70]
    return features


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".npy", {"ignore_columns": "feature_2", "merge_groups": True}),
        (".h5", {"merge_groups": True}),
        (".csv", {"annotation_column": "kind", "merge_groups": True}),
        (".csv", {"ignore_columns": ["kind", "f1"]}),
    ],
)
def test_it_holds_what_memory_would_also_in_subsets_and_pickles(tmp_path, suffix, options):
    lazy, held = in_both_ways(write_slides(tmp_path / "s", suffix), **options)
    assert (lazy.recipe, describe(lazy)) == (held.recipe, describe(held))
    assert len(pickle.dumps(lazy.bags)) < held.bags.instances.nbytes / 2
    chosen = np.array([7, 2, 3])
    assert_same(pickle.loads(pickle.dumps(lazy.subset(chosen))), held.subset(chosen))
    assert_same(lazy, held)
    assert (held.annotations is not None) == ("annotation_column" in options)


def test_counters_labels_gaps_and_copies_are_found_as_in_memory(tmp_path):
    folder = write_slides(tmp_path / "s", change=with_faults)
    (folder / "s09.h5").write_bytes(b"unfinished")
    lazy, held = in_both_ways(folder, skip_bad=True)
    assert_same(lazy, held)
    assert (lazy.bags.n_features, sorted(lazy.left_out)) == (4, ["s03", "s09.h5"])
    found, expected = (
        [line for line in find_problems(data) if "instances" not in line] for data in (lazy, held)
    )
    assert found == expected
    assert found[0].startswith("Duplicate bags: 1, such as 's04', 's06'")


def test_a_gap_is_refused_or_filled_from_training_bags_alone(tmp_path):
    folder = write_slides(tmp_path / "s", change=with_faults)
    with pytest.raises(InputError, match=r"bag 's03' holds a missing value .* pass impute="):
        read_bags(folder)
    data = read_bags(folder, impute="mean")
    by_normal, by_tumour = (
        data.refit(np.flatnonzero(data.y == name))[3][-1, 0] for name in ("normal", "tumour")
    )
    assert_allclose([by_normal, data.bags[3][-1, 0], by_tumour], [0, 0.5, 1], atol=0.2)
    assert read_bags(folder, recipe=data.recipe, labelled=False).bags[3][-1, 0] == data.bags[3][-1, 0]


def test_a_reading_takes_the_values_once_and_for_prediction_not_at_all(tmp_path, monkeypatch):
    folder, reads, read = write_slides(tmp_path / "s"), Counter(), stored_bags.StoredBags.instances
    monkeypatch.setattr(
        stored_bags.StoredBags, "instances", lambda self, n: reads.update([n]) or read(self, n)
    )
    data = read_bags(folder, skip_bad=True, impute="median")
    find_problems(data)
    read_bags(folder, recipe=data.recipe, labelled=False)
    assert reads == dict.fromkeys(range(24), 1)


def test_all_instances_are_there_if_they_fit(tmp_path, monkeypatch):
    lazy, held = in_both_ways(write_slides(tmp_path / "s"))
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_VALUES", 5000)
        with pytest.raises(InputError, match="the limit is 5,000"):
            _ = read_bags(tmp_path / "s").bags.instances
    assert_array_equal(lazy.bags.instances, held.bags.instances)
    rows = np.array([900, 3, -1])
    assert_array_equal(lazy.instance_names[rows], held.instance_names[rows])
    assert_array_equal(lazy.coordinates[:, 0] / 2, held.coordinates[:, 0] / 2)
    assert lazy.instance_names.tolist() == held.instance_names.tolist()


@pytest.mark.parametrize(
    ("change", "word"), [(lambda p: np.save(p, -np.load(p)), "changed"), (os.remove, "gone")]
)
def test_a_file_that_changes_or_goes_is_named(tmp_path, change, word):
    data = read_bags(write_slides(tmp_path / "s", ".npy"))
    change(tmp_path / "s/s05.npy")
    with pytest.raises(InputError, match=rf"s05.npy: It has {word} since it was first read"):
        list(data.bags)


def test_a_stage_file_holds_the_way_to_the_bags_and_knows_other_ones(tmp_path):
    folder, stage = write_slides(tmp_path / "s", change=with_faults), tmp_path / "bags.npz"
    data = read_bags(folder, impute="mean", merge_groups=True).subset(np.array([5, 3, 0]))
    write_bags(data, stage)
    with np.load(stage) as stored:
        assert "instances" not in stored
    again = read_stored_bags(stage)
    assert again.digest == data.digest
    assert_array_equal(again.refit(np.array([0]))[1], data.refit(np.array([0]))[1])
    (folder / "s05.h5").write_bytes((folder / "s07.h5").read_bytes())
    with pytest.raises(InputError, match="have changed since it was made"):
        read_stored_bags(stage)
