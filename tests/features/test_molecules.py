"""From SMILES and SD files to bags of conformers."""

import gzip

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from rdkit import Chem
from rdkit.Chem import AllChem

from superbag import read_bags
from superbag.core.errors import InputError
from superbag.features.chemistry import molecules
from superbag.features.chemistry.descriptors import SIZES
from superbag.features.chemistry.records import parse_record, sdf_text

pytestmark = pytest.mark.filterwarnings("error")
SHAPE = slice(-SIZES["usrcat"] - SIZES["autocorrelation"], None)


def from_smiles(*smiles, **options):
    return read_bags(pd.DataFrame({"smiles": smiles}), labelled=False, **options)


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text)
        return read_bags(tmp_path / name, task="regression", **options)

    return read


def record(smiles, title, seed=None, **properties):
    molecule = Chem.MolFromSmiles(smiles)
    if seed is not None:
        molecule = Chem.AddHs(molecule)
        AllChem.EmbedMolecule(molecule, randomSeed=seed)
    molecule.SetProp("_Name", title)
    fields = "".join(f">  <{name}>\n{value}\n\n" for name, value in properties.items())
    return f"{Chem.MolToMolBlock(molecule)}{fields}$$$$\n"


def test_conformers_differ_in_shape_alone():
    data = from_smiles("CCCCCCO", "c1ccccc1", "C", "[Na+].[Cl-]")
    assert data.bags.sizes[0] > 1
    assert data.bags.sizes[1:].tolist() == [1, 1, 1]
    spread = np.ptp(data.bags[0], axis=0)
    assert not spread[: SHAPE.start].any()
    assert spread[SHAPE].any()
    assert len(data.conformers) == len(data.bags.instances)


def test_salts_spellings_order_and_workers_change_nothing(tmp_path, monkeypatch):
    plain = from_smiles("CCCCC(=O)O", "NCCc1ccccc1")
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path / "cold"))
    with parallel_config(n_jobs=1):
        salts = from_smiles("Cl.c1ccccc1CC[NH2:4].O", "[Na+].[O-]C(=O)CCCC")
    np.testing.assert_array_equal(salts.bags[[1, 0]].instances, plain.bags.instances)
    larger_salt, salt_itself = "C=CCN.Cc1ccc(cc1)S(=O)(=O)O", "O.[Na+].[O-]C(=O)c1ccccc1"
    assert from_smiles(larger_salt, salt_itself).molecules.tolist() == ["C=CCN", "O=C(O)c1ccccc1"]
    with pytest.warns(UserWarning, match="several organic parts"):
        assert from_smiles("CCCCCCN.c1ccncc1").molecules.tolist() == ["CCCCCCN"]


def test_a_second_read_embeds_nothing(monkeypatch):
    first = from_smiles("CCCCN")
    monkeypatch.setattr(molecules, "embedded", None)
    again = from_smiles("NCCCC")
    np.testing.assert_array_equal(again.bags.instances, first.bags.instances)
    assert again.conformers.tolist() == first.conformers.tolist()


@pytest.mark.parametrize(
    ("smiles", "reason"),
    [
        ("C1CC", "no valid SMILES"),
        ("CC O", "no valid SMILES"),
        ("CC\u00e9O", "no valid SMILES"),
        ("C(C)(C)(C)(C)C", "valence"),
        ("", "no SMILES"),
        ("CC*", "wildcard"),
        ("C" * 251, "251 heavy atoms"),
        ("CCCS", "No conformer could be embedded"),
    ],
    ids=lambda text: text[:16],
)
def test_a_bad_smiles_is_named_by_its_line_or_left_out(read, smiles, reason, monkeypatch):
    embed = molecules.embedded
    monkeypatch.setattr(molecules, "embedded", lambda text: ([], False) if "S" in text else embed(text))
    text = f"id,smiles,label,split\na,CCO,1,train\nb,{smiles},2,train\nc,CCN,3,test\n"
    with pytest.raises(InputError, match=f"Molecule 'b', at line 3: .*{reason}.*skip_bad="):
        read("molecules.csv", text)
    with pytest.warns(UserWarning, match="b: At line 3"):
        data = read("molecules.csv", text, skip_bad=True)
    assert (data.bag_ids.tolist(), data.y.tolist(), data.is_test.tolist()) == (
        ["a", "c"],
        [1, 3],
        [False, True],
    )


def test_impossible_stereocentres_are_let_go_with_a_warning():
    bridged = [
        "C[C@]12CC[C@@](N)(CC1)C2.O",
        "C[C@]12CC[C@](N)(CC1)C2",
        "C[C@]12C[C@@H](O)[C@](N)(CC1)C2",
        "C[C@]12C[C@@H](O)[C@@](N)(CC1)C2",
    ]
    with pytest.warns(UserWarning, match="stereocentres as written"):
        assert len(from_smiles(*bridged).bags) == 4


