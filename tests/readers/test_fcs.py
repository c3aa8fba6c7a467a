"""Folders of FCS files."""

import json
import sys

import numpy as np
import pytest
from fcs_files import write_fcs

from superbag import InputError, read_bags
from superbag.readers.formats.channels import name_channels

pytest.importorskip("flowio")

MARKERS, METALS = ["CD3", "CD4", "CD8"], ["Nd142Di", "Sm147Di", "Er170Di"]
RAW = np.random.default_rng(0).gamma(2, 200, (4, 30, 3))
SPILL = np.array([[1, 0.25], [0.125, 1]])
SPILL_TEXT = "2,FL2-A,FL1-A,1,0.125,0.25,1"  # in another order than the channels


def cohort(folder, samples=RAW, markers=MARKERS, detectors=None, **keywords):
    for number, events in enumerate(samples):
        write_fcs(folder / f"s{number}.fcs", events, markers, detectors, **keywords)
    (folder / "study.csv").write_text("file,label\n" + "".join(f"s{n}.fcs,{n % 2}\n" for n in range(4)))
    return folder


def assert_values(data, expected):
    np.testing.assert_allclose(data.bags.instances, np.concatenate(expected), rtol=1e-4, atol=1e-5)


def read_new(path, trained, **options):
    return read_bags(path, labelled=False, recipe=json.loads(json.dumps(trained.recipe)), **options)


@pytest.mark.parametrize(
    ("detectors", "keywords", "cofactor"),
    [
        (None, {}, 150),
        (["BV421-A", "Y585-A", "PE594-A"], {}, 150),
        (METALS, {}, 5),
        (None, {"cyt": "DVSSCIENCES-CYTOF-6.7"}, 5),
        (["FL1 Log", "FL2 Log", "FL3 Log"], {}, 5),
    ],
)
def test_the_instrument_gives_the_cofactor(tmp_path, detectors, keywords, cofactor):
    data = read_bags(cohort(tmp_path, detectors=detectors, **keywords))
    assert (data.bags.feature_names, data.y.tolist()) == (tuple(MARKERS), [0, 1, 0, 1])
    assert_values(data, np.arcsinh(RAW / cofactor))
    assert any(f"asinh(x / {cofactor})" in note for note in data.notes)


@pytest.mark.parametrize("cofactor", [0, 30])
def test_prediction_reuses_the_cofactor_and_finds_markers_by_name(tmp_path, cofactor):
    trained = read_bags(cohort(tmp_path / "old"), cofactor=cofactor)
    assert_values(trained, np.arcsinh(RAW / cofactor) if cofactor else RAW)
    new = write_fcs(tmp_path / "new.fcs", RAW[0][:, [2, 0, 0, 1]], ["CD8", "CD19", "cd3", "CD4"])
    assert_values(read_new(new, trained), [trained.bags[0]])
    with pytest.raises(InputError, match=f"trained with the cofactor {cofactor}"):
        read_new(new, trained, cofactor=5)
    with pytest.raises(InputError, match=r"lacks feature columns.*'CD8'"):
        read_new(write_fcs(new, RAW[0][:, :2], MARKERS[:2]), trained)


def test_channels_may_come_in_another_order(tmp_path):
    write_fcs(cohort(tmp_path) / "s2.fcs", RAW[2][:, ::-1], MARKERS[::-1])
    assert_values(read_bags(tmp_path), np.arcsinh(RAW / 150))


@pytest.mark.parametrize("odd", ["s0", "s3"])
def test_another_panel_is_named_wherever_it_comes(tmp_path, odd):
    write_fcs(cohort(tmp_path) / f"{odd}.fcs", RAW[0], ["CD3", "CD4", "CD19"])
    with pytest.raises(InputError, match=rf"{odd}.fcs: Its panel differs.*lacks 'CD8' and adds 'CD19'"):
        read_bags(tmp_path)
    assert read_bags(tmp_path, ignore_columns=["CD8", "CD19"]).bags.feature_names == ("CD3", "CD4")
    with pytest.warns(UserWarning, match="Left out 1 item"):
        assert list(read_bags(tmp_path, skip_bad=True).left_out) == [f"{odd}.fcs"]


