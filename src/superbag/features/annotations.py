"""The boxes in pictures, from PASCAL VOC's XML files or from one COCO JSON file."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

from lxml import etree

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding
from superbag.features.regions import Box

Element: TypeAlias = Any
_MAX_JSON_BYTES = 1024 * limits.MIB
_KEYS = ("images", "annotations", "categories")


class NotVocError(InputError):
    """Sound XML that is not a VOC annotation."""


@dataclass(frozen=True)
class Annotation:
    path: Path
    picture_name: str
    size: tuple[int, int] | None
    boxes: tuple[Box, ...]
    classes: tuple[str, ...]  # one per box; empty text where the file names none


def read_annotation(path: Path, *, with_boxes: bool = True) -> Annotation:
    """The objects of one picture, difficult ones included, and without their parts."""
    with blaming(path):
        root = _parse(path)
    if root.tag != "annotation":
        raise NotVocError(
            f"{path} is not a VOC annotation: its root is <{root.tag}>, not <annotation>. "
            "Export the annotations in PASCAL VOC format, one file per picture."
        )
    objects = root.findall("object")
    boxed = enumerate(objects if with_boxes else [], start=1)
    return Annotation(
        path,
        PureWindowsPath(root.findtext("filename", "").strip()).name,
        _size(root),
        tuple(_voc_box(element, f"{path}: object {number}") for number, element in boxed),
        tuple(element.findtext("name", "").strip() for element in objects),
    )


def _parse(path: Path) -> Element:
    limits.check_file_size(path, limits.MAX_XML_BYTES)
    with decoding("XML"):
        # lxml, because the standard parser lacks the encodings that Asian labelling tools declare.
        root = etree.fromstring(
            path.read_bytes(), etree.XMLParser(resolve_entities=False, remove_comments=True)
        )
    if (declared := root.getroottree().docinfo.internalDTD) is not None and declared.entities():
        raise InputError("It declares XML entities, which are not allowed.")
    return root


def _size(root: Element) -> tuple[int, int] | None:
    width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
    if width.isdecimal() and height.isdecimal() and int(width) and int(height):  # some tools write 0 x 0
        return int(width), int(height)
    return None


def _voc_box(element: Element, called: str) -> Box:
    if (corners := element.find("bndbox")) is None:
        raise InputError(f"{called} has no <bndbox>. Polygons and masks are not read: export VOC boxes.")
    xmin, ymin, xmax, ymax = (_coordinate(corners, tag, called) for tag in ("xmin", "ymin", "xmax", "ymax"))
    if xmin > xmax or ymin > ymax:
        raise InputError(
            f"{called} has a minimum above its maximum: x {xmin:g} to {xmax:g}, y {ymin:g} to {ymax:g}."
        )
    if max(xmax, ymax) <= 1 and any(value % 1 for value in (xmin, ymin, xmax, ymax)):
        raise InputError(f"{called} has coordinates below 1. Give pixels, not fractions of the picture.")
    # VOC counts from 1 and includes both ends; other tools start at 0.
    return max(round(xmin) - 1, 0), max(round(ymin) - 1, 0), round(xmax), round(ymax)


def _coordinate(corners: Element, tag: str, called: str) -> float:
    text = corners.findtext(tag, "")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{called} needs a number in <{tag}>, and has {text!r}.")
    return value


def read_coco(path: Path) -> list[Annotation] | None:
    """An annotation per picture, whose path is the file's and then the picture's. None for other JSON.

    A box that is absent or has no area becomes one that lies outside every picture.
    """
    with blaming(path):
        limits.check_file_size(path, _MAX_JSON_BYTES)
        content = path.read_bytes()
        if b'"images"' not in content:
            return None
        with decoding("COCO JSON"):
            document = json.loads(content)
            if not all(key in document for key in _KEYS):
                return None
            return _annotations(path, *(document[key] for key in _KEYS))


def _annotations(path: Path, images: Any, objects: Any, categories: Any) -> list[Annotation]:
    class_names = {category["id"]: str(category["name"] or "").strip() for category in categories}
    objects_of = defaultdict(list)
    for item in objects:
        if item["category_id"] not in class_names:
            raise InputError(f"An object has the category_id {item['category_id']!r}, which is not declared.")
        objects_of[item["image_id"]].append(item)
    annotations = []
    for image in images:
        name, own = PureWindowsPath(image["file_name"]), objects_of[image["id"]]
        size = int(image.get("width") or 0), int(image.get("height") or 0)
        annotations.append(
            Annotation(
                path.joinpath(*name.parts[bool(name.anchor) :]),
                name.name,
                size if all(size) else None,
                tuple(_coco_box(*map(float, item.get("bbox") or (0, 0, 0, 0))) for item in own),
                tuple(class_names[item["category_id"]] for item in own),
            )
        )
    return annotations


def _coco_box(x: float, y: float, width: float, height: float) -> Box:
    return max(math.floor(x), 0), max(math.floor(y), 0), math.ceil(x + width), math.ceil(y + height)
