"""What passes between a pipeline's stages, as files: a data set, its folds, and the predictions on them."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import blaming
from superbag.core.lazy_bags import LazyBags
from superbag.experiment.archives import read_archive, write_archive
from superbag.experiment.cross_validation import Result
from superbag.experiment.fitting import FoldResult
from superbag.experiment.fold_cache import notes_of
from superbag.experiment.folds import Split
from superbag.features.text import StemCounts, VocabularyRefit
from superbag.readers.imputation import ImputationRefit
from superbag.readers.reading import read_bags
from superbag.tasks import CLASSIFICATION

FORMAT_VERSION = 4  # version 1 had no task, 2 no bags that stay on disk, and 3 no covariates or grades
_KIND = "bags"
_OF_BAGS = ("y", "bag_ids", "groups", "is_test", "sample_weight")
_ARRAY_FIELDS = (*_OF_BAGS, "instance_labels", "instance_names", "boxes", "coordinates")
FOLDS_VERSION = 1
PREDICTIONS_VERSION = 1
_FOLDS, _PREDICTIONS = "folds", "predictions"


class Absent(NamedTuple):
    """Flows on in place of a data set that does not take part."""

    reason: str


def write_bags(data: BagData | Absent, path: Path) -> None:
    if isinstance(data, Absent):
        write_archive(path, _KIND, FORMAT_VERSION, {"absent": data.reason}, {})
        return
    # Bags that were loaded may have been written to.
    is_on_disk = isinstance(data.bags, LazyBags) and not data.bags.is_loaded and data.read_options is not None
    names = _OF_BAGS if is_on_disk else _ARRAY_FIELDS
    fields = {name: np.asarray(getattr(data, name)) for name in names if getattr(data, name) is not None}
    objects = {name: values for name, values in fields.items() if values.dtype == object}
    if is_on_disk:  # a copy would take as much room as the folder, so it is read again
        assert isinstance(data.bags, LazyBags)
        refit_notes, arrays = None, {"bag_digests": data.bags.bag_digests}
    else:
        refit_notes, arrays = _refit_contents(data)
        arrays = {"instances": data.bags.instances, "offsets": data.bags.offsets, **arrays}
    notes = {
        "feature_names": data.bags.feature_names,
        "label_names": data.label_names,
        "blocks": data.blocks,
        "images": data.images,
        "recipe": data.recipe,
        "source": data.source,
        "task": data.task,
        "classes": data.classes,
        "covariates": _covariate_notes(data.covariates),
        "refit": refit_notes,
        "read_options": data.read_options if is_on_disk else None,
        "objects": objects,  # NumPy would pickle them
    }
    arrays |= {name: values for name, values in fields.items() if name not in objects}
    # Features compress little and slowly.
    write_archive(path, _KIND, FORMAT_VERSION, notes, arrays, compress=False)


def read_stored_bags(path: Path) -> BagData | Absent:
    notes, arrays = read_archive(path, _KIND, FORMAT_VERSION)
    if "absent" in notes:
        return Absent(notes["absent"])
    arrays |= {name: np.array(values, dtype=object) for name, values in notes["objects"].items()}
    if notes.get("read_options") is not None:
        with blaming(path):
            return _read_again(notes, arrays)
    bags = Bags(arrays["instances"], arrays["offsets"], _as_tuple(notes["feature_names"]))
    fields: dict[str, Any] = {name: arrays.get(name) for name in _ARRAY_FIELDS}
    return BagData(
        bags,
        label_names=_as_tuple(notes["label_names"]),
        blocks=_as_tuple(notes["blocks"]),
        images=notes["images"] and tuple(map(Path, notes["images"])),
        recipe=notes["recipe"],
        source=notes["source"],
        task=notes.get("task", CLASSIFICATION),
        refit=_restored_refit(notes["refit"], arrays, bags),
        **_clinical_fields(notes),
        **fields,
    )


def _read_again(notes: dict[str, Any], arrays: dict[str, Array]) -> BagData:
    """The bags of a large folder, which must be what they were, with the stored labels and groups."""
    with warnings.catch_warnings(action="ignore"):  # the first reading gave them
        data = read_bags(notes["source"], **notes["read_options"])
    positions = pd.Index(data.bag_ids).get_indexer(pd.Index(arrays["bag_ids"]))
    is_on_disk = isinstance(data.bags, LazyBags) and (positions >= 0).all()
    if not (is_on_disk and np.array_equal(data.bags[positions].bag_digests, arrays["bag_digests"])):
        raise InputError(
            f"The bags in {notes['source']} have changed since it was made. Run all stages again."
        )
    fields: dict[str, Any] = {name: arrays.get(name) for name in _OF_BAGS}
    return replace(
        data.subset(positions),
        label_names=_as_tuple(notes["label_names"]),
        source=notes["source"],
        task=notes["task"],
        **_clinical_fields(notes),
        **fields,
    )


def _covariate_notes(covariates: pd.DataFrame | None) -> dict[str, list[Any]] | None:
    if covariates is None:
        return None
    return covariates.astype(object).where(covariates.notna(), None).to_dict("list")


def _clinical_fields(notes: dict[str, Any]) -> dict[str, Any]:
    covariates = None if notes.get("covariates") is None else pd.DataFrame(notes["covariates"])
    return {"covariates": covariates, "classes": _as_tuple(notes.get("classes"))}


def _as_tuple(values: list[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(values)


def _refit_contents(data: BagData) -> tuple[dict[str, Any] | None, dict[str, Array]]:
    """What features are fitted anew from, on each fold."""
    refit = data.refit
    if isinstance(refit, ImputationRefit):
        with_gaps = refit.bags.unchecked() if isinstance(refit.bags, LazyBags) else refit.bags
        gaps = np.flatnonzero(np.isnan(with_gaps.instances))
        return {"kind": "imputation", "strategy": refit.strategy}, {"gaps": gaps}
    if isinstance(refit, VocabularyRefit):
        counts = refit.counts.counts
        arrays = {"stem_counts": counts.data, "stem_columns": counts.indices, "stem_rows": counts.indptr}
        return {"kind": "vocabulary", "n_words": refit.n_words, "stems": refit.counts.stems}, arrays
    return None if refit is None else {"kind": "function"}, {}


def _restored_refit(notes: dict[str, Any] | None, arrays: dict[str, Array], bags: Bags) -> Any:
    if notes is None:
        return None
    if notes["kind"] == "imputation":
        with_gaps = bags.instances.copy()
        with_gaps.flat[arrays["gaps"]] = np.nan
        return ImputationRefit(Bags(with_gaps, bags.offsets, bags.feature_names), notes["strategy"])
    if notes["kind"] == "vocabulary":
        stems = np.array(notes["stems"], dtype=object)
        parts = arrays["stem_counts"], arrays["stem_columns"], arrays["stem_rows"]
        counts = sparse.csr_matrix(parts, shape=(len(bags.instances), len(stems)))
        return VocabularyRefit(StemCounts(counts, stems, bags.offsets), notes["n_words"])
    return _lost_refit


def _lost_refit(_: Array) -> Bags:
    # Going on without it would let the test bags shape the features.
    raise InputError(
        "The data set has a refit function of its own, which no file can hold. "
        "Run its ingestion and training in one run, with the default runner."
    )


def write_splits(splits: list[Split], path: Path) -> None:
    arrays = {f"{n}.{part}": bags for n, split in enumerate(splits) for part, bags in split._asdict().items()}
    write_archive(path, _FOLDS, FOLDS_VERSION, {"count": len(splits)}, arrays)


def read_splits(path: Path) -> list[Split]:
    notes, arrays = read_archive(path, _FOLDS, FOLDS_VERSION)
    return [Split(arrays[f"{n}.train"], arrays[f"{n}.test"]) for n in range(notes["count"])]


def write_predictions(results: list[Result], path: Path) -> None:
    notes = []
    arrays: dict[str, Array] = {}
    for number, result in enumerate(results):
        fold_results = [
            notes_of(fold_result) | {"arrays": list(fold_result.arrays)}
            for fold_result in result.fold_results
        ]
        fields = {name: value for name, value in vars(result).items() if name != "fold_results"}
        notes.append(fields | {"outcomes": fold_results})
        for fold, fold_result in enumerate(result.fold_results):
            arrays |= {f"{number}.{fold}.{name}": values for name, values in fold_result.arrays.items()}
    write_archive(path, _PREDICTIONS, PREDICTIONS_VERSION, notes, arrays)


def read_predictions(path: Path) -> list[Result]:
    notes, arrays = read_archive(path, _PREDICTIONS, PREDICTIONS_VERSION)
    results = []
    for number, result in enumerate(notes):
        fold_results = []
        for fold, fold_result in enumerate(result.pop("outcomes")):
            own = {name: arrays[f"{number}.{fold}.{name}"] for name in fold_result["arrays"]}
            fold_results.append(FoldResult(**fold_result | {"arrays": own}))
        results.append(Result(**result, fold_results=fold_results))
    return results
