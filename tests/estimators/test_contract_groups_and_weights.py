"""What every estimator promises about groups, copies and weights."""

from functools import cache

import numpy as np
import pytest
import sklearn
from estimators.contract import CASES, REPRESENTATIVES, build, on
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from toy import labelled_bags, patients, rare_class

from superbag import BagScaler
from superbag.core.bag_data import BagData
from superbag.core.groups import Groups
from superbag.core.validation import check_bags
from superbag.estimators.model import BagModel
from superbag.estimators.super_bags import SuperBags
from superbag.solvers import ridge

pytestmark = [
    pytest.mark.usefixtures("few_trees"),
    pytest.mark.filterwarnings("error", "ignore:.*did not converge"),
]
# These hold nothing out, unless weights shift their decision rule or they choose one of two classes.
HOLD_NOTHING_OUT = ("dd", "em-dd", "prior")
PAPER_VARIANTS = [case for case in CASES if case[1] == "paper"]
# The printed sums count every copy, so with copies a class is farther.
COUNTING_COPIES_ONCE = [case for case in REPRESENTATIVES if case not in PAPER_VARIANTS]
# The others get the same training set from class weights as from the sample weights that equal them.
MULTIPLYING_ODDS = [(name, "calibrated") for name in ("witness", "codebook", "kernel-c2b", "auto")]
# One for each way in which a method keeps track of its training instances.
EXPLAINING = [(name, "calibrated") for name in ("isd", "m3i", "witness", "codebook", "auto")]


@pytest.fixture
def held_out_together(monkeypatch):
    """The size of every unit that a fit holds out, by any of its mechanisms."""
    from superbag.estimators.baselines import b2c, citation

    sizes = []

    def watch(owner, method, units):
        original = getattr(owner, method)

        def watched(*arguments):
            result = original(*arguments)
            sizes.extend(units(result, *arguments))
            return result

        monkeypatch.setattr(owner, method, watched)

    def per_group_and_fold(folds, groups, *_):
        return np.unique(np.column_stack([groups.of, folds]), axis=0, return_counts=True)[1]

    def own_group(_, table, rows, Y, group_of, left_out):
        return [np.sum(group_of == group) for group in np.unique(left_out[left_out >= 0])]

    def left_out_of_votes(_, vote, distances):
        counts = np.isinf(distances).sum(axis=1)
        return counts[counts > 0]

    watch(Groups, "deal", per_group_and_fold)
    watch(Groups, "shuffle", per_group_and_fold)
    watch(ridge, "kernel_ridge", lambda _, gram, targets, alphas, rows, criterion: rows.groups.sizes)
    watch(b2c, "_nearest_by_class", own_group)
    watch(citation.CitationVote, "_tally", left_out_of_votes)
    return sizes


@pytest.mark.parametrize("form", ["binary", "multilabel"])
@on(CASES)
def test_a_group_is_never_split_inside_a_fit(name, variant, form, held_out_together):
    bags, y = labelled_bags(form, count=36)
    groups = np.random.default_rng(0).permutation(36) // 3
    favoured = {"bee": 3} if form == "binary" else {0: 3}
    build(name, variant).set_params(class_weight=favoured).fit(bags, y, groups=groups)
    chooses_a_class = form == "binary" and name in ("dd", "em-dd")
    assert set(held_out_together) == (set() if name in HOLD_NOTHING_OUT and not chooses_a_class else {3})


@on(COUNTING_COPIES_ONCE + PAPER_VARIANTS)
def test_exact_copies_are_never_split_though_nobody_said_so(name, variant, held_out_together):
    bags, y = labelled_bags("binary", count=12)
    model, rng = build(name, variant).set_params(class_weight={"bee": 3}), np.random.default_rng(0)
    model.fit(bags, y)
    without_copies = held_out_together.copy()
    assert set(without_copies) == {1}
    held_out_together.clear()
    model.fit([rng.permutation(bag) for bag in bags * 3], np.tile(y, 3))
    # The papers' equations see every copy. Any other method keeps one.
    size = 3 if variant == "paper" else 1
    assert held_out_together == [size] * len(without_copies)


@on(COUNTING_COPIES_ONCE)
def test_copies_of_every_bag_change_nothing(name, variant):
    (bags, y), (new, _) = labelled_bags("multiclass", count=24), labelled_bags("multiclass", seed=1)
    once, thrice = build(name, variant).fit(bags, y), build(name, variant).fit(bags * 3, np.tile(y, 3))
    assert_array_equal(thrice.decision_function(new), once.decision_function(new))


