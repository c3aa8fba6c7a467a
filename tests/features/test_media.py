import json

import numpy as np
import pytest
from features.samples import voc_object, write_annotation, write_picture, write_voc
from joblib import parallel_config

from superbag.core.errors import InputError
from superbag.features import descriptors
from superbag.readers.folders.media import read_media_folder


@pytest.fixture
def voc(tmp_path):
    return write_voc(tmp_path / "voc", [["cat", "dog"], ["dog"], ["owl", "owl", "cat"]])


@pytest.fixture
def by_class(tmp_path):
    for seed, name in enumerate(["cat/a.jpg", "cat/more/b.PNG", "dog/c.jpg"]):
        write_picture(tmp_path / "pets" / name, seed)
    for litter in (".DS_Store", "cat/._a.jpg", "README.txt"):
        (tmp_path / "pets" / litter).write_bytes(b"\0\1")
    return tmp_path / "pets"


def write_texts(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def test_a_voc_folder_has_its_own_classes(voc):
    write_picture(voc / "SegmentationClass" / "000.png")
    data = read_media_folder(voc)
    assert data.label_names == ("cat", "dog", "owl")
    assert data.y.tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 1]]
    assert data.instance_labels.argmax(axis=1).tolist() == [0, 1, 1, 2, 2, 0]
    assert data.boxes[:2].tolist() == [[0, 0, 20, 10], [5, 0, 25, 10]]
    assert [path.name for path in data.images] == ["000.jpg", "001.jpg", "002.jpg"]
    assert data.blocks == (1, 256, 9, 3, 3)


def test_a_boxs_class_is_no_feature(voc, tmp_path, monkeypatch):
    first = read_media_folder(voc)
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cold"))
    renamed = read_media_folder(write_voc(voc, [["x", "x"], ["y"], ["z", "y", "x"]]))
    np.testing.assert_array_equal(first.bags.instances, renamed.bags.instances)


def test_workers_give_the_same_bags(voc, tmp_path, monkeypatch):
    alone = read_media_folder(voc)
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cold"))
    with parallel_config("loky", n_jobs=2):
        assert read_media_folder(voc).digest == alone.digest


def test_only_a_changed_picture_or_box_is_extracted_again(voc, monkeypatch):
    read_media_folder(voc)
    monkeypatch.setattr(descriptors, "describe", lambda region: np.zeros(272, np.float32))
    write_picture(voc / "JPEGImages" / "000.jpg", seed=9)
    write_annotation(voc / "Annotations" / "001.xml", voc_object("dog", (2, 2, 9, 9)))
    assert [bag.any() for bag in read_media_folder(voc).bags] == [False, False, True]


def test_annotations_beside_their_pictures_in_several_folders(tmp_path):
    for part in ("test", "train"):
        write_picture(tmp_path / part / "IMG.JPG")
        write_annotation(tmp_path / part / "IMG.xml", "<filename>old.jpg</filename>", voc_object(part))
    write_picture(tmp_path / "named.png")
    write_annotation(
        tmp_path / "a.xml", r"<filename>C:\x\named.png</filename>", voc_object("a", (1, 1, 99, 99))
    )
    data = read_media_folder(tmp_path)
    assert data.bag_ids.tolist() == ["named.png", "test/IMG.JPG", "train/IMG.JPG"]
    assert data.y.tolist() == np.eye(3).tolist()
    assert data.boxes[0].tolist() == [0, 0, 40, 30]


def test_pictures_without_objects_are_left_out_with_a_warning(voc):
    write_annotation(voc / "Annotations" / "001.xml")
    with pytest.warns(UserWarning, match=r"001\.xml"):
        assert len(read_media_folder(voc).bags) == 2
    assert read_media_folder(voc, regions="tiles").y[1].tolist() == [0, 0, 0]
    (voc / "Annotations" / "001.xml").unlink()
    with pytest.warns(UserWarning, match=r"001\.jpg"):
        assert len(read_media_folder(voc).bags) == 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda voc: (voc / "JPEGImages/001.jpg").write_bytes(b"junk"), r"001\.jpg is damaged"),
        (lambda voc: (voc / "JPEGImages/001.jpg").unlink(), r"001\.xml has no picture"),
        (lambda voc: write_picture(voc / "JPEGImages/001.png"), r"001\.xml could describe"),
        (lambda voc: write_annotation(voc / "Annotations/001.xml", voc_object("")), r"001\.xml.*no <name>"),
        (lambda voc: write_annotation(voc / "001.xml", voc_object("dog")), "both describe"),
        (
            lambda voc: write_annotation(voc / "Annotations/001.xml", voc_object("dog", (50, 1, 60, 9))),
            r"001\.jpg: box 1 lies outside",
        ),
    ],
)
def test_a_spoilt_voc_folder_names_the_file(voc, spoil, message):
    spoil(voc)
    with pytest.raises(InputError, match=message):
        read_media_folder(voc)


