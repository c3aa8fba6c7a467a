import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba.core.event import Listener, install_listener
from numpy.testing import assert_allclose, assert_array_equal
from scoring import Folded
from toy import labelled_bags

import superbag
from superbag import C2B, ISD, M3I, make_method
from superbag.core.bag_data import BagData
from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.estimators.baselines.prior import Prior
from superbag.estimators.class_to_bag.m3i_stages import MetricStage
from superbag.experiment import code_record, stopwatch, workers
from superbag.experiment.cross_validation import Result
from superbag.experiment.fitting import fit_fold
from superbag.experiment.fold_cache import FoldCache
from superbag.experiment.folds import split_bags
from superbag.experiment.scoring import top_instance_precision
from superbag.features import cache


def toy_data(seed=0):
    bags, y = labelled_bags("multiclass", seed, count=30, gap=1.5)
    return BagData(check_bags(bags), y, np.arange(30).astype(str))


def folded_of(data):
    return Folded.of(data, "standard")


def run(estimator, folded, **options):
    return folded.run(Result("toy", "c2b", "calibrated"), estimator, **options)


def test_folds_are_shuffled_stratified_and_test_each_bag_once_a_repeat():
    data = toy_data()
    splits = split_bags(data, folds=5, repeats=2, seed=0)
    for repeat in (splits[:5], splits[5:]):
        assert sorted(np.concatenate([split.test for split in repeat])) == list(range(30))
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(30))
        assert np.unique(data.y[test], return_counts=True)[1].tolist() == [2, 2, 2]
    assert len({tuple(split.test) for split in splits}) == 10


