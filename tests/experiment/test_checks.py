import pandas as pd
import pytest

from superbag.estimators.class_to_bag.class_distance import ClassDistance
from superbag.experiment.workers import Workers
from superbag.reproduction import checks
from superbag.reproduction.checks import CHECKS, EXPECTED, run_checks


def only(name, *methods, **changes):
    check = CHECKS[name]
    return {name: check._replace(protocol=check.protocol.model_copy(update={"methods": methods}), **changes)}


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The committed figures of c2b on the digits. Methods run in this process, where they can be broken."""
    monkeypatch.setattr(checks, "Workers", lambda _: Workers(1))
    table = pd.read_csv(EXPECTED).query("dataset == 'digits' and method == 'c2b'")
    table.to_csv(tmp_path / "expected.csv", index=False)
    return tmp_path / "expected.csv"


def test_a_sound_method_passes(expected, capsys):
    assert run_checks(False, only("digits", "c2b"), expected)
    assert "1 passed, 0 failed, 0 skipped" in capsys.readouterr().out


def test_a_broken_method_fails_with_a_diff(expected, capsys, monkeypatch):
    sound = ClassDistance.__call__
    monkeypatch.setattr(ClassDistance, "__call__", lambda *arguments: sound(*arguments)[:, ::-1])
    assert not run_checks(False, only("digits", "c2b"), expected)
    assert "c2b (calibrated) average_precision: expected 0.9" in capsys.readouterr().out


@pytest.mark.parametrize("update", [False, True])
def test_a_method_that_raises_fails_and_is_never_stored(update, expected, capsys, monkeypatch):
    before = pd.read_csv(expected)
    monkeypatch.setattr(ClassDistance, "__call__", lambda *_: 1 / 0)
    assert not run_checks(update, only("digits", "c2b"), expected)
    assert "got ZeroDivisionError" in capsys.readouterr().out
    assert pd.read_csv(expected).equals(before)


def test_a_figure_on_one_side_only_fails_until_updated(expected, capsys):
    assert not run_checks(False, only("digits", "prior"), expected)
    shown = capsys.readouterr().out
    assert "expected nothing" in shown
    assert "got nothing" in shown
    assert run_checks(True, only("digits", "prior"), expected)
    assert run_checks(False, only("digits", "prior"), expected)


def test_absent_or_other_data_is_skipped_and_not_passed(expected, capsys, monkeypatch, tmp_path):
    for name in ("SUPERBAG_DATA", "SUPERBAG_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    pd.read_csv(expected).assign(bags="other").to_csv(expected, index=False)
    assert run_checks(False, only("musk1", "c2b") | only("digits", "c2b", is_drawn=True), expected)
    assert "0 passed, 0 failed, 2 skipped" in capsys.readouterr().out


def test_a_selection_is_checked_and_updated_alone(expected):
    committed = pd.read_csv(EXPECTED)
    is_selected = committed.eval("dataset == 'digits' and method == 'prior'")
    wrong = committed.assign(value=committed["value"] + 0.5)
    wrong.to_csv(expected, index=False)
    selection = {"path": expected, "only": ["digits"], "methods": ["prior"]}
    assert not run_checks(False, **selection)
    assert run_checks(True, **selection)
    assert run_checks(False, **selection)
    right_where_selected = wrong["value"].where(~is_selected, committed["value"])
    pd.testing.assert_frame_equal(pd.read_csv(expected), wrong.assign(value=right_where_selected))