@cache
def rare_recall(name, variant, how):
    (bags, y), (new, truth) = rare_class(0), rare_class(1, count=300, every=2)
    model, weights = build(name, variant), None
    if how == "class_weight":
        model.set_params(class_weight="balanced")
    elif how == "sample_weight":
        weights = np.where(y, 9, 1)
    elif how == "copies":
        bags, y = bags + [bags[i] for i in np.flatnonzero(y)] * 8, np.r_[y, [1] * 8 * y.sum()]
    return model.fit(bags, y, sample_weight=weights).predict(new)[truth == 1].mean()


@pytest.mark.parametrize(
    ("name", "variant", "how"),
    [
        *((*case, "class_weight") for case in CASES if case[0] != "prior"),  # it cannot tell the bags apart
        *((*case, "sample_weight") for case in dict.fromkeys(REPRESENTATIVES + MULTIPLYING_ODDS)),
        *((*case, "copies") for case in COUNTING_COPIES_ONCE),
    ],
)
def test_weighing_the_rare_class_raises_its_recall(name, variant, how):
    plain, weighted = rare_recall(name, variant, None), rare_recall(name, variant, how)
    if variant == "paper" and name in ("c2b", "isd-ls", "isd"):
        assert weighted == plain == 1  # as printed, the smallest class is nearest to every bag already
    else:
        assert weighted > plain


@pytest.mark.parametrize(
    ("name", "variant", "form"),
    [
        *((*case, "multilabel") for case in CASES),
        # A method weighs three classes as it weighs two, above. The prior has a rule of its own.
        *((*case, "multiclass") for case in [*REPRESENTATIVES, ("prior", "calibrated")]),
    ],
)
def test_a_heavier_class_is_predicted_more(name, variant, form):
    (bags, y), (new, _) = labelled_bags(form, count=36, gap=1), labelled_bags(form, seed=1, count=60, gap=1)
    counts = []
    for weight in (1 / 20, 20):
        weights = {"bee": weight} if form == "multiclass" else {1: weight}
        predicted = build(name, variant).set_params(class_weight=weights).fit(bags, y).predict(new)
        counts.append(np.sum(predicted == "bee" if form == "multiclass" else predicted[:, 1]))
    assert counts[0] < counts[1]


@on(REPRESENTATIVES + EXPLAINING)
def test_equal_weights_are_none_and_a_weight_of_0_leaves_a_bag_out(name, variant):
    (bags, y), (new, _) = labelled_bags("binary", count=24), labelled_bags("binary", seed=1)
    noise, wrong = [100 * bag for bag in bags[:5]], y[1:6]
    models = [BagModel([("scaler", BagScaler()), ("estimator", build(name, variant))]) for _ in range(2)]
    models[0].fit(bags, y)
    models[1].fit(noise + bags, np.r_[wrong, y], sample_weight=[0] * 5 + [0.3] * 24)
    assert_array_equal(models[1].decision_function(new), models[0].decision_function(new))
    if hasattr(models[0], "influential_instances"):
        without, with_noise = (model.influential_instances(new[:3])["training_bag"] for model in models)
        assert_array_equal(with_noise, without + 5)


@on(REPRESENTATIVES)
def test_the_order_of_grouped_and_weighted_bags_changes_nothing(name, variant):
    bags, y, groups = patients(0, count=12, copies=2)
    weights, order = np.linspace(1, 3, 24), np.random.default_rng(0).permutation(24)
    first = build(name, variant).fit(bags, y, groups, weights)
    second = build(name, variant).fit([bags[i] for i in order], y[order], -groups[order], weights[order])
    assert_allclose(second.decision_function(bags), first.decision_function(bags))


@on(REPRESENTATIVES)
def test_groups_and_weights_arrive_by_every_route(name, variant, monkeypatch):
    bags, y = labelled_bags("binary", count=16)
    groups, weights, arrived = np.arange(16) // 2, np.linspace(1, 2, 16), []
    original = SuperBags.build

    def watched(bags, y, groups, sample_weight, covariates):
        arrived.append((len(set(groups)), len(set(sample_weight))))
        return original(bags, y, groups, sample_weight, covariates)

    monkeypatch.setattr(SuperBags, "build", watched)
    data = BagData(check_bags(bags), y, np.arange(16).astype(str), groups=groups, sample_weight=weights)
    model = BagModel([("scaler", BagScaler()), ("estimator", build(name, variant))])
    build(name, variant).fit(data)
    model.fit(data)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(data)
        plain = make_pipeline(BagScaler(), build(name, variant)).set_score_request(sample_weight=True)
        for routed in (model, plain):
            params = {"groups": groups, "sample_weight": weights}
            cross_validate(routed, bags, y, cv=GroupKFold(2), params=params, error_score="raise")
    assert arrived == [(8, 16)] * 3 + [(4, 8)] * 4
