"""From a SMILES as a chemist writes it to one standard parent molecule."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from rdkit import Chem, rdBase
from rdkit.Chem.MolStandardize import rdMolStandardize
from rdkit.Chem.Scaffolds import MurckoScaffold

from superbag.core.errors import InputError

Molecule: TypeAlias = Any  # RDKit's Mol

_NO_RING = "no ring"  # the scaffold of all molecules that have none
_MOST_ATOMS = 250  # embedding takes seconds at 150, and its time grows with the cube
_LONGEST_SHOWN = 60
_CARBON = 6
_NON_METALS = (
    "H",
    "He",
    "B",
    "C",
    "N",
    "O",
    "F",
    "Ne",
    "Si",
    "P",
    "S",
    "Cl",
    "Ar",
    "As",
    "Se",
    "Br",
    "Te",
    "I",
)
_COUNTER_IONS = ("Li", "Na", "K", "Rb", "Cs", "Mg", "Ca", "Sr", "Ba")
# Those that RDKit's own list lacks. Several are larger than a small drug.
_SALT_FORMERS = frozenset(
    Chem.CanonSmiles(smiles)
    for smiles in (
        "Cc1ccc(cc1)S(=O)(=O)O",  # tosylate
        "OS(=O)(=O)c1ccccc1",  # besylate
        "CCS(=O)(=O)O",  # esylate
        "OC(=O)C=CC(=O)O",  # maleate and fumarate
        "OC(=O)C(=O)O",  # oxalate
        "OC(=O)CCC(=O)O",  # succinate
        "OC(=O)CC(O)C(=O)O",  # malate
        "OC(=O)C(O)C(O)C(=O)O",  # tartrate
        "OC(=O)CC(O)(CC(=O)O)C(=O)O",  # citrate
        "CC(O)C(=O)O",  # lactate
        "OCC(O)C(O)C(O)C(O)C(=O)O",  # gluconate
        "OC(=O)c1cc2ccccc2c(Cc2c(O)c(cc3ccccc23)C(=O)O)c1O",  # pamoate
        "CNCC(O)C(O)C(O)C(O)CO",  # meglumine
        "NC(CO)(CO)CO",  # tromethamine
    )
)


class Parent(NamedTuple):
    """``text`` is ``smiles``, with the atoms' coordinates if a 3-D conformer was given."""

    smiles: str
    text: str
    was_mixture: bool
    had_metal: bool

    @property
    def has_conformer(self) -> bool:
        return self.text != self.smiles


def parent_of(text: str, *, keeps_metals: bool = True) -> Parent:
    """Without salts, solvents and charges that protons can remove, and in RDKit's canonical form.

    A compound of a metal that is no counter-ion stays whole, since any of its parts may be a ligand.

    >>> parent_of("[Na+].[O-]C(=O)c1ccccc1O").smiles, parent_of("N.N.Cl[Pt]Cl").smiles
    ('O=C(O)c1ccccc1O', 'N.N.[Cl][Pt][Cl]')
    """
    with rdBase.BlockLogs():
        try:
            return _parent(_parsed(text), keeps_metals)
        except Chem.MolSanitizeException as error:
            raise InputError(f"It cannot be standardised ({error}).") from error


def is_smiles(text: str) -> bool:
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(text, sanitize=False) is not None


def _parent(molecule: Molecule, keeps_metals: bool) -> Parent:
    has_metal = any(atom.GetSymbol() not in (*_NON_METALS, *_COUNTER_IONS) for atom in molecule.GetAtoms())
    parts = [molecule] if has_metal and keeps_metals else _without_salts(molecule)
    candidates = {Chem.MolToSmiles(part): part for part in parts}
    parent = candidates[max(candidates, key=lambda smiles: (candidates[smiles].GetNumAtoms(), smiles))]
    for atom in parent.GetAtoms():
        atom.SetAtomMapNum(0)
    if parent.GetNumAtoms() > _MOST_ATOMS:
        raise InputError(f"It has {parent.GetNumAtoms()} heavy atoms; at most {_MOST_ATOMS} are embedded.")
    smiles = Chem.MolToSmiles(parent)
    if Chem.MolFromSmiles(smiles) is None:
        raise InputError(f"It cannot be standardised: {smiles[:_LONGEST_SHOWN]!r} would be left of it.")
    is_placed = parent.GetNumConformers() > 0 and parent.GetConformer().Is3D()
    return Parent(
        smiles,
        with_coordinates(parent) if is_placed else smiles,
        len(candidates) > 1 and _holds_carbon(parent),
        has_metal,
    )


def _without_salts(molecule: Molecule) -> list[Molecule]:
    """Its neutral parts, less solvents and counter-ions. If all are such, the organic ones stay."""
    whole = rdMolStandardize.Cleanup(molecule)
    stripped = rdMolStandardize.FragmentRemover().remove(whole)
    fragments = Chem.GetMolFrags(stripped if _holds_carbon(stripped) else whole, asMols=True)
    parts = [rdMolStandardize.Uncharger().uncharge(fragment) for fragment in fragments]
    organic = list(filter(_holds_carbon, parts)) or parts
    return [
        part for part in organic if Chem.MolToSmiles(part, isomericSmiles=False) not in _SALT_FORMERS
    ] or organic


def with_coordinates(molecule: Molecule) -> str:
    """ChemAxon's extended SMILES of its first conformer, which ``MolFromSmiles`` reads back."""
    return Chem.MolToCXSmiles(molecule, Chem.SmilesWriteParams(), Chem.CXSmilesFields.CX_COORDS)


def scaffold_of(smiles: str) -> str:
    """Its rings and the linkers between them (Bemis and Murcko, 1996), whatever their stereochemistry.

    >>> scaffold_of("CC(=O)Oc1ccccc1C(=O)O"), scaffold_of("CCO")
    ('c1ccccc1', 'no ring')
    """
    return MurckoScaffold.MurckoScaffoldSmiles(smiles) or _NO_RING


def _parsed(text: str) -> Molecule:
    if not text:
        raise InputError("It has no SMILES.")
    shown = repr(text.partition(" |")[0][:_LONGEST_SHOWN])
    settings = Chem.SmilesParserParams()
    settings.parseName = False  # or "CC O" would be ethane, called O
    # RDKit stops at a character beyond ASCII, and returns the part before it.
    molecule = Chem.MolFromSmiles(text, settings) if text.isascii() and text.isprintable() else None
    if molecule is None:
        raise InputError(f"{shown} is no valid SMILES{_fault_of(text)}.")
    if any(atom.GetAtomicNum() == 0 for atom in molecule.GetAtoms()):
        raise InputError(f"{shown} has a wildcard atom, so it is no definite molecule.")
    return molecule


def _fault_of(text: str) -> str:
    unchecked = Chem.MolFromSmiles(text, sanitize=False) if text.isascii() else None
    problems = [] if unchecked is None else Chem.DetectChemistryProblems(unchecked)
    return f" ({problems[0].Message().strip().rstrip('.')})" if problems else ""


def _holds_carbon(molecule: Molecule) -> bool:
    return any(atom.GetAtomicNum() == _CARBON for atom in molecule.GetAtoms())