def test_transformed_values_are_neither_transformed_nor_compensated_again(tmp_path):
    samples = np.dstack([np.arcsinh(RAW / 5), RAW[..., :1]])  # scatter stays linear
    assert_values(read_bags(cohort(tmp_path, samples, [*MARKERS, "FSC-A"], spillover=SPILL_TEXT)), samples)
    with pytest.warns(UserWarning, match="transforms them twice"):
        read_bags(tmp_path, cofactor=5)


def test_raw_and_transformed_values_are_never_pooled(tmp_path, write):
    trained = read_bags(cohort(tmp_path / "raw"))
    odd = write_fcs(tmp_path / "raw" / "s0.fcs", np.arcsinh(RAW[0] / 150), MARKERS)
    with pytest.raises(InputError, match=r"s0\.fcs: Its values look transformed"):
        read_bags(tmp_path / "raw")
    with pytest.raises(InputError, match="look transformed"):
        read_new(odd, trained)
    assert_values(read_new(odd, trained, cofactor=0), [trained.bags[0]])
    with pytest.raises(InputError, match="these values look raw"):
        read_new(write("new.csv", "CD3,CD4,CD8\n500,600,700\n"), trained)
    with pytest.raises(InputError, match="Most markers look transformed already, but 'CD8'"):
        read_bags(cohort(tmp_path / "partly", np.dstack([np.arcsinh(RAW[..., :2]), RAW[..., 2:]])))


def test_a_model_of_tables_does_not_guess_the_cofactor(tmp_path, write):
    trained = read_bags(write("cells.csv", "bag,label,CD4\na,0,1.5\nb,1,2.5\n"))
    new = write_fcs(tmp_path / "new.fcs", RAW[0], MARKERS)
    with pytest.raises(InputError, match="not trained on FCS files"):
        read_new(new, trained)
    assert_values(read_new(new, trained, cofactor=5), [np.arcsinh(RAW[0][:, 1:2] / 5)])


def test_spillover_is_undone_once(tmp_path):
    spilled = np.dstack([RAW[..., :2] @ SPILL, RAW[..., 2:]])
    folder = cohort(tmp_path / "stored", spilled, spillover=SPILL_TEXT)
    assert_values(read_bags(folder), np.arcsinh(RAW / 150))
    trained = read_bags(folder, compensated=True)
    assert_values(read_new(folder, trained), np.arcsinh(spilled / 150))
    exported = cohort(tmp_path / "flowjo", detectors=["Comp-FL1-A", "Comp-FL2-A", "FL3-A"], spill=SPILL_TEXT)
    assert_values(read_bags(exported), np.arcsinh(RAW / 150))
    with pytest.raises(InputError, match=r"names channels that it lacks: 'FL9-A'.*compensated="):
        read_bags(cohort(tmp_path / "cut", spillover=SPILL_TEXT.replace("FL2", "FL9")))


def test_instrument_channels_come_back_as_features_or_annotations(tmp_path):
    samples = np.dstack([RAW, RAW, np.broadcast_to(np.arange(30)[:, None] % 2, (4, 30, 1))])
    folder = cohort(tmp_path, samples, [*MARKERS, "Time", "DNA1", "tSNE1", "cluster"])
    data = read_bags(folder, keep_columns=["Time", "DNA1"])
    assert data.bags.feature_names == (*MARKERS, "Time", "DNA1")
    assert_values(data, np.dstack([np.arcsinh(RAW / 150), RAW[..., :1], np.arcsinh(RAW[..., 1:2] / 150)]))
    reasons = {step["names"][0]: step["reason"] for step in data.recipe["plan"]}
    assert "embedding" in reasons["tSNE1"]
    new = read_new(folder / "s1.fcs", data, annotation_column="cluster")
    assert_values(new, [data.bags[1]])
    assert new.annotations.tolist() == ["0", "1"] * 15