@pytest.mark.parametrize(
    "text",
    [
        "CCO ethanol 1.5\nCCN   amine  2\n",
        "CCO,ethanol,1.5\r\nCCN,amine,2\r\n",
        "SMILES Name label\nCCO ethanol 1.5\nCCN amine 2\n",
        "structure\tid\tlabel\nCCO\tethanol\t1.5\nCCN\tamine\t2\n",
    ],
)
def test_smi_files(read, text):
    data = read("molecules.smi", text)
    assert (data.bag_ids.tolist(), data.y.tolist()) == (["ethanol", "amine"], [1.5, 2])
    assert read("new.smi", "CCC\nCCCO\n", labelled=False, recipe=data.recipe).molecules.tolist() == [
        "CCC",
        "CCCO",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CCO 702\nCCN 6341\n", "not the usual SMILES, name and label"),
        ("CCO 1.5 702\nCCN 2.5 6341\n", "not the usual SMILES, name and label"),
        ("C(C a 1\nCCN b 2\n", "at line 1"),
    ],
)
def test_a_doubtful_smi_file_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read("molecules.smi", text)


def test_a_name_may_hold_spaces_where_no_label_follows(read):
    data = read("new.smi", "CCO ethyl alcohol\nCCN ethylamine\n", labelled=False)
    assert data.bag_ids.tolist() == ["ethyl alcohol", "ethylamine"]


def test_names_that_repeat_give_way_to_numbers_and_scaffolds_group(read):
    text = "name,smiles,label\nx,Cc1ccccc1,1\nx,Oc1ccccc1,2\ny,CC1CC1,3\nz,CCO,4\n"
    data = read("molecules.csv", text, group_column="scaffold")
    assert data.bag_ids.tolist() == ["1", "2", "3", "4"]
    assert data.groups.tolist() == ["c1ccccc1", "c1ccccc1", "C1CC1", "no ring"]
    assert read("test.csv", text, recipe=data.recipe).groups.tolist() == data.groups.tolist()
    own = read("molecules.csv", text.replace("name", "scaffold"), group_column="scaffold")
    assert own.groups.tolist() == list("xxyz")


def test_an_sd_file_keeps_its_own_conformers(read):
    records = [
        record("CCCCO.Cl", "a", 1, pKi=6),
        record("CCCN", "b", 1, pKi=7),
        record("CCCCO.Cl", "a", 2, pKi=6),
    ]
    data = read("molecules.sdf", "".join(records), label_columns="pKi")
    assert (data.bag_ids.tolist(), data.bags.sizes.tolist(), data.y.tolist()) == (["a", "b"], [2, 1], [6, 7])
    given = Chem.GetMolFrags(Chem.MolFromMolBlock(records[2]), asMols=True)[0]
    kept = Chem.MolFromSmiles(data.conformers[1])
    assert AllChem.CalcRMS(kept, given) < 1e-3
    np.testing.assert_allclose(data.bags[0][1, SHAPE][:60], AllChem.GetUSRCAT(given), atol=1e-2)
    with pytest.warns(UserWarning, match="embedded from SMILES, but the model's were given in a file"):
        from_smiles("CCO", recipe=data.recipe)


def test_flat_untitled_and_damaged_records(read):
    text = (
        record("CCCCCO", "", label=1) + "rubbish\n$$$$\n" + record("CCN", "", label=2).removesuffix("$$$$\n")
    )
    with pytest.raises(InputError, match="Record 2: It is damaged"):
        read("molecules.sdf", text)
    with pytest.warns(UserWarning, match="record 2"):
        data = read("molecules.sdf", text, skip_bad=True)
    assert data.bag_ids.tolist() == ["1", "3"]
    np.testing.assert_array_equal(data.bags.instances, from_smiles("CCCCCO", "CCN").bags.instances)
    with pytest.warns(UserWarning, match="one structure have different titles"):
        read("parted.sdf", record("CCCO", "a_1", 1, label=1) + record("CCCO", "a_2", 2, label=1))


def test_names_stay_text_in_an_sd_file():
    text = sdf_text([("$$$$\nx", from_smiles("CCCO").conformers[0], {"a>\nb": "1\n\n$$$$"})])
    assert text.splitlines().count("$$$$") == 1
    assert parse_record(text.removesuffix("$$$$\n")).properties == {"a_ b": "1 $$$$"}


METALS = [
    "N.N.O=C1O[Pt]OC(=O)C12CCC2",
    "O=[Cd]",
    "CC(=O)[O-].CC(=O)[O-].[Pb+2]",
    "[Fe+2].c1cc[cH-]c1.c1cc[cH-]c1",
]


def test_a_metal_stays_unless_it_is_a_counter_ion_or_the_recipe_is_older():
    with pytest.warns(UserWarning, match="Compounds of a metal are kept whole.*'row 4'\\."):
        data = from_smiles(*METALS, "CC(=O)[O-].CC(=O)[O-].[Ca+2]")
    assert data.molecules.tolist() == [*map(Chem.CanonSmiles, METALS), "CC(=O)O"]
    older = data.recipe | {"version": 2}
    with pytest.warns(UserWarning, match="strips molecules of their metals"):
        assert from_smiles(METALS[2], recipe=older).molecules.tolist() == ["CC(=O)O"]
    with pytest.raises(InputError, match="row 1: It cannot be standardised"):
        from_smiles(METALS[3], recipe=older)


