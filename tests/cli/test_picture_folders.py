from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image


def write_picture(path, channel, seed):
    """Grey noise, with a patch of one primary colour."""
    pixels = np.random.default_rng(seed).integers(100, 140, (48, 48, 3), np.uint8)
    pixels[:24, :24] = 255 * np.eye(3)[channel]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def test_a_folder_per_class_trains_a_model_that_reads_new_pictures_alike(superbag, monkeypatch, tmp_path):
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cache"))
    for seed in range(12):
        write_picture(Path("photos", ["red", "green"][seed % 2], f"{seed}.png"), seed % 2, seed)
    write_picture(Path("inbox/a.png"), 1, 20)
    write_picture(Path("inbox/b.png"), 0, 21)
    superbag("train", "photos", "--regions", "tiles", "-o", "model.superbag")
    superbag("predict", "model.superbag", "inbox", "-o", "out.csv")
    assert pd.read_csv("out.csv")["label"].tolist() == ["green", "red"]
