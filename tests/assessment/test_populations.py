"""``find_populations``, from bags to tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from superbag import InputError, find_populations, make_method
from superbag.assessment.population_counts import take_census
from superbag.core import lazy_bags
from superbag.core.errors import Note
from superbag.datasets.planted import PLANTED_CELL_TYPE, make_cells
from superbag.estimators.codebook.centres import Centres

pytestmark = pytest.mark.filterwarnings("ignore:The model has no centres")
Y = np.arange(40) % 2


def mixed_bags(ratios, size=100, n_features=4):
    """Four kinds of instance, each far out in its own feature. The (N, 2) ratios scale the two rare kinds."""
    rng = np.random.default_rng(100)
    weights = np.column_stack([ratios, np.full((len(ratios), 2), 5)])
    weights = weights * rng.lognormal(0, 0.1, weights.shape)
    profiles = 8 * np.eye(4, n_features) if n_features > 1 else np.array([[30], [0], [10], [20]])
    return [
        profiles[rng.choice(4, n, p=own / own.sum())] + rng.normal(size=(n, n_features))
        for own, n in zip(weights, np.broadcast_to(size, len(weights)), strict=True)
    ]


def first_kind_up(y, ratio=4):
    return np.column_stack([np.where(y, ratio, 1), np.ones(len(y))])


def found(bags, y, groups=None, task="classification", **options):
    return find_populations(make_method("prior", task=task).fit(bags, y), bags, y, groups, **options)


@pytest.fixture(scope="module")
def cells():
    return make_cells(n_bags=24, size=300, ratio=4, seed=100)


def test_the_planted_cell_type_comes_first_and_whole(cells):
    tables = find_populations(make_method("prior").fit(cells), cells)
    first, planted = tables.populations.iloc[0], tables.annotations.iloc[0]
    assert first["high_in"].startswith("CD25, CD4")
    assert first["consists_of"].startswith(PLANTED_CELL_TYPE)
    assert first["low"] < 4 < first["high"]
    assert (planted["annotation"], planted["verdict"]) == (PLANTED_CELL_TYPE, "differs")
    assert planted["part_of_population_1"] > 0.9
    shares = cells.bags.mean(1.0 * (cells.annotations == PLANTED_CELL_TYPE))
    assert tables.shares[f"annotation_{PLANTED_CELL_TYPE}"].tolist() == pytest.approx(shares)
    assert planted["share"] == pytest.approx(shares[cells.y == 1].mean())
    assert first["share"] == pytest.approx(planted["share"], rel=0.1)


def test_the_census_in_batches_equals_the_sums_over_all_instances(cells, monkeypatch):
    data = replace(cells, bags=replace(cells.bags, instances=cells.bags.instances.astype(float) + 1e8))
    model = make_method("c2b", variant="paper").fit([bag[:5] for bag in data.bags], data.y)
    centres = Centres.fit(data.bags, np.random.default_rng(100))
    monkeypatch.setattr(model, "batches", lambda bags: (bags[span] for span in bags.spans(1000)))
    census = take_census(model, data, centres)
    instances = pd.DataFrame(data.bags.instances)
    nearest = centres.nearest(data.bags.instances)
    assert (census.counts == pd.crosstab(data.bags.owners, nearest).to_numpy()).all()
    assert census.feature_sums == pytest.approx(instances.groupby(nearest).sum().to_numpy(), rel=1e-12)
    assert census.deviations == pytest.approx(instances.std(ddof=0).to_numpy())
    names = census.annotations.names
    assert (census.annotations.by_centre == pd.crosstab(nearest, data.annotations)[names].to_numpy()).all()
    scores = pd.Series(np.concatenate(model.instance_scores(data.bags))).groupby(data.annotations).sum()
    assert census.annotations.score_sums[:, 1] == pytest.approx(scores[names].to_numpy())


def test_lazy_bags_give_the_same_and_are_never_held_whole(cells, monkeypatch):
    model = make_method("prior").fit(cells)
    expected = find_populations(model, cells)
    monkeypatch.setattr(lazy_bags, "MOST_HELD_VALUES", 1000)
    bags = cells.bags
    lazy = lazy_bags.LazyBags.reading(
        bags.__getitem__, bags.sizes, n_features=bags.n_features, dtype="f4", feature_names=bags.feature_names
    )
    tables = find_populations(model, replace(cells, bags=lazy))
    assert not lazy.is_loaded
    assert tables.populations["high_in"][0] == expected.populations["high_in"][0]
    assert tables.annotations["share"].tolist() == pytest.approx(expected.annotations["share"].tolist())


def test_the_models_centres_serve_unless_its_training_bags_are_of_one_class(cells, recwarn):
    training = np.arange(24) < 14
    model = make_method("codebook").fit(cells.subset(training))
    is_member = model[-1].centres_.members[:, model[-1].centres_.nearest(cells.bags.instances)]
    shares = find_populations(model, cells).shares["population_1"].to_numpy()
    assert np.isclose(cells.bags.mean(1.0 * is_member.T).T, shares).all(axis=1).any()
    assert not [each for each in recwarn if each.category is Note]
    with pytest.warns(Note, match="were in training.*clustered anew"):
        find_populations(model, cells, training.astype(int))


def test_each_label_gets_its_own_population():
    labels = pd.DataFrame(np.random.default_rng(100).integers(2, size=(50, 3)), columns=["a", "b", "none"])
    table = found(mixed_bags(1 + 3 * labels[["a", "b"]]), labels).populations.query("population <= 2")
    strongest = table.drop_duplicates("population").set_index("target")["high_in"]
    assert strongest.to_dict() == {"a": "feature 1", "b": "feature 2"}
    assert (table.query("target == 'none'")["p_value"] > 0.05).tolist() == [True, True]


def test_several_numeric_targets_with_gaps():
    values = np.random.default_rng(100).normal(size=(60, 2))
    bags = mixed_bags(np.exp([0.7, -0.7] * values))
    values[:15, 0] = np.nan
    targets = pd.DataFrame(100 * values, columns=["age", "crp"])
    strongest = found(bags, targets, task="regression").populations.drop_duplicates("population")
    age, crp = (strongest.set_index("target").loc[name] for name in targets)
    assert (age["high_in"], crp["high_in"]) == ("feature 1", "feature 2")
    assert age["low"] < np.exp(0.7 * np.nanstd(values[:, 0])) < age["high"]
    assert age["share"] > age["share_in_others"]
    assert crp["high"] < 1


@pytest.mark.parametrize(
    ("y", "shape"),
    [
        (Y, {"n_features": 1}),
        (np.arange(300) % 2, {"size": 3}),
        (np.arange(40) < 4, {}),
        (Y[:12], {"size": 1000}),
        (Y, {"size": np.where(Y, 40, 300)}),
    ],
    ids=["one feature", "small bags", "a rare class", "few bags", "unequal sizes"],
)
def test_a_clear_population_is_found(y, shape):
    first = found(mixed_bags(first_kind_up(y, 8), **shape), y * 1).populations.iloc[0]
    assert first["high_in"] == "feature 1"
    assert first["share"] == pytest.approx(8 / 19, rel=0.15)


def test_size_alone_is_told_and_is_no_population(tmp_path):
    tables = found(mixed_bags(np.ones((40, 2)), size=np.where(Y, 10, 200)), Y, output=tmp_path)
    page = (tmp_path / "populations.html").read_text(encoding="utf-8")
    assert tables.populations.empty
    assert "Nothing was found" in page
    assert "on average 10.0 instances in class 1 against 200.0 in class 0" in page


def test_copies_of_too_few_bags_find_nothing_and_say_why(tmp_path):
    bags = mixed_bags(first_kind_up(Y[:6], 8))
    assert found(bags * 7, np.tile(Y[:6], 7), output=tmp_path).populations.empty
    assert "The groups are too few" in (tmp_path / "populations.html").read_text(encoding="utf-8")


def test_bad_input_is_refused(cells):
    model = make_method("prior").fit(cells)
    with pytest.raises(InputError, match="same label"):
        find_populations(model, cells.subset(cells.y == 1))
    with pytest.raises(InputError, match="at most 500 kinds"):
        find_populations(model, replace(cells, annotations=np.arange(len(cells.annotations)).astype(str)))