def test_which_channels_are_markers():
    markers = {
        **{"FSC-A": "", "SSC-H": "", "FITC-A": "CD3", "DAPI-A": "CD4", "GFP-A": " ", "Comp-PE-A": "CD8"},
        **{"FL1": "DNAM-1", "FL2": "BCL2", "FL3": "Clusterin", "PC5": "", "FL4": "TIM-3", "FL5": "Cd103"},
        **{"Pd106Di": "106Pd_CD57", "Nd142Di": "142Nd"},
    }
    others = {
        **{"Time": "", "Event_length": "", "Center": "", "FSC-H": "", "FITC-W": "CD3", "PE-A": "CD8"},
        **{"Ir191Di": "191Ir_DNA1", "Ir193Di": "", "Pd102Di": "102Pd", "Ce140Di": "EQ Beads"},
        **{"Xe131Di": "131Xe", "BV510-A": "Live/Dead Aqua", "7-AAD-A": "", "UMAP_1": "", "FlowSOM": ""},
    }
    both = markers | others
    channels = name_channels(list(both), list(both.values()))
    assert [channel.detector for channel in channels if channel.reason_to_leave_out] == list(others)
    assert [channel.name for channel in channels[:6]] == ["FSC-A", "SSC-H", "CD3", "CD4", "GFP-A", "CD8"]
    twice = name_channels(["Y89Di", "In115Di"], ["CD45", "CD45"])
    assert [channel.name for channel in twice] == ["CD45 (Y89Di)", "CD45 (In115Di)"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: content[:-40], "damaged"),
        (lambda content: content.replace(b"$TOT/30/", b"$TOT/31/"), "declares 31 events"),
        (lambda content: content.replace(b"$TOT/30/", b"$TOT/00/"), "no events"),
        (lambda content: content.replace(b"1,2,3,4", b"3,4,1,2"), "byte order"),
        (lambda content: content.replace(b"$NEXTDATA/0/", b"$NEXTDATA/9/"), "several data sets"),
    ],
)
def test_a_damaged_file_is_named_or_skipped(tmp_path, damage, message):
    path = cohort(tmp_path) / "s0.fcs"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"s0\.fcs: .*{message}"):
        read_bags(tmp_path)
    with pytest.warns(UserWarning, match="Left out 1 item"):
        assert_values(read_bags(tmp_path, skip_bad=True), np.arcsinh(RAW[1:] / 150))


@pytest.mark.parametrize(("other", "is_test"), [("train", [True, False, False, False]), ("tcga", None)])
def test_a_dataset_column_is_a_split_only_in_plain_words(tmp_path, other, is_test):
    rows = [f"s{n},{n % 2},{other if n else 'test'}\n" for n in range(4)]
    (cohort(tmp_path) / "study.csv").write_text("name,label,dataset\n" + "".join(rows))
    np.testing.assert_equal(read_bags(tmp_path).is_test, is_test)


def test_tables_that_were_made_from_the_files_stay_the_bags(tmp_path, write):
    labels = cohort(tmp_path) / "study.csv"
    for number in range(4):
        write(f"s{number}.csv", "gated\n0.5\n1.5\n")
    with pytest.warns(UserWarning, match="Left out 4 file"):
        assert read_bags(tmp_path, label_file=labels).bags.feature_names == ("gated",)


def test_mistakes_name_the_option_or_the_extra(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="cofactor= must be"):
        read_bags(cohort(tmp_path), cofactor=-5)
    with pytest.raises(InputError, match="cofactor= does not apply"):
        read_bags(tmp_path / "study.csv", cofactor=0)
    with pytest.raises(InputError, match="keep_columns= names 'DNA'"):
        read_bags(tmp_path, keep_columns="DNA")
    monkeypatch.setitem(sys.modules, "flowio", None)
    with pytest.raises(InputError, match=r"superbag\[cells\]'\.$"):
        read_bags(tmp_path, skip_bad=True)
