"""Which descriptors help, and how `auto` compares with a forest on Morgan fingerprints.

The folds are those of the pipeline `regression`. "Inside" is the R² of the predictions that each fit held
out of its own training bags, so no test bag has a say in it. It takes about five minutes on two cores,
once the molecules are embedded.
"""

import numpy as np
import pandas as pd
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from sklearn.ensemble import RandomForestRegressor

from superbag import make_method, metrics
from superbag.core.bags import Bags
from superbag.datasets import load_dataset
from superbag.experiment.folds import split_bags
from superbag.features.chemistry.descriptors import SIZES

SHAPE = ("usrcat", "autocorrelation")
DESCRIPTORS = {
    "auto: all": tuple(SIZES),
    "auto: without shape": tuple(kind for kind in SIZES if kind not in SHAPE),
    "auto: Morgan counts alone": ("morgan",),
    "auto: shape alone": SHAPE,
}


def with_only(bags: Bags, kinds: tuple[str, ...]) -> Bags:
    columns = np.repeat([kind in kinds for kind in SIZES], list(SIZES.values()))
    if set(kinds) & set(SHAPE):
        return bags.with_instances(np.ascontiguousarray(bags.instances[:, columns]))
    return Bags.from_sizes(bags.instances[bags.offsets[:-1]][:, columns], np.ones(len(bags), int))


def scores(y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {"R²": metrics.r2(y, predicted), "RMSE": metrics.rmse(y, predicted)}


def compare(name: str) -> pd.DataFrame:
    data, rows = load_dataset(name), []
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    counts = np.array([generator.GetCountFingerprintAsNumPy(Chem.MolFromSmiles(s)) for s in data.molecules])
    for train, test in split_bags(data, folds=5, repeats=1, seed=0):
        for label, kinds in DESCRIPTORS.items():
            bags = with_only(data.bags, kinds)
            blocks = [size for kind, size in SIZES.items() if kind in kinds]
            model = make_method("auto", task="regression", blocks=blocks).fit(bags[train], data.y[train])
            held_out = model[-1]._held_out[:, 0]
            is_judged = ~np.isnan(held_out)
            inside = metrics.r2(data.y[train][is_judged], held_out[is_judged])
            rows.append({"model": label, "inside": inside, **scores(data.y[test], model.predict(bags[test]))})
        for label, fingerprints in {
            "forest: Morgan counts": counts,
            "forest: Morgan bits": counts > 0,
        }.items():
            forest = RandomForestRegressor(500, max_features=1 / 3, oob_score=True, n_jobs=-1, random_state=0)
            predicted = forest.fit(fingerprints[train], data.y[train]).predict(fingerprints[test])
            rows.append({"model": label, "inside": forest.oob_score_, **scores(data.y[test], predicted)})
    return pd.DataFrame(rows).groupby("model", sort=False).mean()


if __name__ == "__main__":
    for name in ("chembl2468", "chembl1871"):
        print(name, compare(name).round(3).to_string(), sep="\n", flush=True)
