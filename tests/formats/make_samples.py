"""Write a small model of every method in today's format, and what each predicts.

Released samples are never written again: they prove that users' files still open. So this adds only the
files that are missing, unless it is given --replace.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from superbag import make_method, read_bags, save_model
from superbag.core.bag_data import BagData
from superbag.core.validation import check_bags
from superbag.estimators.registry import METHODS, REGRESSORS
from superbag.persistence.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parent / f"version-{FORMAT_VERSION}"
SOURCES = Path(__file__).parent / "sources"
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
# Models with a class weight and a cut: the method, and its threshold for "ash".
WEIGHTED_SAMPLES = {
    "weighted.kernel-c2b": ("kernel-c2b", 0.05),
    "weighted.citation-knn": ("citation-knn", -0.4),
}
TABLE_OPTIONS = {
    "bag_column": "molecule",
    "label_columns": "effect",
    "group_column": "scaffold",
    "ignore_columns": "note",
    "impute": "median",
}
# Models that remember how to read new files: the method, what it learns from and how, and what it predicts.
RECIPE_SAMPLES = {
    "recipe.table": ("kernel-c2b", "table.csv", TABLE_OPTIONS, "new-table.csv"),
    "recipe.textured": ("c2b", "textured", {"regions": "tiles"}, "new-textured"),
    "recipe.documents": ("kernel-c2b", "documents", {}, "new-documents"),
}


def bags_near(classes, seed):
    rng = np.random.default_rng(seed)
    centres = np.array([[0, 0], [4, 0], [0, 4]])
    return [(centres[k] + rng.normal(size=(1 + i % 2, 2))).round(2).tolist() for i, k in enumerate(classes)]


def store(stem, model, bags, origin):
    save_model(model, FOLDER / f"{stem}.superbag")
    expected = {
        **origin,
        "labels": model.predict(bags).tolist(),
        "scores": model.decision_function(bags).tolist(),
        "class_names": model.class_names_,
    }
    (FOLDER / f"{stem}.json").write_text(json.dumps(expected) + "\n")


def write_sample(stem, method, variant, labels):
    data = BagData(
        check_bags(bags_near(CLASSES, seed=0)),
        LABELS[labels],
        np.array([f"{i:03}" for i in range(len(CLASSES))]),
        label_names=("red", "warm", "blue") if labels == "multilabel" else None,
    )
    bags = bags_near(CLASSES[:4], seed=1)
    store(stem, make_method(method, variant=variant).fit(data), bags, {"bags": bags})


def write_weighted_sample(stem, method, threshold):
    data = BagData(check_bags(bags_near(CLASSES, seed=0)), LABELS["classes"], np.arange(12).astype(str))
    model = make_method(method, class_weight={"birch": 4}).fit(data, groups=np.arange(12) // 2)
    bags = bags_near(CLASSES[:4], seed=1)
    store(stem, model.set_cut(positive="ash", threshold=threshold), bags, {"bags": bags})


def write_recipe_sample(stem, method, training, options, new):
    data = read_bags(SOURCES / training, **options)
    model = make_method(method, blocks=data.blocks).fit(data)
    store(stem, model, read_bags(SOURCES / new, labelled=False, recipe=model.recipe_).bags, {"source": new})


def store_regressor(stem, model, bags, origin):
    save_model(model, FOLDER / f"{stem}.superbag")
    expected = {
        **origin,
        "values": model.predict(bags).tolist(),
        "intervals": model.predict_interval(bags).tolist(),
    }
    (FOLDER / f"{stem}.json").write_text(json.dumps(expected) + "\n")


def write_regressor(stem, method):
    """Two targets, of which one has a gap."""
    bags = bags_near(np.arange(18) % 3, seed=0)
    y = pd.DataFrame(np.array([np.max(bag, axis=0) for bag in bags]), columns=["length", "width"])
    y.loc[0, "width"] = np.nan
    settings = {"n_trees": 10} if method == "pooled-trees" else {}
    new = bags_near(CLASSES[:4], seed=1)
    store_regressor(stem, make_method(method, task="regression", **settings).fit(bags, y), new, {"bags": new})


def write_molecule_sample(stem, method):
    """From given conformers: another RDKit may embed other ones."""
    data = read_bags(SOURCES / "molecules.sdf", task="regression", label_columns="carbons")
    model = make_method(method, task="regression").fit(data)
    new = read_bags(SOURCES / "molecules.sdf", labelled=False, recipe=model.recipe_)
    store_regressor(stem, model, new.bags, {"source": "molecules.sdf"})


if __name__ == "__main__":
    writers = {
        write_sample: SAMPLES,
        write_weighted_sample: WEIGHTED_SAMPLES,
        write_recipe_sample: RECIPE_SAMPLES,
        write_regressor: {f"regression.{name}": (name,) for name in REGRESSORS},
        write_molecule_sample: {"recipe.molecules": ("auto",)},
    }
    for write, samples in writers.items():
        for stem, settings in samples.items():
            if "--replace" in sys.argv or not (FOLDER / f"{stem}.superbag").exists():
                write(stem, *settings)
