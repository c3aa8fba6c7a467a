"""A folder of small slides, which is a large one under the fixture ``few_values_are_many``."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

TILE = 256


def write_slides(folder, suffix=".h5", *, n_slides=24, seed=0, change=None, attributes=None):
    """Two slides for each patient, and ``labels.csv``. ``change(number, features)`` alters a slide."""
    rng, rows = np.random.default_rng(seed), []
    Path(folder).mkdir(parents=True)
    for number in range(n_slides):
        patient = number % (n_slides // 2)
        name, is_ill = f"{folder.name}{number:02}", patient % 2
        features = rng.normal(is_ill, size=(rng.integers(70, 100), 4)).astype(np.float32)
        features = features if change is None else change(number, features)
        places = TILE * np.argwhere(np.ones((10, 10)))[: len(features)]
        if suffix == ".csv":
            table = pd.DataFrame(features).add_prefix("f").assign(x=places[:, 0], y=places[:, 1])
            table.assign(kind=rng.choice(["B", "T"], len(table))).to_csv(folder / f"{name}.csv", index=False)
        elif suffix == ".npy":
            np.save(folder / name, features)
        else:
            with h5py.File(folder / f"{name}.h5", "w") as file:
                file["features"], file["coords"] = features, places
                file["coords"].attrs.update(attributes or {})
        rows.append((name, f"{folder.name}-patient{patient}", "tumour" if is_ill else "normal"))
    pd.DataFrame(rows, columns=["slide_id", "case_id", "label"]).to_csv(folder / "labels.csv", index=False)
    return folder
