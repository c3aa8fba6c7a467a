"""Write a small model, and what it predicts, for each method whose stored state is new or has changed.

A sample goes into the folder of today's format version. A method that has not changed keeps its earlier one.
Released samples are never written again: they prove that users' files still open.
"""

import argparse
import json
import shutil
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
import pandas as pd

from superbag import make_method, read_bags, save_model
from superbag.core.bag_data import BagData
from superbag.core.outputs import MODEL_DOCUMENT
from superbag.core.validation import check_bags
from superbag.estimators.model import BagModel
from superbag.estimators.registry import BY_TASK, METHODS, REGRESSORS
from superbag.persistence.model_file import FORMAT_VERSION
from superbag.persistence.schema import BY_TAG

HERE = Path(__file__).parent
FOLDER = HERE / f"version-{FORMAT_VERSION}"
SOURCES = HERE / "sources"
CLASSES = np.arange(12) % 3
LABELS = {
    "classes": np.array(["ash", "birch", "cedar"])[CLASSES],
    "first positive": np.where(CLASSES == 0, "active", "inert"),
    "binary": (CLASSES == 0).astype(int),
    "multilabel": np.column_stack([CLASSES == 0, CLASSES < 2, CLASSES == 2]).astype(int),
}
SAMPLES = {
    **{name: (name, "calibrated", "classes") for name in METHODS},
    "c2b.paper": ("c2b", "paper", "multilabel"),
    "dd.reversed": ("dd", "calibrated", "first positive"),
    "m3i.binary": ("m3i", "calibrated", "binary"),
    "kernel-c2b.multilabel": ("kernel-c2b", "calibrated", "multilabel"),
}
# Models with a class weight and a threshold: the method, and its threshold for "ash".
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
    "recipe.planned": ("c2b", "table.csv", TABLE_OPTIONS, "new-table.csv"),
    "recipe.textured": ("c2b", "textured", {"regions": "tiles"}, "new-textured"),
    "recipe.documents": ("kernel-c2b", "documents", {}, "new-documents"),
}


def bags_near(classes, seed):
    rng = np.random.default_rng(seed)
    centres = np.array([[0, 0], [4, 0], [0, 4]])
    return [(centres[k] + rng.normal(size=(1 + i % 2, 2))).round(2).tolist() for i, k in enumerate(classes)]


