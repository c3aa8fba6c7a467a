"""Columns that vary by rounding alone, and real features that are as small."""

import numpy as np
import pytest
from estimators.contract import short_searches
from toy import labelled_bags

from superbag import make_method, read_bags
from superbag.core.residue import residue_columns
from superbag.core.validation import check_bags

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("few_trees")]
BAGS, Y = labelled_bags("binary")
NEW = labelled_bags("binary", seed=1)[0]


def difference(shape, rng, dtype=float):
    first, second = rng.random((2, *shape)).astype(dtype)
    return (first + second) - first - second


RESIDUES = {
    "float64": difference,
    "float32": lambda shape, rng: difference(shape, rng, np.float32),
    "six digits": lambda shape, rng: np.vectorize(lambda value: float(f"{value:.6g}"))(
        difference(shape, rng)
    ),
    "of any bits": lambda shape, rng: 1e-16 * rng.normal(size=shape),
    "beside a constant": lambda shape, rng: 1 + difference(shape, rng, np.float32).astype(float),
}


def widened(bags, make, seed=0):
    rng = np.random.default_rng(seed)
    return [np.hstack([bag, make((len(bag), 5), rng)]) for bag in bags]


@pytest.mark.parametrize("kind", RESIDUES)
def test_each_kind_is_found(kind):
    found = residue_columns(check_bags(widened(BAGS, RESIDUES[kind])), (Y == "ant")[:, None])
    assert found.tolist() == [4, 5, 6, 7, 8]


@pytest.mark.parametrize("name", ["auto", "kernel-c2b", "c2b", "pooled-trees"])
def test_it_counts_as_constant_though_new_bags_have_more_of_it(name):
    def zeros(shape, rng):
        return np.zeros(shape)

    model = make_method(name, **short_searches(name))
    expected = model.fit(widened(BAGS, zeros), Y).decision_function(widened(NEW, zeros))
    for kind in ("float64", "of any bits"):
        model.fit(widened(BAGS, RESIDUES[kind]), Y)
        found = model.decision_function(widened(NEW, RESIDUES["float32"]))
        np.testing.assert_allclose(found, expected, atol=0.02, err_msg=kind)


@pytest.mark.parametrize(
    "units", [[1e-9, 1e-9, 1, 1], [1e-16, 1e-16, 1, 1], [1e-20, 1e-20, 1e6, 1], [1e-20] * 4]
)
@pytest.mark.parametrize("name", ["kernel-c2b", "c2b"])
def test_features_in_tiny_units_keep_working(name, units):
    model = make_method(name).fit([bag * units for bag in BAGS], Y)
    assert model.score([bag * units for bag in NEW], Y) > 0.95


def test_flags_beside_huge_numbers_are_no_residue():
    rows = np.random.default_rng(0).integers(2, size=(90, 2)) * [1.0, 1.7e18]
    assert not len(residue_columns(check_bags(rows.reshape(30, 3, 2)), np.arange(30)[:, None] % 2))


def test_flat_pictures_have_no_texture_on_any_processor(request, tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERBAG_CACHE", str(tmp_path))
    bags = read_bags(request.config.rootpath / "tests/formats/sources/pictures", regions="tiles").bags
    assert not bags.instances[:, [name.startswith("texture") for name in bags.feature_names]].any()


def test_a_value_too_large_to_scale_does_not_stop_the_other_bags():
    bags, new = ([np.float32(bag / 1000) for bag in some] for some in (BAGS, NEW))
    model = make_method("pooled-svm").fit(bags, Y)
    assert model.predict([*new, np.full_like(new[0], 9.97e36)])[:-1].tolist() == model.predict(new).tolist()
