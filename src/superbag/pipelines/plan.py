"""Before the first node runs: check the parameters, and tell the catalog's outputs what this run makes."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kedro.io import MemoryDataset

from superbag.core.errors import InputError
from superbag.core.writing import check_can_write
from superbag.datasets import DATASETS
from superbag.estimators.registry import NO_VARIANT
from superbag.experiment.cross_validation import Result
from superbag.experiment.evaluation import long_table
from superbag.experiment.folds import TrainingFolds
from superbag.experiment.progress import Job
from superbag.experiment.protocol import Protocol
from superbag.experiment.workers import Workers
from superbag.pipelines import provenance as made_from
from superbag.pipelines.catalog_datasets import Output, ReportOutput
from superbag.pipelines.configuration import Configuration
from superbag.pipelines.ingestion.nodes import LEFT_OUT
from superbag.pipelines.namespace import Namespace, namespaces_of
from superbag.pipelines.provenance import Stamp
from superbag.pipelines.registry import COMPARE, OWN_DATA, PIPELINES, report_folder
from superbag.pipelines.reporting.pipeline import TABLES
from superbag.pipelines.training.nodes import fits_per_fold
from superbag.pipelines.training.pipeline import OUR_METHODS, PLUG_INS_WORD
from superbag.tasks import REGRESSION

_STAMPS = Path("data", "stamps")
_REPORT_TABLES = ("results.csv", "details.csv", "predictions.csv", "verdicts.csv", "claims.csv")


def checked_protocols(pipeline: str, configuration: Configuration) -> dict[str, Protocol]:
    """The protocols of the data sets that take part."""
    datasets = configuration.only or PIPELINES[pipeline]
    if foreign := [name for name in datasets if name not in PIPELINES[pipeline]]:
        raise InputError(f"only: {pipeline} has no {foreign[0]!r}. It has: {', '.join(PIPELINES[pipeline])}.")
    protocols = {name: configuration.protocol_for(pipeline, name) for name in datasets}
    for protocol in protocols.values():
        protocol.check_plug_ins(REGRESSION)  # which asks the least of them: the task comes with the data
    if not any(protocol.selection() for name, protocol in protocols.items()):
        raise InputError("These methods and variants select nothing to run.")
    return protocols


@dataclass(frozen=True)
class Preparation:
    pipeline: str
    configuration: Configuration
    catalog: Any
    project: Path
    # Filled by ``apply``.
    outputs: list[Output] = field(default_factory=list)
    read_options: dict[str, dict[str, Any]] = field(default_factory=dict)  # of the user's own sets
    jobs: dict[str, dict[Job, int]] = field(
        default_factory=dict
    )  # the folds behind each entry of predictions

    def apply(self) -> None:
        protocols = checked_protocols(self.pipeline, self.configuration)
        metrics = []
        for namespace in namespaces_of(self.pipeline):
            if namespace.dataset in protocols:
                metrics += self._stamp_stages(namespace, protocols[namespace.dataset])
            else:
                self._leave_out(namespace)
        names = [f"{self.pipeline}.{kind}" for kind in (*TABLES, "report")]
        self._place_report([self.catalog.get(name) for name in names])
        for name in names:
            self._stamp(name, {"data sets": list(protocols), "name": self.configuration.name}, metrics)

    def _stamp_stages(self, namespace: Namespace, protocol: Protocol) -> list[Stamp]:
        bags = self._stamp(namespace.entry("bags"), self._source(namespace, protocol), [])
        folds = self._stamp(namespace.entry("folds"), made_from.folds(self.configuration, protocol), bags)
        super_bags = self._stamp(namespace.entry("super_bags"), {}, folds)
        selection = protocol.selection()
        methods = {word: [pair[0]] * (pair in selection) for word, pair in OUR_METHODS.items()}
        trained = []
        for word, names in (methods | {PLUG_INS_WORD: protocol.plug_ins}).items():
            entry = namespace.entry(f"{word}_predictions")
            if names:
                pairs = [OUR_METHODS[word]] if word in OUR_METHODS else [(name, NO_VARIANT) for name in names]
                self.jobs[entry] = {
                    namespace.job(*pair): protocol.folds * protocol.repeats * fits_per_fold(namespace, *pair)
                    for pair in pairs
                }
                trained += self._stamp(
                    entry, made_from.predictions(self.configuration, protocol, names), super_bags
                )
            else:
                self.catalog[entry] = MemoryDataset([])  # no file is written, and an earlier one stays
        labels = " ".join(Result(namespace.dataset, *pair).label for pair in selection)
        predictions = self._stamp(namespace.entry("predictions"), {"methods": labels}, trained)
        return self._stamp(
            namespace.entry("metrics"),
            {"headline": protocol.headline, "positive": protocol.positive},
            predictions,
        )

    def _source(self, namespace: Namespace, protocol: Protocol) -> dict[str, Any]:
        if namespace.dataset in DATASETS:
            return made_from.named_set(namespace.dataset, protocol)
        if namespace.dataset == OWN_DATA:
            options = dict(self.configuration.source)
            path = options.pop("path", None)
        else:
            entry = self.catalog[namespace.dataset]
            entry.workers = Workers(self.configuration.n_jobs, self.configuration.cluster)
            path, options = entry.path, entry.load_args
        self.read_options[namespace.dataset] = dict(options)
        if path is not None:
            self._check_report_spares(Path(str(path)).expanduser())
        return made_from.own_set(path, options)

    def _stamp(self, name: str, settings: dict[str, Any], inputs: list[Stamp]) -> list[Stamp]:
        """The stamps that later outputs depend on: its own, unless the user gave it a dataset of hers."""
        output = self.catalog.get(name)
        if not isinstance(output, Output):
            return inputs
        output.stamp = Stamp(name, self.project / _STAMPS / f"{name}.json", settings, inputs, output.folder)
        check_can_write(output.folder)
        check_can_write(output.stamp.path.parent)
        self.outputs.append(output)
        return [output.stamp]

    def _leave_out(self, namespace: Namespace) -> None:
        """Its nodes pass on nothing, and its stored outputs stay as they are."""
        nothing = {
            "bags": LEFT_OUT,
            "folds": [],
            "super_bags": TrainingFolds([]),
            "predictions": [],
            "metrics": long_table([]),
            **{f"{word}_predictions": [] for word in (*OUR_METHODS, PLUG_INS_WORD)},
        }
        for kind, value in nothing.items():
            self.catalog[namespace.entry(kind)] = MemoryDataset(value)
        if namespace.dataset not in DATASETS:
            self.catalog[namespace.dataset] = MemoryDataset(LEFT_OUT)

    def _place_report(self, outputs: list[Any]) -> None:
        """A report on the user's data, or in a folder of her choice, never overwrites a file."""
        name, output = self.configuration.name, self.configuration.output
        is_moved = name is not None or output is not None
        if not is_moved and self.pipeline != COMPARE:
            return
        folder = report_folder(self.pipeline, name, output)
        for each in (each for each in outputs if isinstance(each, ReportOutput)):
            if is_moved:
                each.path = folder / each.path.relative_to(each.folder)
            each.keeps_earlier = True

    def _check_report_spares(self, source: Path) -> None:
        if (output := self.configuration.output) is None:
            return
        folder = report_folder(self.pipeline, output=output).resolve()
        is_replaced = source.resolve().parent == folder and source.name in _REPORT_TABLES
        if is_replaced or folder.is_relative_to(source.resolve()):
            raise InputError(
                f"A report in {output} would disturb the input {source}. Give output= another folder."
            )
