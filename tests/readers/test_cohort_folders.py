"""A file per bag, in the folders that pathology tools write."""

import os

import h5py
import numpy as np
import pandas as pd
import pytest

from superbag import read_bags
from superbag.core.errors import InputError
from superbag.pipelines.provenance import own_set_settings

pytestmark = pytest.mark.filterwarnings("error")
BAGS = {f"s{n}": np.random.default_rng(n).normal(size=(2 + n, 3)).astype(np.float32) for n in range(4)}
COORDS = {name: 256 * np.arange(2 * len(bag)).reshape(-1, 2) for name, bag in BAGS.items()}
LABELS = "slide_id,label\n" + "".join(f"{name},{number % 2}\n" for number, name in enumerate(BAGS))


def save(path, content):
    """An array or a dict of them, in the format of the path's extension."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".npz":
        np.savez(path, **content) if isinstance(content, dict) else np.savez(path, content)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(content)
    else:
        torch = pytest.importorskip("torch")
        is_dict = isinstance(content, dict)
        torch.save(
            {k: torch.tensor(v) for k, v in content.items()} if is_dict else torch.tensor(content), path
        )


def assert_whole(data, *, has_coordinates):
    assert (data.bag_ids.tolist(), data.y.tolist()) == (list(BAGS), [0, 1, 0, 1])
    np.testing.assert_allclose(data.bags.instances, np.concatenate(list(BAGS.values())), rtol=1e-6)
    np.testing.assert_equal(
        data.coordinates, np.concatenate(list(COORDS.values())) if has_coordinates else None
    )


def padded(array):
    return np.pad(array, [(0, 2), (0, 0)])


CONTENTS = {
    "named": lambda bag, coords: {"features": bag, "coords": coords},
    "another name": lambda bag, coords: {"uni": bag, "coordinates": coords},
    "leading axis": lambda bag, coords: {"features": bag[None], "coords": coords[None]},
    "padded": lambda bag, coords: {
        "feats": padded(bag),
        "coords": padded(coords),
        "mask": padded(bag).any(axis=1),
    },
}


@pytest.mark.parametrize("content", CONTENTS)
@pytest.mark.parametrize("suffix", [".h5", ".npz", ".pt"])
def test_named_arrays(tmp_path, write, suffix, content):
    for name, bag in BAGS.items():
        save(tmp_path / f"{name}{suffix}", CONTENTS[content](bag, COORDS[name]))
    write("labels.csv", LABELS)
    assert_whole(read_bags(tmp_path), has_coordinates=True)
    assert read_bags(tmp_path / f"s1{suffix}", labelled=False).bag_ids.tolist() == ["s1"]


def test_lone_arrays_of_any_kind_at_any_depth(tmp_path, write):
    for path, bag in zip(["s0.npy", "t/s1.npz", "u/v/s2.pt", "w/s3.npy"], BAGS.values(), strict=True):
        save(tmp_path / path, bag)
    write("labels.csv", LABELS)
    assert_whole(read_bags(tmp_path), has_coordinates=False)


@pytest.mark.parametrize(
    ("as_text", "has_coordinates"),
    [
        (lambda frame, _: frame.to_csv(index=False), False),
        (lambda frame, _: frame.to_csv(), False),
        (lambda frame, _: frame.to_csv(index=False, header=False), False),
        (lambda frame, _: frame.to_csv(index=False, header=False, sep=" ", float_format="%.18e"), False),
        (
            lambda frame, _: frame.set_axis(list("xyz"), axis=1).to_csv(index=False, sep=";", decimal=","),
            False,
        ),
        (lambda frame, coords: frame.assign(x=coords[:, 0], y=coords[:, 1]).to_csv(index=False), True),
        (lambda frame, _: frame.assign(tile_id="t", label=1).to_csv(index=False), False),
    ],
)
def test_a_table_per_bag(tmp_path, write, as_text, has_coordinates):
    for name, bag in BAGS.items():
        write(f"{name}.csv", as_text(pd.DataFrame(bag), COORDS[name]))
    data = read_bags(tmp_path, label_file=write("clinical.csv", LABELS))
    assert_whole(data, has_coordinates=has_coordinates)
    one = read_bags(tmp_path / "s1.csv", labelled=False, recipe=data.recipe)
    np.testing.assert_array_equal(one.bags.instances, data.bags[1])


def test_tables_are_matched_by_their_columns_names(tmp_path, write):
    write("on/a.csv", "p,q\n1,2\n")
    write("off/b.csv", "q,p\n4,3\n")
    assert read_bags(tmp_path).bags.instances.tolist() == [[4, 3], [2, 1]]
    write("on/c.csv", "bag,p,q\nx,1,2\ny,1,2\n")
    with pytest.raises(InputError, match=r"c\.csv: It holds the bags 'x', 'y'"):
        read_bags(tmp_path)


@pytest.mark.parametrize(("row", "message"), [("oops,2.5,3.5", "oops"), ("0,1,2", "start with a header")])
def test_a_first_instance_is_not_lost_as_a_header(tmp_path, write, row, message):
    write("a/1.csv", "1.5,2.5,0.5\n4,5,6\n")
    write("b/2.csv", f"{row}\n4,5,7\n")
    with pytest.raises(InputError, match=message):
        read_bags(tmp_path)


def test_a_torch_file_runs_no_code(tmp_path):
    torch = pytest.importorskip("torch")

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"features": torch.ones(2, 2), "more": MakesAFolder()}, tmp_path / "a.pt")
    with pytest.raises(InputError, match=r"a\.pt: .*more than tensors"):
        read_bags(tmp_path, labelled=False)
    assert not (tmp_path / "ran").exists()


def test_tensors_as_training_leaves_them(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.full((2, 3), 1.5, dtype=torch.bfloat16), tmp_path / "a.pt")
    torch.save(
        torch.full((3, 1), 1.5, requires_grad=True).T,
        tmp_path / "b.pth",
        _use_new_zipfile_serialization=False,
    )
    assert read_bags(tmp_path, labelled=False).bags.instances.tolist() == [[1.5] * 3] * 3


LAYOUTS = {
    "CLAM": ["h5_files/{}.h5", "pt_files/{}.pt", "patches/{}.h5", "masks/{}.jpg", "stitches/{}.jpg"],
    "CLAM without h5": ["pt_files/{}.pt", "patches/{}.h5", "process_list_autogen.csv"],
    "TRIDENT": [
        *(
            f"{folder}/{{}}.jpg"
            for folder in ("thumbnails", "contours", "20x_256px_0px_overlap/visualization")
        ),
        *(
            "contours_geojson/{}.geojson",
            "_logs_segmentation.txt",
            "20x_256px_0px_overlap/_config_coords.json",
        ),
        *(f"20x_256px_0px_overlap/{file}" for file in ("features_uni_v1/{}.h5", "patches/{}_patches.h5")),
        "20x_256px_0px_overlap/slide_features_titan/{}.h5",
    ],
    "torchmil": ["features/features_UNI/{}.npy", "coords/{}.npy", "labels/{}.npy", "patch_labels/{}.npy"],
}


def write_layout(folder, patterns):
    for number, (name, bag) in enumerate(BAGS.items()):
        contents = {
            "patches": {"coords": COORDS[name]},
            "slide_features_titan": {"features": bag[0]},
            "coords": COORDS[name],
            "labels": [number % 2],
            "patch_labels": np.zeros(len(bag)),
        }
        for path in (folder / pattern.format(name) for pattern in patterns):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            if path.suffix in (".h5", ".pt", ".npy"):
                features = {"features": bag, "coords": COORDS[name]} if path.suffix == ".h5" else bag
                save(path, contents.get(path.parent.name, features))
    return folder


@pytest.mark.parametrize("tool", LAYOUTS)
def test_a_tools_output_is_read_as_it_is(tmp_path, write, tool):
    labels = None if tool == "torchmil" else write("l.csv", LABELS)
    assert_whole(
        read_bags(write_layout(tmp_path / "job", LAYOUTS[tool]), label_file=labels), has_coordinates=True
    )


@pytest.mark.parametrize("other", ["20x_256px/features_conch", "10x_256px/features_uni"])
def test_two_sets_of_features_need_a_choice(tmp_path, other):
    with pytest.raises(InputError, match=f"Give one of the folders.*{other}"):
        read_bags(write_layout(tmp_path, ["20x_256px/features_uni/{}.h5", f"{other}/{{}}.h5"]))


def test_coordinates_are_not_taken_for_a_class(tmp_path, write):
    for name, bag in BAGS.items():
        save(tmp_path / f"resnet/{name}.npy", bag)
        save(tmp_path / f"coords/{name}.npy", COORDS[name])
    with pytest.raises(InputError, match="gives no labels"):
        read_bags(tmp_path, skip_bad=True)
    assert_whole(read_bags(tmp_path, label_file=write("l.csv", LABELS)), has_coordinates=True)


def test_files_that_are_no_bags_are_counted(tmp_path, write):
    write_layout(tmp_path, ["{}.npy", "{}.pkl", "notes.yaml"])
    write("labels.csv", LABELS)
    with pytest.warns(UserWarning, match=r"Left out 4 file\(s\) of another kind.*s0\.pkl"):
        read_bags(tmp_path)


def test_folders_within_classes_are_groups(tmp_path):
    for path in ["on/p1/a.npy", "on/p1/b.npy", "on/p2/c.npy", "off/p3/d.npy"]:
        save(tmp_path / path, np.ones((2, 2)))
    data = read_bags(tmp_path)
    assert (data.y.tolist(), data.groups.tolist()) == (["off", "on", "on", "on"], ["p3", "p1", "p1", "p2"])


@pytest.mark.parametrize(
    "files", [["data.csv", "bagids.csv", "labels.csv"], ["X.npy", "bag_ids.npy", "y.npy"]]
)
def test_one_set_in_three_files_is_named(tmp_path, write, files):
    for name in files:
        write(name, "1\n")
    with pytest.raises(InputError, match=rf"{files[0]}.*parts of one data set.*Join them"):
        read_bags(tmp_path)


def test_skipping_lists_each_bad_slide_with_its_reason(tmp_path, write):
    write_layout(tmp_path, ["{}.h5"])
    bad = {"a_wide": np.ones((2, 4)), "empty": np.ones((0, 3)), "nan": np.full((2, 3), np.nan)}
    for name, bag in {**bad, "blank": BAGS["s0"], "unlisted": BAGS["s0"]}.items():
        save(tmp_path / f"{name}.h5", {"features": bag})
    write("cut.h5", (tmp_path / "s0.h5").read_bytes()[:300])
    write("labels.csv", LABELS + "a_wide,1\nempty,1\nnan,0\ncut,0\nblank,\n")
    with pytest.raises(InputError, match="skip_bad="):
        read_bags(tmp_path)
    with pytest.warns(UserWarning, match=r"Left out 6 item"):
        data = read_bags(tmp_path, skip_bad=True)
    assert_whole(data, has_coordinates=True)
    causes = {"a_wide.h5": "4 features", "empty.h5": "(0, 3)", "nan": "missing", "cut.h5": "damaged"}
    for item, cause in (causes | {"blank": "no label", "unlisted": "no row"}).items():
        assert cause in data.left_out[item]


def test_skipping_everything_is_an_error(tmp_path, write):
    write("a.npy", "junk")
    with pytest.raises(InputError, match=r"leaves no bag at all.*a\.npy"):
        read_bags(tmp_path, labelled=False, skip_bad=True)


COMPANIONS = {
    "STAMP": ["{}.h5", "{}.jpg", "{}_mask.png", "gone.jpg"],
    "folders": ["{}.npy", "coords/{}.npy", "thumbnails/{}.svs.png", "masks/{}.npy"],
}


@pytest.mark.parametrize("layout", COMPANIONS)
def test_thumbnails_and_masks_are_no_bags(tmp_path, write, layout):
    data = read_bags(write_layout(tmp_path / "job", COMPANIONS[layout]), label_file=write("l.csv", LABELS))
    assert_whole(data, has_coordinates=True)
    assert any("are thumbnails, not bags" in note for note in data.notes)


@pytest.mark.parametrize("pattern", ["{}.index.npz", "{}_coords.npy"])
def test_coordinates_beside_each_bag(tmp_path, write, pattern):
    write_layout(tmp_path, ["{}.npy"])
    for name, coords in (COORDS | {"gone": COORDS["s0"]}).items():
        save(tmp_path / pattern.format(name), coords)
    write("labels.csv", LABELS)
    assert_whole(read_bags(tmp_path, skip_bad=True), has_coordinates=True)


@pytest.mark.parametrize(
    "patterns",
    [["patches/{}.h5", "masks/{}.jpg", "stitches/{}.jpg"], ["thumbnails/{}.jpg", "contours/{}.jpg"]],
)
def test_a_cohort_without_features_is_refused(tmp_path, write, patterns):
    with pytest.raises(InputError, match="but no features yet"):
        read_bags(write_layout(tmp_path / "job", patterns), label_file=write("l.csv", LABELS))


def test_one_encoder_keeps_the_labels_split_and_coordinates_above_it(tmp_path, write):
    write_layout(tmp_path / "patches_512", [*LAYOUTS["torchmil"], "features/features_other/{}.npy"])
    write("splits.csv", "bag_name,split\ns0,train\ns1,train\ns2,test\ns3,test\n")
    chosen = tmp_path / "patches_512/features/features_UNI"
    for data in (read_bags(chosen), read_bags(chosen, label_file=tmp_path / "patches_512/labels")):
        assert_whole(data, has_coordinates=True)
        assert data.is_test.tolist() == [False, False, True, True]
    assert read_bags(chosen, split_column=False).is_test is None
    made_from = own_set_settings(chosen, {})
    write("splits.csv", "bag_name,split\nanother,train\ncohort,test\n")
    assert read_bags(chosen).is_test is None
    assert own_set_settings(chosen, {}) != made_from  # so a pipeline reads it again


def save_encoded(path, **attributes):
    save(path, {"features": BAGS["s0"]})
    with h5py.File(path, "a") as file:
        file["features"].attrs.update(attributes)


@pytest.mark.parametrize("other", ["20x_256px/features_conch", "5x_256px/features_uni"])
def test_encoders_are_not_pooled_even_if_their_slides_differ(tmp_path, other):
    save_encoded(tmp_path / "20x_256px/features_uni/a.h5")
    save_encoded(tmp_path / other / "b.h5")
    with pytest.raises(InputError, match=r"never pooled\. Give one of the folders"):
        read_bags(tmp_path, labelled=False, skip_bad=True)
    recipe = read_bags(tmp_path / "20x_256px/features_uni", labelled=False).recipe
    with pytest.warns(UserWarning, match=r"encoder 'conch'.* had 'uni'|magnification '5'.* had '20'"):
        read_bags(tmp_path / other / "b.h5", labelled=False, recipe=recipe)


@pytest.mark.parametrize("name", ["encoder", "extractor", "target_magnification"])
def test_nor_in_one_folder(tmp_path, name):
    save_encoded(tmp_path / "a.h5", **{name: 20})
    recipe = read_bags(tmp_path, labelled=False).recipe
    save_encoded(tmp_path / "b.h5", **{name: 5})
    with pytest.raises(InputError, match=r"'20', but b\.h5 has '5'.*never pooled"):
        read_bags(tmp_path, labelled=False, skip_bad=True)
    with pytest.warns(UserWarning, match="'5', but the model's had '20'"):
        read_bags(tmp_path / "b.h5", labelled=False, recipe=recipe)


def test_nor_in_two_class_folders_whose_files_have_the_same_names(tmp_path):
    save_encoded(tmp_path / "on/1.h5", encoder="uni")
    save_encoded(tmp_path / "off/1.h5", encoder="conch")
    with pytest.raises(InputError, match="never pooled"):
        read_bags(tmp_path)


def test_half_of_a_folder_is_not_skipped_for_its_width(tmp_path):
    for number in range(6):
        save(tmp_path / f"{number}.npy", np.ones((2, 3 + number % 2)))
    with pytest.raises(InputError, match="3 files have 3 features, but 3 have 4"):
        read_bags(tmp_path, labelled=False, skip_bad=True)


@pytest.mark.parametrize("folder", ["", "h5_files"])
def test_a_slide_that_clam_left_unfinished_is_a_bad_item(tmp_path, folder):
    write_layout(tmp_path, ["h5_files/{}.h5", "pt_files/{}.pt"])
    (tmp_path / "pt_files/s3.pt").unlink()
    with pytest.raises(InputError, match=r"s3\.h5: It is in h5_files but not in pt_files.*skip_bad="):
        read_bags(tmp_path / folder, labelled=False)
    with pytest.warns(UserWarning, match="Left out 1"):
        assert len(read_bags(tmp_path / folder, labelled=False, skip_bad=True).bags) == 3


def test_a_torch_file_may_hold_numpys_numbers_but_not_its_objects(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(BAGS["s0"], tmp_path / "a.pt")
    torch.save({"features": BAGS["s1"], "coords": COORDS["s1"]}, tmp_path / "b.pt")
    np.testing.assert_array_equal(
        read_bags(tmp_path, labelled=False).bags.instances, np.vstack([BAGS["s0"], BAGS["s1"]])
    )
    torch.save(BAGS["s0"].astype(object), tmp_path / "a.pt")
    with pytest.raises(InputError, match="more than tensors"):
        read_bags(tmp_path, labelled=False)


@pytest.mark.parametrize(
    "options", [{"sep": "\t"}, {"sep": "\t", "quoting": 1}, {"sep": " ", "header": False}]
)
def test_text_files_of_numbers_are_tables(tmp_path, write, options):
    for name, bag in BAGS.items():
        write(
            f"cells/{name}.txt",
            "Cells\n\n"
            + pd.DataFrame(bag, columns=["Area", "Cell: mean", "b"]).to_csv(index=False, **options),
        )
        write(f"notes/{name}.txt", "1\tOil prices rose by 5 percent.\n2\tWheat fell again in the north.\n")
    labels = write("l.csv", LABELS)
    assert_whole(read_bags(tmp_path / "cells", label_file=labels), has_coordinates=False)
    assert "wheat" in read_bags(tmp_path / "notes", label_file=labels).bags.feature_names
