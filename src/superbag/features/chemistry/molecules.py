"""Each molecule's conformers and their features: extracted in parallel, and cached."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from rdkit import Chem, rdBase

from superbag.core.bags import Array
from superbag.core.resources import thread_count
from superbag.features.cache import Entry, cached_map
from superbag.features.chemistry.conformers import embedded
from superbag.features.chemistry.descriptors import describe
from superbag.features.chemistry.structures import Parent, with_coordinates
from superbag.features.recipe import Recipe

_MOLECULES_PER_WORKER = 16


class Shapes(NamedTuple):
    """A row of ``features`` and an extended SMILES for each conformer; none if it could not be embedded."""

    features: Array
    conformers: Array
    keeps_stereocentres: bool


def shapes_of(parents: Sequence[Parent], recipe: Recipe) -> list[Shapes]:
    """A molecule that is given several times is extracted once."""
    distinct = list(dict.fromkeys(parents))
    # RDKit lets other threads run while it embeds, so threads do, unless the caller has set up workers.
    workers = get_active_backend()[1] or thread_count()

    def compute(batch: list[Parent]) -> list[Entry]:
        return Parallel(workers, prefer="threads", batch_size=1)(map(delayed(_extract), batch))

    keys = [(recipe.cache_key, rdBase.rdkitVersion, parent.text) for parent in distinct]
    batch_size = _MOLECULES_PER_WORKER * max(workers, thread_count())
    with rdBase.BlockLogs():
        entries = cached_map(compute, distinct, keys, batch_size=batch_size, unit="molecule")
    found = {
        parent: Shapes(
            entry["features"], entry["conformers"].astype(str).astype(object), bool(entry["is_faithful"])
        )
        for parent, entry in zip(distinct, entries, strict=True)
    }
    return [found[parent] for parent in parents]


def _extract(parent: Parent) -> Entry:
    with rdBase.BlockLogs():
        if parent.has_conformer:
            conformers, is_faithful = [Chem.MolFromSmiles(parent.text)], True
        else:
            conformers, is_faithful = embedded(parent.smiles)
        return {
            "features": describe(Chem.MolFromSmiles(parent.smiles), conformers),
            "conformers": np.array([with_coordinates(each) for each in conformers], bytes),
            "is_faithful": np.array(is_faithful),
        }
