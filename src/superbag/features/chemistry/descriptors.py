"""A conformer's features: its molecule's fingerprints and bulk properties, and then its own shape."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from rdkit.Chem import Crippen, rdMolDescriptors
from rdkit.Chem import rdFingerprintGenerator as generators

from superbag.core.bags import Array
from superbag.features.chemistry.structures import Molecule

_RADIUS = 2  # bonds around each atom, as in ECFP4
_FEWEST_ATOMS_OF_A_SHAPE = 3
_PROPERTIES = {
    "weight": rdMolDescriptors.CalcExactMolWt,
    "logp": Crippen.MolLogP,
    "refractivity": Crippen.MolMR,
    "polar_surface": rdMolDescriptors.CalcTPSA,
    "sp3_share": rdMolDescriptors.CalcFractionCSP3,
    "donors": rdMolDescriptors.CalcNumHBD,
    "acceptors": rdMolDescriptors.CalcNumHBA,
    "rotatable_bonds": rdMolDescriptors.CalcNumRotatableBonds,
    "rings": rdMolDescriptors.CalcNumRings,
    "aromatic_rings": rdMolDescriptors.CalcNumAromaticRings,
}
# The number of features of each kind, in their order. The last two depend on the conformer.
SIZES = {
    "morgan": 1024,
    "pharmacophore": 512,
    "atom_pair": 512,
    "property": len(_PROPERTIES),
    "usrcat": 60,
    "autocorrelation": 80,
}
BLOCKS = tuple(SIZES.values())
FEATURE_NAMES = tuple(
    f"{kind}_{end}"
    for kind, size in SIZES.items()
    for end in (_PROPERTIES if kind == "property" else range(1, size + 1))
)


def morgan_generator() -> generators.FingerprintGenerator64:
    return generators.GetMorganGenerator(radius=_RADIUS, fpSize=SIZES["morgan"], includeChirality=True)


def describe(molecule: Molecule, conformers: Sequence[Molecule]) -> Array:
    """A row for each conformer. Hydrogens play no part, so a file gives the same with or without them."""
    roles = generators.GetMorganFeatureAtomInvGen()  # donor, acceptor and so on, in place of elements
    fingerprints = (
        morgan_generator(),
        generators.GetMorganGenerator(
            radius=_RADIUS, fpSize=SIZES["pharmacophore"], atomInvariantsGenerator=roles
        ),
        generators.GetAtomPairGenerator(fpSize=SIZES["atom_pair"]),
    )
    counts = [generator.GetCountFingerprintAsNumPy(molecule) for generator in fingerprints]
    properties = [compute(molecule) for compute in _PROPERTIES.values()]
    return np.array([np.concatenate([*counts, properties, _shape(each)]) for each in conformers], np.float32)


def _shape(conformer: Molecule) -> Array:
    """USRCAT (Schreyer and Blundell, 2012) and the 3-D autocorrelation, which is NaN for a rare element."""
    has_shape = conformer.GetNumAtoms() >= _FEWEST_ATOMS_OF_A_SHAPE
    moments = rdMolDescriptors.GetUSRCAT(conformer) if has_shape else np.zeros(SIZES["usrcat"])
    values = np.concatenate([moments, rdMolDescriptors.CalcAUTOCORR3D(conformer)])
    return np.where(np.isfinite(values), values, 0)
