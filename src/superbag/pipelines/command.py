"""The shell command that repeats a run, however that run was started and configured."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from kedro.config import OmegaConfigLoader

from superbag.core.spelling import OFF_FLAGS, csv_row
from superbag.experiment.provenance import shown_path, without_secrets
from superbag.pipelines.registry import COMPARE, default_conf

Key = tuple[str, ...]

_PATHS = [
    ("source", "path"),
    ("source", "label_file"),
    ("source", "split_file"),
    ("folds_from",),
    ("output",),
]
_COMPARE_FLAGS: dict[Key, str] = {
    ("protocol", "folds"): "--folds",
    ("protocol", "repeats"): "--repeats",
    ("protocol", "scale"): "--scale",
    ("protocol", "headline"): "--headline",
    ("protocol", "positive"): "--positive",
    ("seed",): "--seed",
    ("folds_from",): "--folds-from",
    ("name",): "--name",
    ("output",): "--output",
}
_READ_OPTIONS_WITHOUT_FLAG = ("labelled", "recipe")
_PLAIN_KEY = re.compile(r"[\w+:-]+")
_PLAIN_TEXT = re.compile(r"[A-Za-z_/]([\w ./:+-]*\w)?")
_NOT_TEXT = ("true", "false", "null", "True", "False", "None", "inf", "Infinity", "NaN")  # to --params


def repeating_command(pipeline: str, parameters: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    """It sets the seed, whatever was ``given`` to this run, and all else that is not as superbag ships it."""
    settings = _settings_to_name(parameters, given)
    is_on_file = pipeline == COMPARE and ("source", "path") in settings
    words = ["compare", _as_argument(settings.pop(("source", "path")))] if is_on_file else ["run", pipeline]
    if methods := settings.pop(("methods",), None):
        words += [
            "--methods",
            ",".join(methods.replace(",", " ").split() if isinstance(methods, str) else methods),
        ]
    others = []
    for key, value in settings.items():
        if is_on_file and (option := _compare_option(key, value)):
            words += option
        else:
            others.append(f"{'.'.join(key)}={_as_setting(value)}")
    return shlex.join(["superbag", *words, *(["--params", ",".join(others)] if others else [])])


def _settings_to_name(parameters: Mapping[str, Any], given: Mapping[str, Any]) -> dict[Key, Any]:
    loader = OmegaConfigLoader(str(default_conf()), base_env="base", default_run_env="base")
    shipped = dict(_leaves(loader["parameters"]))
    # One that was given may undo an override in conf/local, and so counts even if it is as shipped.
    named = {("seed",), *dict(_leaves(given))}
    settings = {
        key: value
        for key, value in _leaves(without_secrets(parameters))
        if key in named or key not in shipped or value != shipped[key]
    }
    settings.pop(("cluster",), None)  # a private address, which changes no result
    return settings | {key: shown_path(str(settings[key])) for key in _PATHS if settings.get(key)}


def _leaves(settings: Mapping[str, Any], parents: Key = ()) -> Iterator[tuple[Key, Any]]:
    """A mapping stays whole if one of its keys, such as a class's name, cannot stand between dots."""
    for name, value in settings.items():
        is_mapping = isinstance(value, Mapping)
        if is_mapping and all(isinstance(key, str) and _PLAIN_KEY.fullmatch(key) for key in value):
            yield from _leaves(value, (*parents, name))
        else:
            yield (*parents, name), value


def _as_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _compare_option(key: Key, value: Any) -> list[str]:
    """The words with which ``superbag compare`` takes a setting; none if only ``--params`` can give it."""
    if key in _COMPARE_FLAGS and value is not None:
        return [_COMPARE_FLAGS[key], str(value)]
    if key[0] != "source" or key[1] in _READ_OPTIONS_WITHOUT_FLAG:
        return []
    name = key[1]
    flag = "--groups" if name == "group_column" else f"--{name.replace('_', '-')}"
    if value is False and name in OFF_FLAGS:
        return [OFF_FLAGS[name]]
    if value is True:
        return [flag]
    if name.endswith(("_columns", "_labels")):
        columns = value if isinstance(value, list) else [value]
        are_names = all(isinstance(column, str) and column and column == column.strip() for column in columns)
        return [flag, csv_row(columns)] if columns and are_names else []
    return [flag, value] if isinstance(value, str) else []


def _as_setting(value: Any) -> str:
    if isinstance(value, str) and _PLAIN_TEXT.fullmatch(value) and value not in _NOT_TEXT:
        return value
    # Within a text, ",a=" would pass for the start of the next setting.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str).replace("=", r"\u003d")