ACTIVITIES = """Molecule ChEMBL ID;Smiles;Standard Relation;Standard Value;Standard Units;pChEMBL Value
M1;CCO;'=';120;nM;6.9
M2;CCN;'>';1000;nM;
M3;CCC;'=';3.5;{};5.5
M4;CCCO;;40;nM;7.4
"""


def test_a_bound_or_another_unit_in_the_next_column_is_no_measurement(read):
    options = {"label_columns": "Standard Value"}
    with pytest.raises(InputError, match=r"'M2'.*'Standard Relation'.*'Standard Units'.*'M3' differ"):
        read("t.csv", ACTIVITIES.format("uM"), **options)
    with pytest.warns(UserWarning, match="Left out"), pytest.raises(InputError, match="'Standard Units'"):
        read("t.csv", ACTIVITIES.format("uM"), skip_bad=True, **options)
    for text, label, y in [
        (ACTIVITIES.format("nM"), "Standard Value", [120, 3.5, 40]),
        (ACTIVITIES.format("uM"), "pChEMBL Value", [6.9, 5.5, 7.4]),
        ("smiles,ki\nCCO,1\nCCN,>1000\nCCC,2\n", "ki", [1, 2]),
        ("smiles,how,ki\nCCO,=,1\nCCN,<,1000\nCCC,=,2\n", "ki", [1, 2]),
    ]:
        with pytest.warns(UserWarning, match="Left out"):
            assert read("t.csv", text, label_columns=label, skip_bad=True).y.tolist() == y


def test_another_targets_bounds_do_not_count(read):
    text = "smiles,Ki qualifier,Ki (nM),IC50 qualifier,IC50 (nM)\nCCO,>,1,,3\nCCN,,2,=,4\n"
    assert read("t.csv", text, label_columns="IC50 (nM)").y.tolist() == [3, 4]


@pytest.mark.parametrize("name", ["mol_id", "Compound Name", "mol_chembl_id", "CID"])
def test_usual_names_of_molecules(read, name):
    text = f"{name},smiles,label\nT1,CCO,5\nT2,CCN,6\n"
    assert (
        read("t.csv", text).bag_ids.tolist()
        == read("t.csv", text, bag_column=name).bag_ids.tolist()
        == ["T1", "T2"]
    )
    with pytest.raises(InputError, match=r"smiles_column='smiles'.*ignore_columns="):
        read("t.csv", f"{name},smiles,mass,label\nT1,CCO,46,5\n", bag_column=name)


@pytest.mark.parametrize(("rule", "value"), [("mean", 4), ("median", 2)])
@pytest.mark.parametrize("header", ["mol_id", "note"])
def test_replicates(read, header, rule, value):
    text = f"{header},smiles,label\na,CCO,1\na,OCC,2\na,CCO,9\nb,CCN,6\n"
    data = read("t.csv", text, on_label_conflict=rule)
    assert (data.y.tolist(), data.bags.sizes.tolist()) == (
        [value, 6],
        from_smiles("CCO", "CCN").bags.sizes.tolist(),
    )
    assert "'mean' or 'median'" in read("t.csv", text).notes[0]
    with pytest.raises(InputError, match=r"disagree.*mean, median"):
        read("t.csv", text, bag_column=header)


def test_rows_that_are_not_joined_each_give_their_conformers(read):
    assert read("t.csv", "bag,smiles,label\na,O,1\na,O,1\n").bags.sizes.tolist() == [2]


def test_pubchems_notes_below_the_header(read):
    text = "PUBCHEM_RESULT_TAG,PUBCHEM_SID,PUBCHEM_EXT_DATASOURCE_SMILES,Potency\n"
    text += "RESULT_TYPE,,,FLOAT\nRESULT_DESCR,,,Half-maximal\nRESULT_UNIT,,,MICROMOLAR\n"
    text += "1,70,CCO,0.5\n2,71,CCN,2\n"
    data = read("t.csv", text, label_columns="Potency")
    assert (data.bag_ids.tolist(), data.y.tolist()) == (["70", "71"], [0.5, 2])


def test_extended_smiles_and_names_with_commas(read):
    data = read("t.smi", "C[C@H](N)CO |&1:1| 1,2-a 1\nCCO 1,3-b 0\n")
    assert (data.bag_ids.tolist(), data.y.tolist()) == (["1,2-a", "1,3-b"], [1, 0])
    new = read("n.smi", "OCCO 1,2-diol\nNCCN 1,2-diamine\n", labelled=False, recipe=data.recipe)
    assert new.bag_ids.tolist() == ["1,2-diol", "1,2-diamine"]


def test_a_compressed_sd_file(tmp_path):
    (tmp_path / "t.sdf.gz").write_bytes(gzip.compress(sdf_text([("a", "CCO", {"label": 1})]).encode()))
    assert read_bags(tmp_path / "t.sdf.gz").molecules.tolist() == ["CCO"]
