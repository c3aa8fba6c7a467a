"""What a run of one pipeline will make, and from what. It is worked out and checked before any node runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from superbag.core.errors import InputError
from superbag.datasets import DATASETS
from superbag.estimators.registry import NO_VARIANT
from superbag.experiment.cross_validation import Result
from superbag.experiment.progress import Job
from superbag.experiment.protocol import Protocol
from superbag.pipelines import provenance
from superbag.pipelines.configuration import Configuration
from superbag.pipelines.namespace import Namespace, namespaces_of
from superbag.pipelines.provenance import Provenance, Stamp
from superbag.pipelines.registry import COMPARE, OWN_DATA, PIPELINES, REPORT_TABLES, report_folder
from superbag.pipelines.reporting.pipeline import TABLES
from superbag.pipelines.training.nodes import fits_per_fold
from superbag.pipelines.training.pipeline import OUR_METHODS, PLUG_INS_WORD
from superbag.tasks import REGRESSION
from superbag.tracking.tracker import Tracker

_STAGE_OUTPUTS = (
    "bags",
    "folds",
    "super_bags",
    *(f"{word}_predictions" for word in (*OUR_METHODS, PLUG_INS_WORD)),
    "predictions",
    "metrics",
)


class OwnSet(NamedTuple):
    """The user's file or folder, and the options of ``read_bags``."""

    path: Path | None
    options: dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """It follows from the parameters, and is the same for a whole run and for any part of it.

    Attributes
    ----------
    protocols : dict
        Those of the data sets that take part.
    own_sets : dict
        Those of them that are the user's.
    outputs : dict
        The provenance of each stored output, by catalog entry. An output comes after its inputs.
    """

    pipeline: str
    configuration: Configuration
    protocols: dict[str, Protocol]
    own_sets: dict[str, OwnSet]
    outputs: dict[str, Provenance]

    @cached_property
    def omitted(self) -> set[str]:
        """The entries of the methods that are not selected, and of the data sets that ``only`` leaves out."""
        namespaces = namespaces_of(self.pipeline)
        stored = {namespace.entry(kind) for namespace in namespaces for kind in _STAGE_OUTPUTS}
        left_out = set(PIPELINES[self.pipeline]) - set(self.protocols)
        return (stored - set(self.outputs)) | (left_out - set(DATASETS))

    @property
    def jobs(self) -> dict[str, dict[Job, int]]:
        """The number of fits behind each training node's output."""
        jobs = {}
        for namespace in namespaces_of(self.pipeline):
            if (protocol := self.protocols.get(namespace.dataset)) is None:
                continue
            for entry, pairs in _selected_by_entry(namespace, protocol).items():
                jobs[entry] = {
                    namespace.job(*pair): protocol.folds * protocol.repeats * fits_per_fold(namespace, *pair)
                    for pair in pairs
                }
        return jobs

    @property
    def keeps_earlier_report(self) -> bool:
        """A report on the user's data, or in a folder of her choice, never overwrites a file."""
        is_moved = self.configuration.name is not None or self.configuration.output is not None
        return is_moved or self.pipeline == COMPARE


class Run(NamedTuple):
    """A plan that is under way: all that the catalog's datasets get to know of their run."""

    plan: Plan
    stamps: Mapping[str, Stamp]  # by catalog entry
    drafts: Path  # where the report is written until it is published
    tracker: Tracker | None  # None if no node of this run logs


