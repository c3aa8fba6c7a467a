import os
from pathlib import Path

import pytest
from features.samples import voc_object, write_annotation

from superbag.core.errors import InputError
from superbag.features.annotations import read_annotation

QUIRKS = Path(os.environ.get("SUPERBAG_DATA", "absent"), "formats", "voc")


@pytest.mark.parametrize(
    ("element", "box"),
    [
        (voc_object("cat", (3, 4, 10, 12)), (2, 3, 10, 12)),
        (voc_object(" cat\n", (0, 0, 2, 4)), (0, 0, 2, 4)),
        (voc_object("cat", (-3, 4.7, " 10.0 ", 12)), (0, 4, 10, 12)),
        (
            voc_object("cat", (3, 4, 10, 12), before=voc_object("head").replace("object", "part")),
            (2, 3, 10, 12),
        ),
    ],
    ids=["from one", "from zero", "floats", "part first"],
)
def test_boxes_become_half_open_pixel_ranges(tmp_path, element, box):
    annotation = read_annotation(write_annotation(tmp_path / "a.xml", element))
    assert (annotation.classes, annotation.boxes) == (("cat",), (box,))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<annotations/>", "not a VOC annotation"),
        ("<annotation><object>", "damaged"),
        ('<!DOCTYPE a [<!ENTITY e "ha">]><annotation>&e;</annotation>', "entities"),
        ("<annotation><object><polygon/></object></annotation>", "no <bndbox>"),
        (f"<annotation>{voc_object('cat', (1, 'nan', 5, 5))}</annotation>", "<ymin>"),
        (f"<annotation>{voc_object('cat', (9, 1, 5, 5))}</annotation>", "minimum above"),
        (f"<annotation>{voc_object('cat', (0.1, 0.1, 0.6, 0.7))}</annotation>", "fractions"),
        (f"<annotation>{voc_object('cat', (0.2, 0.3, 1.0, 1.0))}</annotation>", "fractions"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.xml").write_text(content)
    with pytest.raises(InputError, match=rf"bad\.xml.*{cause}"):
        read_annotation(tmp_path / "bad.xml")


@pytest.mark.skipif(not QUIRKS.is_dir(), reason="needs SUPERBAG_DATA")
@pytest.mark.parametrize(
    ("folder", "classes"),
    [
        ("voc_parts", ("person",)),
        ("voc_part_before_bndbox", ("person", "person", "person", "motorbike")),
        ("voc_float_coords", ("person",)),
        ("labelimg_uppercase_JPG", ("ace",)),
        ("fixture_zero_coords", ("label_1",)),
        ("fixture_missing_size", ("background",)),
        ("no_objects", ()),
    ],
)
def test_files_of_real_tools(folder, classes):
    assert read_annotation(next((QUIRKS / folder).glob("*.xml"))).classes == classes
