import pytest
import yaml

from superbag import make_method
from superbag.core.errors import InputError
from superbag.datasets import DATASETS
from superbag.pipelines.configuration import Configuration
from superbag.pipelines.launch import default_conf
from superbag.pipelines.registry import PIPELINES
from superbag.reproduction.published import published_on


def configured(**changes):
    parameters = {}
    for path in (default_conf() / "base").glob("parameters*.yml"):
        parameters |= yaml.safe_load(path.read_text(encoding="utf-8"))
    return Configuration.parse(parameters | changes, list(PIPELINES))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sead": 1}, "sead: there is no such key"),
        ({"protocol": {"fold": 3}}, "protocol.fold: there is no such key"),
        ({"protocol": {"folds": 1}}, "protocol.folds"),
        ({"methods": "c2b idd"}, "no method 'idd'"),
        ({"variants": "papr"}, "no variant 'papr'"),
        ({"datasets": {"musk3": {}}}, "data set 'musk3'"),
        ({"protocol": {"estimators": {"isd": {"gama": 1}}}}, "no parameter 'gama'"),
        ({"protocol": {"estimators": {"isd": {"gamma": -1}}}}, "gamma must be"),
    ],
)
def test_a_mistyped_parameter_is_an_error(changes, message):
    with pytest.raises(InputError, match=message):
        configured(**changes)


def test_the_grids_in_conf_are_the_librarys_defaults():
    for name, parameters in configured().defaults.estimators.items():
        defaults = make_method(name)["estimator"].get_params()
        for key, value in parameters.items():
            assert value == pytest.approx(defaults[key])


def test_every_data_set_has_an_entry():
    assert set(configured().datasets) == set(DATASETS)


def test_later_layers_win():
    assert configured().protocol_for("benchmark", "musk1").folds == 5
    assert configured().protocol_for("records", "musk1").folds == 10
    protocol = configured(protocol={"folds": 3}, methods="isd, dd").protocol_for("records", "musk1")
    assert (protocol.folds, protocol.repeats) == (3, 5)
    assert protocol.selection() == [("isd", "paper"), ("isd", "calibrated"), ("dd", "default")]


@pytest.mark.parametrize("dataset", PIPELINES["reproduce"])
def test_reproduce_runs_every_method_that_a_paper_lists(dataset):
    selected = {method for method, _ in configured().protocol_for("reproduce", dataset).selection()}
    assert {"c2b"} < set(published_on(dataset)["method"]) <= selected