def make_plan(pipeline: str, configuration: Configuration, catalog: Any) -> Plan:
    """The catalog is only read, for the files of the user's own sets."""
    protocols = _checked_protocols(pipeline, configuration)
    own_sets = {name: _own_set(name, configuration, catalog) for name in protocols if name not in DATASETS}
    for own_set in own_sets.values():
        _check_report_spares(own_set.path, pipeline, configuration.output)

    namespaces = [namespace for namespace in namespaces_of(pipeline) if namespace.dataset in protocols]
    outputs: dict[str, Provenance] = {}
    for namespace in namespaces:
        dataset = namespace.dataset
        outputs |= _stage_outputs(namespace, configuration, protocols[dataset], own_sets.get(dataset))
    metrics = [namespace.entry("metrics") for namespace in namespaces]
    report = Provenance({"data sets": list(protocols), "name": configuration.name}, metrics)
    outputs |= {f"{pipeline}.{kind}": report for kind in (*TABLES, "report")}
    return Plan(pipeline, configuration, protocols, own_sets, outputs)


def _checked_protocols(pipeline: str, configuration: Configuration) -> dict[str, Protocol]:
    datasets = configuration.only or PIPELINES[pipeline]
    if unknown := [name for name in datasets if name not in PIPELINES[pipeline]]:
        raise InputError(f"only: {pipeline} has no {unknown[0]!r}. It has: {', '.join(PIPELINES[pipeline])}.")
    protocols = {name: configuration.protocol_for(pipeline, name) for name in datasets}
    for protocol in protocols.values():
        protocol.check_plug_ins(REGRESSION)  # which asks the least of them: the task comes with the data
    if not any(protocol.selection() for protocol in protocols.values()):
        raise InputError("These methods and variants select nothing to run.")
    return protocols


def _own_set(name: str, configuration: Configuration, catalog: Any) -> OwnSet:
    if name != OWN_DATA:
        return OwnSet(catalog[name].path, dict(catalog[name].load_args))
    options = dict(configuration.source)
    path = options.pop("path", None)
    return OwnSet(None if path is None else Path(str(path)).expanduser(), options)


def _check_report_spares(source: Path | None, pipeline: str, output: str | None) -> None:
    if source is None or output is None:
        return
    folder = report_folder(pipeline, output=output).resolve()
    is_replaced = source.resolve().parent == folder and source.name in REPORT_TABLES
    if is_replaced or folder.is_relative_to(source.resolve()):
        raise InputError(
            f"A report in {output} would disturb the input {source}. Give output= another folder."
        )


def _stage_outputs(
    namespace: Namespace, configuration: Configuration, protocol: Protocol, own_set: OwnSet | None
) -> dict[str, Provenance]:
    """One data set's outputs, each with the settings and the earlier outputs that it depends on."""
    bags, folds, super_bags, predictions, metrics = map(
        namespace.entry, ("bags", "folds", "super_bags", "predictions", "metrics")
    )
    if own_set is None:
        source = provenance.named_set_settings(namespace.dataset, protocol)
    else:
        source = provenance.own_set_settings(own_set.path, own_set.options)
    trained = {}
    for entry, pairs in _selected_by_entry(namespace, protocol).items():
        settings = provenance.training_settings(configuration, protocol, [method for method, _ in pairs])
        trained[entry] = Provenance(settings, [super_bags])
    labels = " ".join(Result(namespace.dataset, *pair).label for pair in protocol.selection())
    return {
        bags: Provenance(source, []),
        folds: Provenance(provenance.fold_settings(configuration, protocol), [bags]),
        super_bags: Provenance({}, [folds]),
        **trained,
        predictions: Provenance({"methods": labels}, list(trained)),
        metrics: Provenance({"headline": protocol.headline, "positive": protocol.positive}, [predictions]),
    }


def _selected_by_entry(namespace: Namespace, protocol: Protocol) -> dict[str, list[tuple[str, str]]]:
    """The selected methods and variants, by the output of the node that trains them."""
    selection = protocol.selection()
    by_word = {word: [pair] for word, pair in OUR_METHODS.items() if pair in selection}
    if protocol.plug_ins:
        by_word[PLUG_INS_WORD] = [(name, NO_VARIANT) for name in protocol.plug_ins]
    return {namespace.entry(f"{word}_predictions"): pairs for word, pairs in by_word.items()}
