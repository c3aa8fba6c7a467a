"""COCO files, folders of patches, single files, and pictures that are skipped."""

import json

import numpy as np
import pytest
from features.samples import voc_object, write_annotation, write_picture, write_voc
from PIL import Image

from superbag import read_bags
from superbag.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def write_coco(path, names, box=(0, 0, 20, 10)):
    document = {
        "images": [{"id": n, "file_name": name, "width": 40, "height": 30} for n, name in enumerate(names)],
        "categories": [{"id": 7, "name": "cat"}, {"id": 3, "name": "dog"}],
        "annotations": [
            {"image_id": n, "category_id": [7, 3][n % 2], "bbox": box} for n in range(len(names))
        ],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def test_coco_gives_the_bags_that_voc_does(tmp_path):
    voc = read_bags(write_voc(tmp_path / "voc", [["cat"], ["dog"]]))
    for seed in range(2):
        write_picture(tmp_path / "coco/images" / f"{seed}.jpg", seed)
    file = write_coco(tmp_path / "coco/annotations/instances.json", ["0.jpg", "images/1.jpg"])
    file.with_name("captions.json").write_text('{"images": [], "annotations": []}')
    for data in (
        read_bags(tmp_path / "coco"),
        read_bags(file),
        read_bags(tmp_path / "coco", label_file=file),
    ):
        assert (data.digest, data.label_names) == (voc.digest, ("cat", "dog"))
    one = read_bags(tmp_path / "coco/images/1.jpg", labelled=False, recipe=voc.recipe)
    np.testing.assert_array_equal(one.bags.instances, voc.bags[1])
    file.write_text(file.read_text()[:-9])
    with pytest.raises(InputError, match=r"instances\.json: It is damaged"):
        read_bags(tmp_path / "coco")


def test_a_coco_file_in_each_part_of_a_split(tmp_path):
    for side in ("train", "valid"):
        write_picture(tmp_path / side / "a.jpg")
        write_coco(tmp_path / side / "_annotations.coco.json", ["a.jpg"])
    data = read_bags(tmp_path)
    assert (data.bag_ids.tolist(), data.is_test.tolist()) == (["train/a.jpg", "valid/a.jpg"], [False, True])


@pytest.fixture
def patches(tmp_path):
    for seed, slide in enumerate(["normal/s1", "normal/s2", "tumour/s3"]):
        for x in (0, 256):
            write_picture(tmp_path / "patches" / slide / f"{slide[-2:]}_{x}_512.png", seed + x)
    return tmp_path / "patches"


def test_a_folder_of_patches_is_one_bag(patches, tmp_path):
    with pytest.warns(UserWarning, match="one bag of patches"):
        data = read_bags(patches)
    assert (data.bag_ids.tolist(), data.y.tolist()) == (["s1", "s2", "s3"], ["normal", "normal", "tumour"])
    assert data.coordinates.tolist() == [[0, 512], [256, 512]] * 3
    assert read_bags(patches, regions="patches").digest == data.digest
    one = read_bags(patches / "tumour/s3", labelled=False, recipe=data.recipe)
    assert (one.bag_ids.tolist(), one.bags[0].tolist()) == (["s3"], data.bags[2].tolist())
    (tmp_path / "l.csv").write_text("slide,label\ns2.svs,1\ns1.svs,0\n")
    assert read_bags(patches / "normal", label_file=tmp_path / "l.csv").y.tolist() == [0, 1]
    with pytest.warns(UserWarning, match="folds will part them"):
        assert len(read_bags(patches, regions="tiles").bags) == 6


def test_annotations_as_tools_write_them(tmp_path):
    write_voc(tmp_path, [["cat"], ["cat"]])
    path = write_annotation(
        tmp_path / "Annotations/001.xml",
        "<size><width>41</width><height>29</height></size>",
        voc_object("小狗"),
    )
    path.write_bytes(('<?xml version="1.0" encoding="GBK"?>' + path.read_text("utf-8")).encode("gbk"))
    assert read_bags(tmp_path).label_names == ("cat", "小狗")
    write_annotation(path, "<object><name>Cat</name><robndbox/></object>")
    with pytest.warns(UserWarning, match="'Cat' and 'cat'"):
        assert read_bags(tmp_path, regions="tiles").bags.sizes.tolist() == [9, 9]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda voc: (voc / "JPEGImages/001.jpg").write_bytes(b"junk"),
        lambda voc: (voc / "JPEGImages/001.jpg").unlink(),
        lambda voc: (voc / "Annotations/001.xml").write_text("<annotation>"),
        lambda voc: write_annotation(voc / "Annotations/001.xml", voc_object("dog", (50, 1, 60, 9))),
        lambda voc: write_annotation(voc / "Annotations/001.xml", voc_object("dog", (9, 1, 2, 9))),
    ],
)
def test_one_bad_annotated_picture_can_be_skipped(tmp_path, spoil):
    spoil(write_voc(tmp_path, [["cat"], ["dog"], ["owl"]]))
    with pytest.raises(InputError, match="skip_bad="):
        read_bags(tmp_path)
    with pytest.warns(UserWarning, match=r"Left out 1 item.*\n.*001\.xml"):
        assert read_bags(tmp_path, skip_bad=True).label_names == ("cat", "owl")


@pytest.mark.parametrize("suffix", ["png", "txt"])
def test_an_empty_file_can_be_skipped_and_one_file_can_be_read(tmp_path, suffix):
    for name in ("x/a", "x/b", "y/c"):
        path = write_picture(tmp_path / f"{name}.png").rename(tmp_path / f"{name}.{suffix}")
        if suffix == "txt" or name == "x/b":
            path.write_text("" if name == "x/b" else "Oil, and wheat")
    with pytest.warns(UserWarning, match=rf"Left out 1 item.*\n.*b\.{suffix}"):
        data = read_bags(tmp_path, skip_bad=True)
    assert data.y.tolist() == ["x", "y"]
    one = read_bags(tmp_path / f"y/c.{suffix}", labelled=False, recipe=data.recipe)
    assert (one.bag_ids.tolist(), one.bags[0].tolist()) == ([f"c.{suffix}"], data.bags[1].tolist())


@pytest.mark.parametrize(("folders", "n_bags"), [(["images", "masks"], 2), (["no_mask", "mask"], 4)])
def test_masks_are_no_bags_unless_they_are_a_class(tmp_path, folders, n_bags):
    for folder in folders:
        (tmp_path / folder).mkdir()
        for name in "ab":
            Image.new("RGB", (30, 30), "red").save(tmp_path / folder / f"{name}.png")
    assert len(read_bags(tmp_path, labelled=False, regions="tiles").bags) == n_bags