def store(path, model, bags, origin):
    save_model(model, path)
    expected = {
        **origin,
        "labels": model.predict(bags).tolist(),
        "scores": model.decision_function(bags).tolist(),
        "class_names": model.class_names_,
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def write_sample(method, variant, labels, path):
    data = BagData(
        check_bags(bags_near(CLASSES, seed=0)),
        LABELS[labels],
        np.array([f"{i:03}" for i in range(len(CLASSES))]),
        label_names=("red", "warm", "blue") if labels == "multilabel" else None,
    )
    bags = bags_near(CLASSES[:4], seed=1)
    store(path, make_method(method, variant=variant).fit(data), bags, {"bags": bags})


def write_weighted_sample(method, threshold, path):
    data = BagData(check_bags(bags_near(CLASSES, seed=0)), LABELS["classes"], np.arange(12).astype(str))
    model = make_method(method, class_weight={"birch": 4}).fit(data, groups=np.arange(12) // 2)
    bags = bags_near(CLASSES[:4], seed=1)
    store(path, model.set_cut(positive="ash", threshold=threshold), bags, {"bags": bags})


def write_recipe_sample(method, training, options, new, path):
    data = read_bags(SOURCES / training, **options)
    model = make_method(method, blocks=data.blocks).fit(data)
    store(path, model, read_bags(SOURCES / new, labelled=False, recipe=model.recipe_).bags, {"source": new})


def store_regressor(path, model, bags, origin):
    save_model(model, path)
    expected = {
        **origin,
        "values": model.predict(bags).tolist(),
        "intervals": model.predict_interval(bags).tolist(),
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def write_regressor(method, path):
    """Two targets, of which one has a gap."""
    bags = bags_near(np.arange(18) % 3, seed=0)
    y = pd.DataFrame(np.array([np.max(bag, axis=0) for bag in bags]), columns=["length", "width"])
    y.loc[0, "width"] = np.nan
    settings = {"n_trees": 10} if method == "pooled-trees" else {}
    new = bags_near(CLASSES[:4], seed=1)
    store_regressor(path, make_method(method, task="regression", **settings).fit(bags, y), new, {"bags": new})


def write_molecule_sample(method, path):
    """From given conformers: another RDKit may embed other ones."""
    data = read_bags(SOURCES / "molecules.sdf", task="regression", label_columns="carbons")
    model = make_method(method, task="regression").fit(data)
    new = read_bags(SOURCES / "molecules.sdf", labelled=False, recipe=model.recipe_)
    store_regressor(path, model, new.bags, {"source": "molecules.sdf"})


def write_fingerprint_sample(path):
    """Bags of one instance of counts, on which ``auto`` keeps Tanimoto's kernel."""
    counts = np.random.default_rng(0).binomial(1, 0.3, size=(44, 1, 64))
    bags, new = counts[:40], counts[40:].tolist()
    y = bags[:, 0, :32].sum(axis=1) / bags.sum(axis=(1, 2))
    model = make_method("auto", task="regression", scale="standard").fit(bags, y)
    store_regressor(path, model, new, {"bags": new})


def write_large_bag_sample(task, path):
    """Bags in which a share decides, and whose instances therefore have scores of their own."""
    rng, counts = np.random.default_rng(0), 2 + 6 * (np.arange(14) % 2)
    bags = np.round(rng.normal(size=(14, 20, 2)) + 5 * (np.arange(20) < counts[:, None])[..., None], 2)
    model, new = (
        make_method("auto", task=task, scale="standard").fit(bags[:12], counts[:12]),
        bags[12:].tolist(),
    )
    origin = {"bags": new, "instance_scores": model.instance_scores(new)[0].tolist()}
    (store_regressor if task == "regression" else store)(path, model, new, origin)


def write_clinical_sample(method, task, path, *, has_covariates=True):
    """Its whole table of predictions is kept. For classification, the labels are a matrix with gaps."""
    rng, steps = np.random.default_rng(0), np.arange(24) % 3
    bags, labels = bags_near(steps, seed=0), np.column_stack([steps == 0, steps == 1]).astype(float)
    labels[:4, 0] = np.nan
    y = {
        "classification": labels,
        "ordinal": pd.Categorical.from_codes(steps, ["low", "mid", "high"], ordered=True),
        "survival": np.column_stack([rng.exponential(10 / (1 + steps)), rng.random(24) < 0.8]),
    }[task]
    covariates = pd.DataFrame({"age": 50.0 + 5 * steps + rng.integers(9, size=24), "sex": list("FM") * 12})
    covariates.loc[5, "age"] = np.nan
    given = covariates if has_covariates else None
    model = make_method(method, task=task).fit(bags, y, covariates=given)
    new, of_new = bags_near(CLASSES[:4], seed=1), covariates[:4].to_dict("list") if has_covariates else None
    save_model(model, path)
    expected = {
        "bags": new,
        "covariates": of_new,
        "table": model.prediction_table(new, of_new).to_dict("list"),
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def with_settings(write, samples):
    return {stem: partial(write, *settings) for stem, settings in samples.items()}


# From a sample's name to the function that writes it to a path.
WRITERS = {
    **with_settings(write_sample, SAMPLES),
    **with_settings(write_weighted_sample, WEIGHTED_SAMPLES),
    **with_settings(write_recipe_sample, RECIPE_SAMPLES),
    **{f"regression.{name}": partial(write_regressor, name) for name in REGRESSORS},
    **{
        f"{task}.{name}": partial(write_clinical_sample, name, task, has_covariates=name != "attention")
        for task in ("ordinal", "survival")
        for name in BY_TASK[task].estimators
    },
    **{
        f"gaps.{name}": partial(write_clinical_sample, name, "classification")
        for name in ("auto", "codebook", "prior")
    },
    "recipe.molecules": partial(write_molecule_sample, "auto"),
    "auto.large": partial(write_large_bag_sample, "classification"),
    "regression.large": partial(write_large_bag_sample, "regression"),
    "regression.fingerprints": write_fingerprint_sample,
}


def version_of(path):
    return int(path.parent.name.removeprefix("version-"))


def newest_sample(stem):
    return max(HERE.glob(f"version-*/{stem}.superbag"), key=version_of, default=None)


def layouts_in(path):
    """Of each object in a model file as it was written: its tag, its parameters' names and its state's."""
    layouts = set()

    def note(value):
        if "state" in value and "type" in value:
            layouts.add((value["type"], frozenset(value.get("parameters", ())), frozenset(value["state"])))
        return value

    with ZipFile(path) as archive:
        json.loads(archive.read(MODEL_DOCUMENT), object_hook=note)
    return layouts


def current_layouts():
    """The same for every class in the schema, as it would be written today."""
    return {
        (tag, frozenset(parameters_of(stored)), frozenset(stored.state)) for tag, stored in BY_TAG.items()
    }


def parameters_of(stored):
    if not stored.is_estimator:
        return ()
    return ["steps"] if issubclass(stored.kind, BagModel) else stored.kind().get_params(deep=False)


def why_outdated(stem):
    """None if every object in its newest sample is stored as it would be today."""
    if (path := newest_sample(stem)) is None:
        return "it has no sample"
    if not (layouts := layouts_in(path)):
        return "its sample is of version 1, which stored no named state"
    if changed := sorted({tag for tag, _, _ in layouts - current_layouts()}):
        return f"{', '.join(changed)} changed since version {version_of(path)}"
    return None


def tags_without_a_sample():
    """The classes that no newest sample holds as they are today."""
    held = set().union(*(layouts_in(path) for path in map(newest_sample, WRITERS) if path))
    return {tag for tag, _, _ in current_layouts() - held}


def why_needed(stem, fresh):
    """None if the newest sample can stand for the model file ``fresh``."""
    if reason := why_outdated(stem):
        return reason
    # Which learners a blend keeps depends on rounding, so a class that another sample holds is no reason.
    if added := sorted({tag for tag, _, _ in layouts_in(fresh)} & tags_without_a_sample()):
        return f"it now holds {', '.join(added)}"
    return None


def update(stem, *, is_named, replace):
    with TemporaryDirectory() as temporary:
        fresh = Path(temporary) / f"{stem}.superbag"
        WRITERS[stem](fresh)
        if (reason := "it was named" if is_named else why_needed(stem, fresh)) is None:
            return
        if (FOLDER / fresh.name).exists() and not replace:
            sys.exit(
                f"{stem} needs a new sample: {reason}. But {FOLDER.name} has one. Raise FORMAT_VERSION, or "
                "give --replace if that version was never released."
            )
        FOLDER.mkdir(exist_ok=True)
        for file in (fresh, fresh.with_suffix(".json")):
            shutil.copyfile(file, FOLDER / file.name)
    print(f"Wrote {FOLDER.name}/{stem}: {reason}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="write just these, as when only the state's meaning changed")
    parser.add_argument("--replace", action="store_true", help="overwrite samples of an unreleased version")
    options = parser.parse_args()
    if unknown := sorted(set(options.names) - WRITERS.keys()):
        parser.error(f"There is no sample {unknown[0]!r}. Choose from: {', '.join(WRITERS)}.")
    for stem in options.names or WRITERS:
        update(stem, is_named=bool(options.names), replace=options.replace)


if __name__ == "__main__":
    main()
