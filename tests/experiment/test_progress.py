"""The bar and the time left, on made-up times."""

import pytest

from superbag.experiment.progress import ENDED, FITTED, STARTED, STORED, Display, Forecast, Job, Note

CHEAP, DEAR = Job("voc", "voc", "c2b", "calibrated"), Job("voc", "voc", "c2b-m", "paper")
RATIO = DEAR.fold_cost / CHEAP.fold_cost


def after_the_cheap_method():
    """Its ten folds took 2 s each."""
    forecast = Forecast({CHEAP: 10, DEAR: 5})
    forecast.take(Note(CHEAP, STARTED, 0, 0))
    for fold in range(1, 11):
        forecast.take(Note(CHEAP, FITTED, 1, 2 * fold))
    forecast.take(Note(CHEAP, ENDED, 0, 20))
    return forecast


def test_a_dear_method_is_forecast_by_its_cost_and_then_by_its_own_pace():
    forecast = after_the_cheap_method()
    assert RATIO > 10
    assert forecast.seconds_left(20) == pytest.approx(5 * 2 * RATIO)
    forecast.take(Note(DEAR, STARTED, 0, 20))
    forecast.take(Note(DEAR, FITTED, 1, 320))
    assert forecast.seconds_left(320) == pytest.approx(4 * 300)
    assert forecast.seconds_left(330) == pytest.approx(4 * 300 - 10)
    assert forecast.seconds_left(320 + 1000) == 3 * 1000  # an overdue fold, and three more like it
    assert forecast.folds() == (11, 15)


def test_the_first_of_two_folds_side_by_side_does_not_double_the_forecast():
    forecast = Forecast({DEAR: 6}, at_once=2)
    forecast.take(Note(DEAR, STARTED, 0, 0))
    forecast.take(Note(DEAR, FITTED, 1, 100))
    assert forecast.seconds_left(100) == pytest.approx(5 * 50)


def test_stored_folds_cost_nothing_and_set_no_pace():
    forecast = after_the_cheap_method()
    forecast.take(Note(DEAR, STORED, 4, 0))
    assert forecast.seconds_left(20) == pytest.approx(2 * RATIO)
    forecast.take(Note(DEAR, STARTED, 4, 20))
    assert forecast.seconds_left(20) == pytest.approx(2 * RATIO)
    assert forecast.folds() == (14, 15)


def test_a_method_that_fails_takes_its_folds_along():
    forecast = after_the_cheap_method()
    assert not forecast.is_over
    forecast.take(Note(DEAR, ENDED, 0, 21))
    assert forecast.is_over
    assert forecast.folds() == (15, 15)


def test_an_hour_leaves_a_few_plain_lines_in_a_log(capsys):
    forecast, display = after_the_cheap_method(), Display()
    forecast.take(Note(DEAR, STARTED, 0, 20))
    for second in range(20, 3600):
        display.show(forecast, second)
    log = capsys.readouterr().err
    assert 5 < log.count("\n") < 30
    assert "\r" not in log
    shares = [int(line.partition("%")[0]) for line in log.splitlines()]
    assert shares == sorted(shares)
    assert "10/15 folds in 00:20, about " in log
    assert "voc: c2b-m (paper)" in log
