"""The records of SD files, read and written."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rdkit import Chem, rdBase

from superbag.core.errors import InputError
from superbag.features.chemistry.structures import with_coordinates

_END_OF_RECORD = re.compile(r"^\$(?=\$\$\$)")


class Record(NamedTuple):
    """``text`` is ``smiles``, with the coordinates if they are 3-D. Conformers share their ``identity``."""

    title: str
    smiles: str
    text: str
    identity: str
    properties: dict[str, str]

    @property
    def is_3d(self) -> bool:
        return self.text != self.smiles


def parse_record(text: str) -> Record:
    supplier = Chem.SDMolSupplier()
    supplier.SetData(f"{text}\n$$$$\n")
    with rdBase.BlockLogs():
        molecule = next(iter(supplier), None)
    if molecule is None or molecule.GetNumAtoms() == 0:
        raise InputError("It is damaged, holds no atoms, or has an impossible valence.")
    title, smiles = molecule.GetProp("_Name").strip(), Chem.MolToSmiles(molecule)
    is_3d = molecule.GetConformer().Is3D()
    # The conformers of one molecule may be read as having other stereocentres, so a title outweighs those.
    identity = Chem.MolToSmiles(molecule, isomericSmiles=False) if title and is_3d else smiles
    properties = {name: molecule.GetProp(name) for name in molecule.GetPropNames()}
    return Record(title, smiles, with_coordinates(molecule) if is_3d else smiles, identity, properties)


def sdf_text(records: Iterable[tuple[str, str, Mapping[str, object]]]) -> str:
    """From each record's title, extended SMILES and properties."""
    content = io.StringIO()
    with Chem.SDWriter(content) as writer:
        for title, conformer, properties in records:
            molecule = Chem.MolFromSmiles(conformer)
            molecule.ClearProp("_CXSMILES_Data")  # the coordinates again
            molecule.SetProp("_Name", _one_line(title))
            for name, value in properties.items():
                molecule.SetProp(re.sub("[<>]", "_", _one_line(name)), _one_line(str(value)))
            writer.write(molecule)
    return content.getvalue()


def _one_line(text: str) -> str:
    """A line break in a user's name, or a start of $$$$, would end the field or the record."""
    return _END_OF_RECORD.sub(" $", " ".join(text.split()))
