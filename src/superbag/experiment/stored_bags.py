"""A data set as one file, with all that the later stages of a pipeline need of it."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.tasks import CLASSIFICATION
from superbag.experiment.archives import read_archive, write_archive
from superbag.features.text import StemCounts, VocabularyRefit
from superbag.readers.imputation import ImputationRefit

FORMAT_VERSION = 2  # version 1 had no task
_KIND = "bags"
_ARRAY_FIELDS = (
    *("y", "bag_ids", "groups", "is_test", "sample_weight"),
    *("instance_labels", "instance_names", "boxes", "coordinates"),
)


class Absent(NamedTuple):
    """Flows on in place of a data set that does not take part."""

    reason: str


def write_bags(data: BagData | Absent, path: Path) -> None:
    if isinstance(data, Absent):
        write_archive(path, _KIND, FORMAT_VERSION, {"absent": data.reason}, {})
        return
    fields = {
        name: np.asarray(getattr(data, name)) for name in _ARRAY_FIELDS if getattr(data, name) is not None
    }
    objects = {name: values for name, values in fields.items() if values.dtype == object}
    refit_notes, refit_arrays = _refit_contents(data)
    notes = {
        "feature_names": data.bags.feature_names,
        "label_names": data.label_names,
        "blocks": data.blocks,
        "images": data.images,
        "recipe": data.recipe,
        "source": data.source,
        "task": data.task,
        "refit": refit_notes,
        "objects": objects,  # NumPy would pickle them
    }
    arrays = {"instances": data.bags.instances, "offsets": data.bags.offsets, **refit_arrays}
    arrays |= {name: values for name, values in fields.items() if name not in objects}
    # Features compress little and slowly.
    write_archive(path, _KIND, FORMAT_VERSION, notes, arrays, compress=False)


def read_stored_bags(path: Path) -> BagData | Absent:
    notes, arrays = read_archive(path, _KIND, FORMAT_VERSION)
    if "absent" in notes:
        return Absent(notes["absent"])
    bags = Bags(arrays["instances"], arrays["offsets"], _as_tuple(notes["feature_names"]))
    arrays |= {name: np.array(values, dtype=object) for name, values in notes["objects"].items()}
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
        **fields,
    )


def _as_tuple(values: list[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(values)


def _refit_contents(data: BagData) -> tuple[dict[str, Any] | None, dict[str, Array]]:
    """What features are fitted anew from, on each fold."""
    refit = data.refit
    if isinstance(refit, ImputationRefit):
        gaps = np.flatnonzero(np.isnan(refit.bags.instances))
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