def test_boxes_to_predict_need_no_names(tmp_path):
    data = read_media_folder(write_voc(tmp_path, [["", ""]]), labelled=False)
    assert (data.y, data.bags.sizes.tolist()) == (None, [2])


def test_a_label_file_overrides_the_objects_classes(voc, tmp_path):
    write_texts(tmp_path, {"labels.csv": "file,label\n002,out\n000.jpg,in\n001,in\n"})
    data = read_media_folder(voc, label_file=tmp_path / "labels.csv")
    assert (data.y.tolist(), data.label_names, data.instance_labels) == (["in", "in", "out"], None, None)


def test_a_folder_per_class(by_class):
    (by_class / "cat" / "up").symlink_to(by_class)
    data = read_media_folder(by_class)
    assert data.bag_ids.tolist() == ["cat/a.jpg", "cat/more/b.PNG", "dog/c.jpg"]
    assert data.y.tolist() == ["cat", "cat", "dog"]
    assert data.recipe["regions"] == "segments"


def test_a_label_file_with_groups(by_class):
    write_texts(by_class, {"labels.csv": "image,home,label\nc.jpg,x,1\na.jpg,x,0\nb.PNG,y,1\n"})
    data = read_media_folder(
        by_class, label_file=by_class / "labels.csv", regions="tiles", group_column="home"
    )
    assert (data.y.tolist(), data.groups.tolist()) == ([0, 1, 1], ["x", "y", "x"])


def test_a_recipe_cuts_new_pictures_alike(by_class):
    trained = read_media_folder(by_class, regions="tiles")
    recipe = json.loads(json.dumps(trained.recipe))
    new = read_media_folder(by_class / "dog", labelled=False, recipe=recipe)
    assert new.y is None
    np.testing.assert_array_equal(new.bags[0], trained.bags[2])
    with pytest.raises(InputError, match="trained with regions='tiles'"):
        read_media_folder(by_class, regions="segments", recipe=recipe)


@pytest.mark.parametrize(
    ("part", "options", "message"),
    [
        ("dog", {}, "label_file="),
        ("cat", {}, r"a\.jpg is in no class folder"),
        ("", {"regions": "tile"}, "regions='tile'"),
        ("", {"regions": "boxes"}, "no VOC annotations"),
        ("absent", {}, "not a folder"),
    ],
)
def test_mistakes_with_a_picture_folder(by_class, part, options, message):
    with pytest.raises(InputError, match=message):
        read_media_folder(by_class / part, **options)


def test_other_xml_is_refused_unless_regions_are_chosen(by_class):
    write_texts(by_class, {"cvat.xml": "<annotations/>"})
    with pytest.raises(InputError, match=r"cvat\.xml is not a VOC annotation"):
        read_media_folder(by_class)
    assert len(read_media_folder(by_class, regions="tiles").bags) == 3


def test_documents_in_a_folder_per_class(tmp_path):
    write_texts(
        tmp_path, {"all/oil/a.txt": "\ufeffCrude\r\noil", "all/tea/b.md": "Caf\u00e9", "all/tea/c.pdf": ""}
    )
    with pytest.warns(UserWarning, match=r"c\.pdf"):
        data = read_media_folder(tmp_path)
    assert data.y.tolist() == ["oil", "tea"]
    assert data.bags.feature_names == ("caf\u00e9", "crude", "oil")


def test_the_label_file_is_no_document(tmp_path):
    write_texts(tmp_path, {"a.txt": "oil", "b.txt": "tea", "labels.txt": "file,label\na,x\nb,y\n"})
    assert read_media_folder(tmp_path, label_file=tmp_path / "labels.txt").y.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"x/a.txt": "oil", "y/b.txt": b"caf\xe9"}, r"b\.txt.*UTF-8"),
        ({"x/a.txt": "oil", "y/b.txt": ""}, r"y/b\.txt' holds no text"),
        ({"train/x/a.txt": "oil", "test/x/b.txt": "tea"}, "splits, not classes"),
        ({"x/a.pdf": ""}, r"Convert.*a\.pdf"),
    ],
)
def test_mistakes_with_a_document_folder(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        read_media_folder(write_texts(tmp_path, texts))


def test_one_set_in_several_text_files_is_no_folder_of_documents(tmp_path):
    with pytest.raises(InputError, match="parts of one data set"):
        read_media_folder(write_texts(tmp_path, {"data.txt": "1 2", "bag_ids.txt": "a"}), labelled=False)
