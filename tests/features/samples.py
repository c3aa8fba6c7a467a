"""Small pictures and VOC annotations for tests."""

import numpy as np
from PIL import Image


def noise(seed=0, width=40, height=30):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)


def write_picture(path, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(seed)).save(path, **options)
    return path


def voc_object(name, box=(1, 1, 20, 10), before=""):
    corners = "".join(
        f"<{tag}>{at}</{tag}>" for tag, at in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return f"<object>{before}<name>{name}</name><bndbox>{corners}</bndbox></object>"


def write_annotation(path, *elements):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<annotation>{''.join(elements)}</annotation>", encoding="utf-8")
    return path


def write_voc(folder, classes_of_images):
    for index, classes in enumerate(classes_of_images):
        write_picture(folder / "JPEGImages" / f"{index:03}.jpg", seed=index)
        objects = [voc_object(name, (1 + 5 * at, 1, 20 + 5 * at, 10)) for at, name in enumerate(classes)]
        write_annotation(folder / "Annotations" / f"{index:03}.xml", *objects)
    return folder
