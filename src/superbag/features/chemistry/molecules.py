"""Each molecule's conformers and their features: extracted in parallel, and cached."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from rdkit import Chem, rdBase
from rdkit.Chem import rdDistGeom

from superbag.core.bags import Array
from superbag.core.resources import thread_count
from superbag.features.cache import Entry, cached_map
from superbag.features.chemistry.descriptors import describe
from superbag.features.chemistry.structures import Molecule, Parent, with_coordinates
from superbag.features.recipe import Recipe

_MOLECULES_PER_WORKER = 16

# Embedding conformers.
_MOST_CONFORMERS = 8
_SEED = 2011
_SAME_SHAPE = 0.5  # ångströms of RMS distance; a conformer that is nearer to an earlier one is dropped
_TRIES = 20  # for each conformer. A limit on time would make the result depend on the machine.
_LARGE = 80  # heavy atoms, as in a peptide: one conformer takes seconds, and eight would say no more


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


class _Strategy(NamedTuple):
    starts_at_random: bool
    keeps_stereocentres: bool


# In the order in which they are tried. Databases hold bridged rings whose stereocentres no shape can have.
_STRATEGIES = (_Strategy(False, True), _Strategy(True, True), _Strategy(True, False))


def embedded(smiles: str) -> tuple[list[Molecule], bool]:
    """A molecule without hydrogens for each conformer, and whether they have the stereocentres as written."""
    molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
    is_large = molecule.GetNumHeavyAtoms() > _LARGE
    for strategy in _STRATEGIES[1:] if is_large else _STRATEGIES:  # the first fails on long chains
        if rdDistGeom.EmbedMolecule(molecule, _settings(strategy)) < 0:
            continue
        if not is_large:
            several = Chem.Mol(molecule)
            if rdDistGeom.EmbedMultipleConfs(several, _MOST_CONFORMERS, _settings(strategy)):
                molecule = several
        heavy = Chem.RemoveHs(molecule)
        conformers = [Chem.Mol(heavy, confId=conformer.GetId()) for conformer in heavy.GetConformers()]
        return conformers, strategy.keeps_stereocentres
    return [], False


def _settings(strategy: _Strategy) -> rdDistGeom.EmbedParameters:
    settings = rdDistGeom.ETKDGv3()
    settings.randomSeed, settings.maxIterations, settings.pruneRmsThresh = _SEED, _TRIES, _SAME_SHAPE
    settings.useRandomCoords, settings.enforceChirality = strategy
    return settings
