"""What groups and copies do to the recommended methods' predictions, and what a user is told of them."""

from functools import cache

import numpy as np
import pytest
from manual import blocks
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_validate
from toy import labelled_bags, patients, random_bags, rare_class

from superbag import make_method
from superbag.core.copies import exact_copies, originals, with_copies_joined, with_near_copies_joined
from superbag.core.groups import Groups
from superbag.core.validation import check_bags
from superbag.estimators.baselines.prior import Prior
from superbag.estimators.kernel import kernel_search
from superbag.estimators.super_bags import SuperBags

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("few_trees")]
SEEDS = range(3)


def confidence(model, seed):
    return model.predict_proba(patients(100 + seed, count=100, copies=1)[0]).max(axis=1).mean()


def test_auto_is_unsure_of_tossed_labels_whether_told_of_the_patients_or_not():
    grouped, ungrouped = [], []
    for seed in SEEDS:
        bags, y, groups = patients(seed)
        grouped.append(confidence(make_method("auto").fit(bags, y, groups), seed))
        with pytest.warns(UserWarning, match="near copies.*groups"):
            ungrouped.append(confidence(make_method("auto").fit(bags, y), seed))
    assert max(np.mean(grouped), np.mean(ungrouped)) <= 0.60


def recall_and_auc(model):
    new, truth = rare_class(100, count=600, every=2)
    return np.array(
        [recall_score(truth, model.predict(new)), roc_auc_score(truth, model.decision_function(new))]
    )


@cache
def without_copies(name, seed):
    return recall_and_auc(make_method(name).fit(*rare_class(seed)))


@pytest.mark.parametrize("noise", [0, 0.05], ids=["exact", "grouped"])
@pytest.mark.parametrize("name", ["auto", "kernel-c2b", "c2b"])
def test_copies_of_the_rare_class_cost_neither_recall_nor_auc(name, noise):
    gains = []
    for seed in SEEDS:
        bags, y = rare_class(seed)
        order = np.r_[np.arange(len(y)), np.repeat(np.flatnonzero(y), 3)]
        copied = np.array(bags)[order]
        copied += noise * np.random.default_rng(seed).normal(size=copied.shape)
        repeated = make_method(name).fit(copied, y[order], order if noise else None)
        gains.append(recall_and_auc(repeated) - without_copies(name, seed))
    assert np.mean(gains, axis=0).min() >= -0.03


