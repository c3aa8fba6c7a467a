"""Random bags, written in each format, come back exactly."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from superbag.readers.reading import read_bags


class Sample:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        count, width = rng.integers(2, 8), rng.integers(1, 6)
        self.bags = [rng.normal(size=(size, width)) for size in rng.integers(1, 5, count)]
        for bag in self.bags:
            bag *= 10.0 ** rng.integers(-9, 9, bag.shape) * (rng.random(bag.shape) > 0.2)
            bag[:] = np.char.mod("%.12e", bag).astype(float)  # within the digits that a workbook keeps
        self.ids = [f"{n:03}{rng.choice(['', '', ' x', 'é', '-1e5', '%', '.5'])}" for n in range(count)]
        self.y = rng.choice(["on", "off", "très bien", "EU"], count).tolist()
        self.features = [f"f{column}" for column in range(width)]
        self.owners = np.repeat(np.arange(count), [len(bag) for bag in self.bags])
        frame = pd.DataFrame(np.concatenate(self.bags), columns=self.features)
        frame.insert(0, "bag", np.array(self.ids)[self.owners])
        frame["label"] = np.array(self.y)[self.owners]
        # Interleave the bags, keeping the order within each and of their first rows.
        self.frame = frame.iloc[np.argsort(frame.groupby("bag").cumcount(), kind="stable")]

    def arrays(self):
        return {
            "features": self.frame[self.features].to_numpy(),
            "bag_ids": self.frame["bag"].to_numpy(str),
            "labels": self.frame["label"].to_numpy(str),
        }

    def attributes(self):
        return "".join(f"@attribute {name} numeric\n" for name in self.features)


def joined(values):
    return ",".join(map(repr, np.asarray(values, float).tolist()))


def relational_arff(sample, path):
    text = f"@relation r\n@attribute id string\n@attribute bag relational\n{sample.attributes()} @end bag\n"
    text += "@attribute class {on,off,'très bien',EU}\n@data\n"
    for bag_id, bag, label in zip(sample.ids, sample.bags, sample.y, strict=True):
        instances = "\\n".join(map(joined, bag))
        text += f"'{bag_id}',\"{instances}\",'{label}'\n"
    path.write_text(text, "utf-8")


def flat_arff(sample, path, is_sparse=False):
    text = f"@RELATION r\n@ATTRIBUTE id STRING\n{sample.attributes()}@attribute kind string\n@DATA\n"
    for row in sample.frame.itertuples(index=False):
        if is_sparse:
            text += (
                "{" + ", ".join(f"{index} {cell!r}" for index, cell in enumerate(row) if cell != 0) + "}\n"
            )
        else:
            text += ",".join(map(repr, row)) + " % a comment\n"
    path.write_text(text, "utf-8")


def c45(sample, path):
    declared = "".join(f"{name}: continuous.\n" for name in sample.features)
    path.with_suffix(".names").write_text(f"on, off. | classes\nid: discrete 9.\n{declared}")
    rows = sample.frame.itertuples(index=False)
    path.write_text("".join(f"{row[0]},{joined(row[1:-1])},{row[-1]}.\n" for row in rows), "utf-8")


def cells(arrays):
    column = np.empty((len(arrays), 1), object)
    for index, array in enumerate(arrays):
        column[index, 0] = array
    return column


def andrews_mat(sample, path):
    arrays = sample.arrays()
    savemat(path, {**arrays, "features": sparse.csc_array(arrays["features"])}, do_compression=True)


def offsets_npz(sample, path):
    offsets = np.cumsum([0, *map(len, sample.bags)])
    np.savez(path, instances=np.concatenate(sample.bags), offsets=offsets, y=sample.y, bag_ids=sample.ids)


def folder(sample, path):
    path.mkdir()
    for bag_id, bag in zip(sample.ids, sample.bags, strict=True):
        if path.name == "npy":
            np.save(path / f"{bag_id}.npy", np.asfortranarray(bag))
        else:
            with h5py.File(path / f"{bag_id}.h5", "w") as file:
                file["features"] = bag
    pd.DataFrame({"slide_id": sample.ids, "label": sample.y})[::-1].to_csv(path / "labels.csv", index=False)


WRITERS = {
    "plain.csv": lambda sample, path: sample.frame.to_csv(path),
    "german.csv": lambda sample, path: sample.frame.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "t.tsv": lambda sample, path: sample.frame.to_csv(path, sep="\t", index=False, quoting=1),
    "t.xlsx": lambda sample, path: sample.frame.to_excel(path, index=False),
    "t.parquet": lambda sample, path: sample.frame.to_parquet(path),
    "relational.arff": relational_arff,
    "flat.arff": flat_arff,
    "sparse.arff": lambda sample, path: flat_arff(sample, path, is_sparse=True),
    "t.data": c45,
    "andrews.mat": andrews_mat,
    "lamda.mat": lambda sample, path: savemat(
        path, {"bags": cells(sample.bags), "labels": cells(sample.y), "bag_ids": cells(sample.ids)}
    ),
    "long.npz": lambda sample, path: np.savez_compressed(path, **sample.arrays()),
    "offsets.npz": offsets_npz,
    "npy": folder,
    "h5": folder,
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", WRITERS)
def test_round_trip(tmp_path, name, seed):
    sample = Sample(seed)
    WRITERS[name](sample, tmp_path / name)
    data = read_bags(tmp_path / name)
    assert data.bag_ids.tolist() == sample.ids
    assert data.y.tolist() == sample.y
    assert [bag.tolist() for bag in data.bags] == [bag.tolist() for bag in sample.bags]
