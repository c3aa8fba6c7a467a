"""Published files, from the folder that SUPERBAG_DATA names."""

import os
from pathlib import Path

import pytest

from superbag.core.errors import InputError
from superbag.readers.reading import read_bags


def public(name):
    if "SUPERBAG_DATA" not in os.environ or not (path := Path(os.environ["SUPERBAG_DATA"], name)).exists():
        pytest.skip(f"SUPERBAG_DATA does not hold {name}")
    return path


@pytest.mark.parametrize("name", ["clean1.data", "musk1.arff", "musk1_mids.arff", "musk1.mat"])
def test_every_musk1_is_the_same(name):
    data = read_bags(public(f"formats/{name}"))
    assert data.digest == read_bags(public("musk1/musk1.csv")).digest
    assert (len(data.bags), data.y.sum(), data.bag_ids[0]) == (92, 47, "MUSK-188")


@pytest.mark.parametrize(
    ("name", "instances", "labels"),
    [
        ("fox/fox_100x100_matlab.mat", (1320, 230), (200,)),
        ("reuters/miml-text-data.mat", (7119, 243), (2000, 7)),
        ("scene/miml-image-data.mat", (18000, 15), (2000, 5)),
        ("corel20/imagefeatures.mat", (7947, 9), (2000,)),
        ("msrcv2/MSCV2.mat", (1758, 48), (591, 23)),
        ("birds/miml_birds.arff", (2062, 38), (257, 19)),
        ("formats/miml_birds_random_20test.arff", (434, 38), (52, 19)),
        ("formats/miml_04_data.arff", (99, 15), (11, 5)),
    ],
)
def test_shapes(name, instances, labels):
    data = read_bags(public(name))
    assert (data.bags.instances.shape, data.y.shape) == (instances, labels)


def test_matlab_class_object_is_named():
    with pytest.raises(InputError, match="only MATLAB can decode"):
        read_bags(public("formats/fox_opaque_prdataset.mat"))
