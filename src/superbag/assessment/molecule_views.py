"""What an explanation shows of molecules: the nearest training ones, and drawings."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from rdkit import Chem, DataStructs

from superbag.core.errors import InputError
from superbag.features.chemistry.descriptors import morgan_generator
from superbag.report.document import Figure


class Neighbour(NamedTuple):
    """A training molecule, by its position in the training files."""

    similarity: float
    bag: int
    smiles: str


class TrainingMolecules:
    def __init__(self, smiles: dict[int, str]) -> None:
        self.smiles, self.generator = smiles, morgan_generator()

    @cached_property
    def _fingerprints(self) -> list[object]:
        return [self.generator.GetCountFingerprint(_molecule(smiles)) for smiles in self.smiles.values()]

    def nearest(self, smiles: str, top: int) -> list[Neighbour]:
        """By Tanimoto's similarity of Morgan counts, whatever the model's method."""
        own = self.generator.GetCountFingerprint(_molecule(smiles))
        similarities = np.array(DataStructs.BulkTanimotoSimilarity(own, self._fingerprints))
        order = np.argsort(-similarities, kind="stable")[:top].tolist()
        bags = list(self.smiles)
        return [
            Neighbour(float(similarities[place]), bags[place], self.smiles[bags[place]]) for place in order
        ]


def molecule_drawing(smiles: str, pixels: tuple[int, int]) -> Figure:
    from rdkit.Chem.Draw import rdMolDraw2D  # on Linux it needs libXrender, and nothing else here does

    canvas = rdMolDraw2D.MolDraw2DCairo(*pixels)
    rdMolDraw2D.PrepareAndDrawMolecule(canvas, _molecule(smiles))
    canvas.FinishDrawing()
    return Figure("molecule.png", canvas.GetDrawingText(), "Structure", "")


def _molecule(smiles: str) -> Chem.Mol:
    if (molecule := Chem.MolFromSmiles(smiles)) is None:
        raise InputError(f"This RDKit cannot read the molecule {smiles[:60]!r}.")
    return molecule
