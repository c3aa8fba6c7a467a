"""These read the public files in SUPERBAG_DATA, and skip where those are absent."""

import numpy as np
import pytest

from superbag.core.errors import InputError
from superbag.datasets import DATASETS, MissingDataError, load_dataset
from superbag.datasets.corel5k import read_corel5k
from superbag.datasets.sources import fetch


def load(name, **options):
    try:
        return load_dataset(name, download=False, **options)
    except MissingDataError:
        pytest.skip(f"needs the files of {name}")


@pytest.mark.parametrize(
    ("name", "instances", "labels"),
    [
        ("musk1", (476, 166), (92,)),
        ("musk2", (6598, 166), (102,)),
        ("elephant", (1391, 230), (200,)),
        ("fox", (1320, 230), (200,)),
        ("tiger", (1220, 230), (200,)),
        ("reuters", (7119, 243), (2000, 7)),
        ("scene", (18000, 15), (2000, 5)),
        ("corel20", (7947, 9), (2000,)),
        ("birds", (2062, 38), (257, 19)),
        ("msrcv2", (1758, 48), (591, 23)),
    ],
)
def test_published_shapes(name, instances, labels):
    data = load(name)
    assert (data.bags.instances.shape, data.y.shape) == (instances, labels)


@pytest.mark.parametrize(
    ("name", "n_bags", "n_positive", "instances"),
    [
        ("news_alt_atheism", 100, 50, (5443, 200)),
        ("news_comp_os_ms_windows_misc", 100, 50, (5175, 200)),
        ("news_comp_sys_mac_hardware", 100, 50, (4473, 200)),
        ("news_misc_forsale", 100, 50, (5306, 200)),
        ("news_rec_motorcycles", 100, 50, (4730, 200)),
        ("news_rec_sport_hockey", 100, 50, (1982, 200)),
        ("news_sci_electronics", 100, 47, (3192, 200)),
        ("news_sci_space", 100, 50, (3655, 200)),
        ("news_talk_politics_guns", 100, 50, (3558, 200)),
        ("news_talk_politics_misc", 100, 50, (4788, 200)),
        ("web1", 113, 21, (3423, 5863)),
        ("web4", 113, 88, (3423, 6059)),
        ("web7", 113, 54, (3423, 6450)),
        ("biocreative_component", 3130, 423, (36894, 200)),
        ("mutagenesis1", 188, 125, (10486, 7)),
        ("corel_african", 2000, 100, (7947, 9)),
        ("trx_protein", 193, 25, (26611, 9)),
        ("ucsb_breast", 58, 26, (2002, 708)),
        ("tcr_brca", 404, 202, (2255, 31)),
        ("tcr_luad", 404, 202, (1974, 31)),
        ("tcr_thym", 216, 108, (3277, 31)),
    ],
)
def test_the_suite_has_its_shapes_and_no_feature_gives_the_label(name, n_bags, n_positive, instances):
    data = load(name)
    assert (len(data.bags), data.y.sum(), data.bags.instances.shape) == (n_bags, n_positive, instances)
    highest = np.array([bag.max(axis=0) for bag in data.bags])
    positive, negative = highest[data.y == 1], highest[data.y == 0]
    assert not (positive.min(axis=0) > negative.max(axis=0)).any()
    assert not (negative.min(axis=0) > positive.max(axis=0)).any()
    if name.startswith("news_"):
        has_witness = [labels[:, 1].any() for labels in data.bags.split(data.instance_labels)]
        np.testing.assert_array_equal(has_witness, data.y)
    else:
        assert data.instance_labels is None


def test_part_of_voc(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path))
    data = load("voc", n_images=40, min_per_class=2)
    assert data.y.shape == (40, 20)
    assert data.y.sum(axis=0).min() >= 2
    np.testing.assert_array_equal(data.bags.sum(data.instance_labels.astype(int)) > 0, data.y)


def test_rebuilt_reuters_keeps_the_multi_label_stories():
    data = load("reuters_raw", n_documents=400)
    assert set(data.label_names) == {"earn", "acq", "money-fx", "crude", "grain", "trade", "interest"}
    assert 290 < (data.y.sum(axis=1) > 1).sum() < 340
    assert all((bag[0] >= bag).all() for bag in data.bags)
    refitted = data.refit(np.arange(100))
    assert refitted.n_features == 243
    assert refitted.feature_names != data.bags.feature_names


@pytest.fixture
def corel_test_half():
    """The counts, features and words of the test images, and the vocabulary."""
    try:
        return fetch("corel5k", DATASETS["corel5k"].sources[3:], download=False)
    except MissingDataError:
        pytest.skip("needs the test half of corel5k")


def test_both_corel5k_releases_label_the_test_images_alike(corel_test_half):
    regions, tokens = read_corel5k(*corel_test_half[:3], *corel_test_half), load("corel5k_tokens")
    assert regions.bags[regions.is_test].instances.shape == (4686, 36)
    assert tokens.is_test.tolist() == [False] * 4500 + [True] * 500
    assert tokens.bags.instances.dtype == np.float32
    assert (tokens.bags.instances.sum(axis=1) == 1).all()
    assert regions.label_names == tokens.label_names
    np.testing.assert_array_equal(regions.y[regions.is_test], tokens.y[tokens.is_test])


def test_top_labels_are_the_commonest_in_training(corel_test_half):
    every, top = (
        read_corel5k(*corel_test_half[:3], *corel_test_half, top_labels=count) for count in (None, 3)
    )
    assert sorted(top.y.sum(axis=0)) == sorted(every.y.sum(axis=0))[-3:]
    assert set(top.label_names) == {"sky", "water", "tree"}


def test_truncated_corel5k_features_are_named(corel_test_half, tmp_path):
    counts, _, words, _ = corel_test_half
    np.savetxt(tmp_path / "blobs", np.zeros((9, 36)))
    with pytest.raises(InputError, match="blobs has 9 rows"):
        read_corel5k(counts, tmp_path / "blobs", words, *corel_test_half)


@pytest.mark.parametrize(
    ("name", "n_bags", "instances", "largest"),
    [
        ("dooly_160_166", 184, (723, 166), 1),
        ("dooly_16_30", 120, (477, 30), 1),
        ("thrombin", 40, (1128, 7), 11.6021),
    ],
)
def test_regression_sets(name, n_bags, instances, largest):
    data = load(name)
    assert (data.task, data.y.shape, data.bags.instances.shape) == ("regression", (n_bags,), instances)
    assert data.y.max() == pytest.approx(largest)