@pytest.mark.parametrize("judged", [2000, 40], ids=["all judged", "sampled"])
@pytest.mark.parametrize("group_size", [4, 60], ids=["patients", "sites"])
def test_a_set_with_prototypes_holds_out_groups_too(group_size, judged, monkeypatch):
    monkeypatch.setattr(kernel_search, "_JUDGED_BAGS", judged)
    bags, y, _ = patients(0, count=60, copies=4)
    with pytest.warns(UserWarning, match="prototypes"):
        model = make_method("kernel-c2b", memory_budget=1e-4).fit(bags, y, np.arange(240) // group_size)
    assert confidence(model, 0) < 0.65


def test_copies_are_found_whatever_the_order_of_their_instances():
    bags = random_bags(0, count=20, largest=6)
    almost = bags[1] + 1e-9
    copies = exact_copies(check_bags([*bags, bags[3][::-1], almost]))
    assert copies.of.tolist() == [*range(20), 3, 20]


def test_the_original_stands_for_its_jittered_copies_but_a_patients_other_slides_stay():
    rng = np.random.default_rng(0)
    tissues = 5 * rng.normal(size=(12, 1, 20))
    slides, second_slides = tissues + rng.normal(size=(2, 12, 30, 20))
    jittered = slides[0] + 0.05 * rng.normal(size=(3, 30, 20))
    bags = check_bags([*jittered[:, ::-1], *slides, *second_slides])
    groups = Groups.named(np.r_[0, 0, 0, np.arange(12), np.arange(12)])
    assert originals(bags, groups).tolist() == [3, 3, 3, *range(3, 27)]


@pytest.mark.parametrize("n_copies", [1, 3])
def test_noise_on_the_copies_alone_does_not_mark_their_class(n_copies):
    def sparse_bags(seed, **options):
        bags, y = rare_class(seed, **options)
        words = np.random.default_rng(seed).random((*np.shape(bags)[:2], 40)) < 0.03
        return np.concatenate([bags, words], axis=2), y

    (bags, y), (new, truth) = sparse_bags(0), sparse_bags(100, count=600, every=2)
    order = np.r_[np.arange(len(y)), np.repeat(np.flatnonzero(y), n_copies)]
    copied = bags[order]
    copied[len(y) :] += 0.01 * np.random.default_rng(0).normal(size=copied[len(y) :].shape)
    plain, repeated = (
        roc_auc_score(truth, make_method("kernel-c2b").fit(*arguments).decision_function(new))
        for arguments in ((bags, y), (copied, y[order], order))
    )
    assert repeated == pytest.approx(plain, abs=0.005)
    assert originals(check_bags(copied), Groups.named(order)).tolist() == order.tolist()


@pytest.mark.parametrize("constant", [0.7, 0.0], ids=["raw", "centred"])
def test_features_that_vary_by_rounding_alone_do_not_hide_the_original(constant):
    rng = np.random.default_rng(0)
    order = np.r_[np.arange(20), np.arange(20).repeat(3)]
    measured = rng.normal(size=(20, 6, 60))[order]
    measured[20:] += 0.05 * rng.normal(size=measured[20:].shape)
    bags = check_bags(np.concatenate([measured, constant + 2e-16 * rng.normal(size=measured.shape)], axis=2))
    assert originals(bags, Groups.named(order)).tolist() == order.tolist()


@pytest.mark.parametrize(
    "counts",
    [[2] * 30, [40] * 8, [3] * 8 + [1] * 100, [2] * 300],
    ids=["pairs", "many", "a few", "past the sample"],
)
def test_each_set_of_near_copies_becomes_a_group(counts):
    rng, source = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    bags = check_bags(
        rng.normal(size=(len(counts), 6, 8))[source] + 0.03 * rng.normal(size=(len(source), 6, 8))
    )
    joined = with_near_copies_joined(Groups.singletons(len(source)), bags, np.eye(2)[source % 2])
    assert joined.of.tolist() == source.tolist()


@pytest.mark.parametrize("shape", [(12, 2), (4, 4), (2, 3)])
def test_bags_of_flags_and_tiny_bags_are_not_taken_for_copies(shape):
    values, Y = np.random.default_rng(0).normal(size=(150, *shape)), np.eye(2)[np.arange(150) % 2]
    for bags in (values, values > 1):
        assert with_near_copies_joined(Groups.singletons(150), check_bags(bags), Y).count == 150


def test_given_groups_keep_tight_kinds_of_bag_apart_but_not_copies():
    rng, kind = np.random.default_rng(0), np.arange(120) % 12
    alike, apart = (
        6 * rng.normal(size=(12, 1, 20))[kind] + rng.normal(size=(120, 30, 20)),
        Groups.singletons(120),
    )
    copies, Y = alike[kind] + 0.05 * rng.normal(size=alike.shape), np.eye(2)[kind % 2]
    assert with_near_copies_joined(apart, check_bags(alike), Y).count == 12
    assert with_near_copies_joined(apart, check_bags(alike), Y, were_given=True).count == 120
    assert with_near_copies_joined(apart, check_bags(copies), Y, were_given=True).count == 12


def test_the_manuals_call_of_scikit_learn_brings_the_groups_to_the_fit():
    class Watched(Prior):
        def fit(self, bags, y, groups=None):
            seen.append(groups)
            return super().fit(bags, y, groups)

    (bags, y, groups), seen = patients(0), []
    names = {"cross_validate": cross_validate, "GroupKFold": GroupKFold, "patients": groups}
    exec(blocks("groups.md", "python")[1], names | {"model": Watched(), "bags": bags, "y": y})
    assert [len(set(own)) for own in seen] == [32] * 5


def test_a_few_bags_that_repeat_throughout_are_a_category_and_no_copies():
    bags, y = [[[0.0]], [[1.0]], [[2.0]]] * 20, [0, 1, 0] * 20
    assert make_method("auto").fit(bags, y).predict(bags[:3]).tolist() == [0, 1, 0]


def test_a_copy_joins_its_two_groups_but_a_bag_that_all_have_joins_none():
    bags, groups = random_bags(0, count=40), Groups.named(np.arange(40) // 2)
    assert with_copies_joined(groups, check_bags([bags[39], *bags[1:]])).count == 19
    blank_in_each = [bags[0] if number % 2 else bag for number, bag in enumerate(bags)]
    assert with_copies_joined(groups, check_bags(blank_in_each)).count == 20


@pytest.mark.parametrize(("n_copies", "n_groups"), [(2, 102), (20, 100)])
def test_the_paper_variants_leave_only_stray_copies_apart(n_copies, n_groups):
    bags, y = labelled_bags("binary", count=100)
    train = SuperBags.build(bags + bags[:n_copies], np.r_[y, y[:n_copies]])
    assert train.groups.count == 100
    assert train.weighed(None, in_loss=True, counts_copies_once=False).groups.count == n_groups


def test_groups_that_leave_nothing_to_hold_out_are_warned_of():
    bags, y = labelled_bags("binary", count=24)
    with pytest.warns(UserWarning, match="All bags are in one group"):
        make_method("c2b").fit(bags, y, groups=["site"] * 24)
    with pytest.warns(UserWarning, match="class 'bee' are in one group"):
        make_method("c2b").fit(bags, y, groups=np.where(y == "bee", -1, np.arange(24)))
