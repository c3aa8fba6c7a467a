"""Write a small model of every method in today's format, and what each predicts.

Released samples are never written again: they prove that users' files still open. So this adds only the
files that are missing, unless it is given --replace.
"""

import json
import sys
from pathlib import Path

import numpy as np

from superbag import make_method, save_model
from superbag.bag_data import BagData
from superbag.gate import check_bags
from superbag.io.model_file import FORMAT_VERSION
from superbag.names import METHODS

FOLDER = Path(__file__).parent / f"version-{FORMAT_VERSION}"
CLASSES = np.arange(12) % 3
LABELS = {
    "classes": np.array(["ash", "birch", "cedar"])[CLASSES],
    "binary": (CLASSES == 0).astype(int),
    "multilabel": np.column_stack([CLASSES == 0, CLASSES < 2, CLASSES == 2]).astype(int),
}
SAMPLES = {
    **{name: (name, "calibrated", "classes") for name in METHODS},
    "c2b.paper": ("c2b", "paper", "multilabel"),
    "m3i.binary": ("m3i", "calibrated", "binary"),
    "kernel-c2b.multilabel": ("kernel-c2b", "calibrated", "multilabel"),
}


def bags_near(classes, seed):
    rng = np.random.default_rng(seed)
    centres = np.array([[0, 0], [4, 0], [0, 4]])
    return [(centres[k] + rng.normal(size=(1 + i % 2, 2))).round(2).tolist() for i, k in enumerate(classes)]


def write_sample(stem, method, variant, labels):
    data = BagData(
        check_bags(bags_near(CLASSES, seed=0)),
        LABELS[labels],
        np.array([f"{i:03}" for i in range(len(CLASSES))]),
        label_names=("red", "warm", "blue") if labels == "multilabel" else None,
    )
    model = make_method(method, variant=variant).fit(data)
    save_model(model, FOLDER / f"{stem}.superbag")
    bags = bags_near(CLASSES[:4], seed=1)
    expected = {
        "bags": bags,
        "labels": model.predict(bags).tolist(),
        "scores": model.decision_function(bags).tolist(),
        "class_names": model.class_names_,
    }
    (FOLDER / f"{stem}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for stem, settings in SAMPLES.items():
        if "--replace" in sys.argv or not (FOLDER / f"{stem}.superbag").exists():
            write_sample(stem, *settings)
