"""COCO JSON: the boxes of many pictures in one file."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

from superbag.core import limits
from superbag.core.errors import InputError
from superbag.core.files import blaming, decoding
from superbag.features.regions import Box
from superbag.features.voc_annotations import Annotation

MAX_JSON_BYTES = 1024 * limits.MIB
_KEYS = ("images", "annotations", "categories")


def read_coco(path: Path) -> list[Annotation] | None:
    """An annotation per picture, whose path is the file's and then the picture's. None for other JSON.

    A box that is absent or has no area becomes one that lies outside every picture.
    """
    with blaming(path):
        limits.check_file_size(path, MAX_JSON_BYTES)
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
                tuple(_box(*map(float, item.get("bbox") or (0, 0, 0, 0))) for item in own),
                tuple(class_names[item["category_id"]] for item in own),
            )
        )
    return annotations


def _box(x: float, y: float, width: float, height: float) -> Box:
    return max(math.floor(x), 0), max(math.floor(y), 0), math.ceil(x + width), math.ceil(y + height)
