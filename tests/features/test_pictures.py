import struct
import zlib

import numpy as np
import pytest
from features.samples import noise, write_picture
from PIL import Image

from superbag.core.errors import InputError
from superbag.features.pictures import open_picture

GREY = noise()[..., 0]


@pytest.mark.parametrize(
    ("picture", "name"),
    [
        (Image.fromarray(GREY), "grey.png"),
        (Image.fromarray(GREY).convert("P"), "palette.gif"),
        (Image.fromarray(GREY).convert("RGBA"), "opaque.png"),
        (Image.fromarray(GREY).convert("CMYK"), "print.tif"),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "sixteen.png"),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "sixteen.tif"),
        (Image.fromarray(GREY / np.float32(255)), "float.tif"),
    ],
)
def test_every_mode_gives_the_same_pixels(tmp_path, picture, name):
    picture.save(tmp_path / name)
    np.testing.assert_array_equal(open_picture(tmp_path / name), np.dstack([GREY] * 3))


def test_transparency_is_white(tmp_path):
    Image.new("RGBA", (2, 2), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    assert open_picture(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


def test_exif_turns_the_picture_unless_the_annotation_ignored_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = write_picture(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(open_picture(path), np.rot90(noise(), -1))
    np.testing.assert_array_equal(open_picture(path, size=(30, 40)), np.rot90(noise(), -1))
    np.testing.assert_array_equal(open_picture(path, size=(40, 30)), noise())
    with pytest.raises(InputError, match=r"turned\.png.*resized"):
        open_picture(path, size=(80, 60))


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png"])
@pytest.mark.parametrize("kept", [0, 20, 900])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = write_picture(tmp_path / name)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=name):
        open_picture(path)


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_bomb_is_refused_by_its_header(tmp_path, side):
    content = bytearray(write_picture(tmp_path / "bomb.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(InputError, match=r"bomb\.png has more than"):
        open_picture(tmp_path / "bomb.png", bytes(content))
