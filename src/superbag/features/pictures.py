"""Decoding a picture file to upright 8-bit RGB."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from superbag.core.errors import InputError

PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".ppm", ".pgm"}
)
_MAX_PIXELS = 160_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_SIZE_TOLERANCE = 1  # pixels; tools round a scaled size either way


class PictureError(InputError):
    """A fault of one picture, which the others need not share."""


def open_picture(
    path: Path, content: bytes | None = None, size: tuple[int, int] | None = None
) -> Image.Image:
    """The picture as a viewer shows it: turned by its EXIF tag, with transparency over white.

    Parameters
    ----------
    content : bytes, optional
        The file's bytes, for a worker that cannot see the file.
    size : (width, height), optional
        What an annotation says. Some tools ignore the EXIF tag, and the size tells which did.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS decides
            stored = Image.open(
                io.BytesIO(path.read_bytes() if content is None else content), formats=_FORMATS
            )
            if stored.width * stored.height > _MAX_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(stored)
        picture = _to_rgb(stored if _fits(stored, size) and not _fits(upright, size) else upright)
    except Image.DecompressionBombError as error:
        raise PictureError(
            f"{path} has more than {_MAX_PIXELS:,} pixels. Scale it down or cut it up."
        ) from error
    except UnidentifiedImageError as error:
        raise PictureError(
            f"{path} is damaged, or is not a picture in {', '.join(_FORMATS)} format."
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise PictureError(f"{path} cannot be read as a picture: {error}.") from error
    if not _fits(picture, size):
        raise PictureError(
            f"{path} has (width, height) {picture.size}, but its annotation was made for {size}, "
            "so the boxes would not fit. Was the picture resized?"
        )
    return picture


def _fits(picture: Image.Image, size: tuple[int, int] | None) -> bool:
    return size is None or bool(np.abs(np.subtract(size, picture.size)).max() <= _SIZE_TOLERANCE)


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        levels, white = np.asarray(picture), 1 if picture.mode == "F" else 65535
        if not 0 <= levels.min() <= levels.max() <= white:
            raise ValueError(f"its grey levels are not between 0 and {white}")
        picture = Image.fromarray(np.rint(levels * np.float32(255 / white)).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
