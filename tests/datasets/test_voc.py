import numpy as np
import pytest
from features.samples import write_voc

from superbag.datasets import load_dataset
from superbag.datasets.voc import draw_subset


def test_the_draw_gives_rare_classes_their_minimum_and_follows_the_seed():
    y = (np.random.default_rng(0).random((2000, 4)) < [0.7, 0.2, 0.02, 0.005]).astype(int)
    first, again, other = (draw_subset(y, 100, 25, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert len(set(first)) == 100
    assert (y[first].sum(axis=0) >= np.minimum(y.sum(axis=0), 25)).all()
    assert first.tolist() == again.tolist() != other.tolist()


def test_too_small_a_draw_is_shared_evenly():
    y = np.repeat(np.eye(3, dtype=int), [50, 10, 10], axis=0)
    assert y[draw_subset(y, 12, 100, np.random.default_rng(0))].sum(axis=0).tolist() == [4, 4, 4]


def test_only_trainval_images_are_drawn_and_a_short_class_is_named(data_folder):
    folder = write_voc(data_folder / "VOCdevkit/VOC2010", [["cat"], ["cat", "cow"], ["cat"], ["cow"]])
    (folder / "ImageSets/Main").mkdir(parents=True)
    (folder / "ImageSets/Main/trainval.txt").write_text("000\n001\n002\n")
    with pytest.warns(UserWarning, match=r"fewer than 2 images: cow \(1\)"):
        data = load_dataset("voc", download=False, n_images=3, min_per_class=2)
    assert data.bag_ids.tolist() == ["000", "001", "002"]
    assert data.bags.instances.shape == (4, 272)
