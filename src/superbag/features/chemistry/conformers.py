"""Conformers by ETKDG (Riniker and Landrum, 2015). The same molecule always gets the same ones."""

from __future__ import annotations

from typing import NamedTuple

from rdkit import Chem
from rdkit.Chem import rdDistGeom

from superbag.features.chemistry.structures import Molecule

MOST_CONFORMERS = 8
_SEED = 2011
_SAME_SHAPE = 0.5  # ångströms of RMS distance; a conformer that is nearer to an earlier one is dropped
_TRIES = 20  # for each conformer. A limit on time would make the result depend on the machine.
_LARGE = 80  # heavy atoms, as in a peptide: one conformer takes seconds, and eight would say no more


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
            if rdDistGeom.EmbedMultipleConfs(several, MOST_CONFORMERS, _settings(strategy)):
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