def test_a_group_stays_in_one_fold():
    data = replace(toy_data(), groups=np.arange(30) // 5)
    for train, test in split_bags(data, folds=3, repeats=1, seed=0):
        assert not set(data.groups[train]) & set(data.groups[test])
    with pytest.raises(InputError, match="at least 7 groups"):
        split_bags(data, folds=7, repeats=1, seed=0)


@pytest.mark.parametrize("name", ["isd", "m3i"])
def test_a_fold_equals_the_library_fitted_on_its_training_bags_alone(name):
    folded = folded_of(data := toy_data())
    run(M3I(learn="metric"), folded)  # leaves its metrics for m3i
    result = run(make_method(name)["estimator"], folded)
    for (train, test), outcome, scores in zip(folded.splits, result.fold_results, result.scores, strict=True):
        model = make_method(name).fit(data.bags[train], data.y[train])
        assert_allclose(outcome.arrays["decision"], model.decision_function(data.bags[test]), atol=1e-6)
        assert scores["accuracy"] == model.score(data.bags[test], data.y[test])


def test_a_fold_is_reused_only_if_data_parameters_and_code_are_unchanged(tmp_path, monkeypatch):
    options, folded = {"cache": FoldCache(tmp_path), "resume": True}, folded_of(toy_data())
    first, second = run(C2B(), folded, **options), run(C2B(), folded, **options)
    assert (first.reused, second.reused) == (0, 3)
    assert second.scores == first.scores
    next(tmp_path.iterdir()).write_bytes(b"")
    assert run(C2B(), folded, **options).reused == 2
    assert run(C2B(cv=3), folded, **options).reused == 0
    assert run(C2B(), folded_of(toy_data(seed=1)), **options).reused == 0
    monkeypatch.setattr(code_record, "OUR_CODE", "edited")
    assert run(C2B(), folded, **options).reused == 0


def test_a_stored_fold_with_any_byte_flipped_is_whole_or_is_run_again(tmp_path):
    options, folded = {"cache": FoldCache(tmp_path), "resume": True}, folded_of(toy_data())
    first = run(C2B(), folded, **options)
    path = next(tmp_path.iterdir())
    content, whole = path.read_bytes(), FoldCache.load(path)
    for position in range(len(content)):
        path.write_bytes(content[:position] + bytes([content[position] ^ 0xFF]) + content[position + 1 :])
        if (found := FoldCache.load(path)) is not None:  # such as a byte of the archive's dates
            np.testing.assert_equal(vars(found), vars(whole))
    path.write_bytes(content[:100] + bytes([content[100] ^ 1]) + content[101:])
    again = run(C2B(), folded, **options)
    assert (again.status, again.reused) == ("finished", 2)
    assert [fold["auc"] for fold in again.scores] == [fold["auc"] for fold in first.scores]


def test_an_edit_to_any_file_of_the_package_changes_its_digest(tmp_path, monkeypatch):
    package = tmp_path / "superbag"
    shutil.copytree(Path(superbag.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    assert cache.folder_digest(package) == code_record.OUR_CODE
    for name in ("solvers/__pycache__/kernel.nbi", "experiment/.partial-0.csv"):
        (package / name).parent.mkdir(exist_ok=True)
        (package / name).write_bytes(b"no code")
    assert cache.folder_digest(package) == code_record.OUR_CODE
    for name in ("experiment/scoring.py", "datasets/sources.tsv", "features/chemistry/new.json"):
        before = cache.folder_digest(package)
        with (package / name).open("a") as file:
            file.write("\n")
        assert cache.folder_digest(package) != before

    # Editing each of the others in turn would take long. That each is read shows the same.
    read = set()
    monkeypatch.setattr(cache, "file_digest", read.add)
    cache.folder_digest(package)
    unread = {path.name for path in package.rglob("*") if path.is_file() and path not in read}
    assert unread - {".DS_Store"} == {"kernel.nbi", ".partial-0.csv"}


@pytest.mark.parametrize("in_thread", [False, True])
def test_the_times_leave_out_compiling(in_thread, monkeypatch):
    """On a clock that only the test moves: by 100 s whenever Numba compiles, and by 1 s for the work."""
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(stopwatch._WALL, "_clock", lambda: clock.seconds)
    monkeypatch.setattr(stopwatch._WALL, "_compiling", 0.0)

    def after_compiling(step):
        def slowed(*arguments):
            kernel = numba.njit(lambda: 1)
            with install_listener("numba:compile", Slow()):
                work = ThreadPoolExecutor(1).submit(kernel).result() if in_thread else kernel()
            clock.seconds += work
            return step(*arguments)

        return slowed

    class Slow(Listener):
        def on_start(self, event):
            clock.seconds += 100

        def on_end(self, event):
            pass

    monkeypatch.setattr(Prior, "_fit", after_compiling(Prior._fit))
    monkeypatch.setattr(Prior, "_scores", after_compiling(Prior._scores))
    outcome = fit_fold(Prior(), folded_of(toy_data()).folds[0], scores_instances=False, time_budget=None)
    assert clock.seconds > 200
    assert (outcome.fit_seconds, outcome.predict_seconds) == (1, 1)


@pytest.mark.parametrize(
    ("n_jobs", "cores", "n_tasks", "room_for", "expected"),
    [
        (-1, 2, 5, 9, 3),
        (-1, 4, 5, 9, 5),
        (-1, 2, 10, 9, 2),
        (-1, 3, 5, 9, 3),
        (-1, 8, 5, 9, 8),
        (-1, 2, 5, 2, 2),
        (2, 2, 5, 9, 2),
    ],
)
def test_folds_take_turns_only_where_a_core_would_idle(
    n_jobs, cores, n_tasks, room_for, expected, monkeypatch
):
    monkeypatch.setattr(workers, "cpu_count", lambda: cores)
    monkeypatch.setattr(workers, "free_memory", lambda: room_for)
    assert workers.Workers(n_jobs).processes_for(n_tasks, bytes_each=1) == expected


def test_folds_that_take_turns_do_not_count_their_waiting(monkeypatch):
    for watch, seconds in [(stopwatch._WALL, 3.0), (stopwatch._PROCESSOR, 2.0)]:
        monkeypatch.setattr(watch, "_clock", lambda seconds=seconds: seconds)
        monkeypatch.setattr(watch, "_compiling", 0.0)
    assert [workers._work(1, turns, stopwatch.working_seconds) for turns in (True, False)] == [2, 3]


def test_isd_has_a_verdict_without_a_gap_and_calibrated_m3i_has_neither():
    fold = folded_of(toy_data()).folds[0]
    isd, m3i = (
        fit_fold(model, fold, scores_instances=False, time_budget=None).arrays
        for model in (ISD(gamma=1.0, cv=2, max_iter=1), M3I(learn="weights", cv=2, max_iter=1))
    )
    assert not isd["converged"]
    assert "gap" not in isd
    assert not {"gap", "converged"} & set(m3i)


def test_groups_and_weights_reach_each_fold_and_its_key(tmp_path):
    options = {"cache": FoldCache(tmp_path), "resume": True}
    data = replace(toy_data(), groups=np.arange(30) // 2, sample_weight=np.arange(30) % 4)
    folded = folded_of(data)
    result = run(C2B(), folded, **options)
    for (train, test), outcome in zip(folded.splits, result.fold_results, strict=True):
        model = make_method("c2b").fit(
            data.bags[train], data.y[train], data.groups[train], data.sample_weight[train]
        )
        assert_allclose(outcome.arrays["decision"], model.decision_function(data.bags[test]), atol=1e-6)
    for change in ({"groups": None}, {"sample_weight": data.sample_weight**2}):
        changed = Folded.of(replace(data, **change), "standard", folded.splits)
        assert run(C2B(), changed, **options).reused == 0


def test_copies_stay_in_one_fold_on_request():
    order = np.tile(np.arange(30), 3)
    data = toy_data().training_part(order)
    for join_copies in (True, False):
        train, test = split_bags(data, folds=3, repeats=1, seed=0, join_copies=join_copies)[0]
        assert set(order[train]).isdisjoint(order[test]) == join_copies


def test_m3i_reuses_the_metrics_of_c2b_m(monkeypatch):
    folded = folded_of(toy_data())
    assert not run(M3I(learn="metric"), folded).reused_work
    assert not run(make_method("prior")["estimator"], folded).reused_work
    monkeypatch.setattr(MetricStage, "__call__", lambda *_: 1 / 0)
    assert run(M3I(), folded).reused_work
    assert run(M3I(metric_C=3), folded).status == "failed"


def test_workers_get_the_results_that_their_method_can_use_and_no_others():
    folded, on_two = folded_of(toy_data()), {"workers": workers.Workers(2)}
    assert not run(M3I(learn="metric"), folded, **on_two).reused_work
    assert not run(ISD(), folded, **on_two).reused_work
    assert run(M3I(), folded, **on_two).reused_work
    assert run(ISD(project=True), folded, **on_two).reused_work
    fold = folded.folds[0]
    of_m3i, of_isd = fold.shared.by_family.values()
    assert of_m3i.keys().isdisjoint(of_isd)
    assert not pickle.loads(pickle.dumps(fold)).shared.by_family


def test_on_workers_too_isd_with_the_mean_reuses_the_regressions_of_the_sum():
    folded, on_two = folded_of(toy_data()), {"workers": workers.Workers(2)}
    assert not run(ISD(variant="paper"), folded, **on_two).reused_work
    assert run(ISD(variant="normalised"), folded, **on_two).reused_work
    assert not run(ISD(variant="calibrated"), folded, **on_two).reused_work


@pytest.mark.parametrize(
    ("fit", "status", "reason"),
    [(lambda *_: 1 / 0, "failed", "ZeroDivisionError"), (lambda *_: time.sleep(2), "over budget", "0.1 s")],
)
def test_a_method_that_fails_or_overruns_is_recorded(fit, status, reason, monkeypatch):
    monkeypatch.setattr(C2B, "_fit", fit)
    monkeypatch.setattr(C2B, "decision_function", lambda *_: np.zeros((10, 3)))
    result = run(C2B(), folded_of(toy_data()), time_budget=0.1)
    assert (result.status, result.scores) == (status, [])
    assert reason in result.reason


def test_top_instance_precision_counts_mixed_bags_and_shares_ties():
    bags = Bags.from_sizes(np.zeros((5, 1)), [2, 2, 1])
    labels = np.eye(2, dtype=bool)[[0, 1, 0, 1, 0]]
    significance = np.array([[0.9, 0.8], [0.1, 0.2], [0.5, 0.0], [0.5, 1.0], [1.0, 0.0]])
    assert_array_equal(top_instance_precision(bags, labels, significance), (1 + 0 + 0.5 + 1) / 4)
