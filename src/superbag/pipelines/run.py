"""The first node, and what it hands to all the others."""

from __future__ import annotations

import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from superbag.core.errors import InputError
from superbag.experiment.configuration import Configuration, Protocol
from superbag.experiment.workers import Workers
from superbag.pipelines.contents import PIPELINES
from superbag.tracking import runs


@dataclass(frozen=True)
class Run:
    """What every node of one ``kedro run`` shares."""

    pipeline: str
    configuration: Configuration
    protocols: dict[str, Protocol]  # of the data sets that take part
    folder: Path
    tracking_uri: str
    experiment: str
    group: str

    @property
    def workers(self) -> Workers:
        return Workers(self.configuration.n_jobs, self.configuration.cluster)

    def __deepcopy__(self, memo: dict[int, Any]) -> Run:
        return self


class Absent(NamedTuple):
    """Flows on in place of a data set that does not take part."""

    reason: str


def start(pipeline: str, parameters: dict[str, Any]) -> Run:
    """Check the parameters and open the experiment, before any long work."""
    configuration = Configuration.parse(parameters, list(PIPELINES))
    datasets = configuration.only or PIPELINES[pipeline]
    if foreign := [name for name in datasets if name not in PIPELINES[pipeline]]:
        raise InputError(f"only: {pipeline} has no {foreign[0]!r}. It has: {', '.join(PIPELINES[pipeline])}.")
    protocols = {name: configuration.protocol_for(pipeline, name) for name in datasets}
    for protocol in protocols.values():
        protocol.check_plug_ins()
    if not any(protocol.selection(name) for name, protocol in protocols.items()):
        raise InputError("These methods and variants select nothing to run.")
    client = runs.connect()
    experiment = runs.experiment_id(client, pipeline)
    runs.close_abandoned_runs(client, experiment)
    group = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {uuid.uuid4().hex[:4]}"
    return Run(pipeline, configuration, protocols, Path.cwd(), runs.tracking_uri(), experiment, group)
