"""Where folds, grid points and feature extraction run: this machine's cores, or a Dask cluster."""

from __future__ import annotations

import atexit
import math
import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

from superbag.core.errors import InputError
from superbag.core.resources import free_memory, own_threads
from superbag.experiment.importing import collector_paused
from superbag.experiment.stopwatch import without_waiting

Result = TypeVar("Result")

_MOST_PROCESSES_PER_CORE = 1.5


@dataclass(frozen=True)
class Workers:
    """``n_jobs`` cores (-1 for all), unless ``cluster`` is "local" or a Dask scheduler's address."""

    n_jobs: int = 1
    cluster: str | None = None

    @property
    def cores(self) -> int:
        if multiprocessing.parent_process() is not None:  # a parallel runner already shares out the cores
            return 1
        return cpu_count() if self.n_jobs == -1 else self.n_jobs

    def active(self, shared: Sequence[Any] = ()) -> AbstractContextManager[Any]:
        """Within this, ``joblib.Parallel()`` uses these workers. A cluster gets ``shared`` objects once."""
        if self.cluster is None:
            # joblib takes a worker that has loaded torch or a large set for a leak, and replaces it between
            # two tasks. Nothing is lost by that. A worker that dies raises an error.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
            return parallel_config("loky", n_jobs=self.cores, max_nbytes=None, inner_max_num_threads=1)
        return parallel_config(_dask_backend(self.cluster, self.cores, tuple(shared)), n_jobs=-1)

    @contextmanager
    def starting(self, module: str) -> Iterator[None]:
        """While this block runs, the machine's workers start and import ``module``."""
        if self.cluster is not None or self.cores == 1:
            yield
            return
        with self.active():
            started = Parallel(return_as="generator", batch_size=1)([delayed(_import)(module)] * self.cores)
        try:
            yield
        finally:
            list(started)

    def processes_for(self, n_tasks: int, bytes_each: float) -> int:
        """More than the cores, if that leaves none idle in the last round and the whole machine is ours.

        Five tasks on two cores take three rounds, but two and a half if three of them share the cores.
        """
        cores = self.cores
        if self.n_jobs != -1 or self.cluster is not None or n_tasks <= cores:
            return cores
        most = int(min(_MOST_PROCESSES_PER_CORE * cores, free_memory() / bytes_each))
        return next((count for count in range(cores, most + 1) if not 0 < n_tasks % count < cores), cores)

    def map(
        self,
        function: Callable[..., Result],
        tasks: Sequence[tuple[Any, ...]],
        shared: Sequence[Any],
        bytes_each: float = math.inf,
    ) -> Iterator[Result]:
        """Results as they finish. A lone split runs here, and has the workers for its inner work.

        Tasks that only compute, and whose memory is within ``bytes_each``, may take turns on the cores.
        """
        if len(shared) == 1:
            with self.active() if self.cluster else own_threads(self.cores):
                yield from (function(*task) for task in tasks)
            return
        processes = self.processes_for(len(tasks), bytes_each)
        take_turns = processes > self.cores
        # The tasks of a last, incomplete round share the cores that would stand idle.
        last = 0 if self.cluster or take_turns else len(tasks) % self.cores
        threads = [1] * (len(tasks) - last) + [self.cores // max(last, 1)] * last
        with replace(self, n_jobs=processes).active(shared):
            yield from Parallel(return_as="generator_unordered", batch_size=1)(
                delayed(_work)(count, take_turns, function, *task)
                for count, task in zip(threads, tasks, strict=True)
            )


@cache
def _import(module: str) -> None:
    with collector_paused():
        import_module(module)


def _work(threads: int, takes_turns: bool, function: Callable[..., Result], *arguments: Any) -> Result:
    # The same arithmetic on every backend, so that results do not depend on where they ran.
    with (
        own_threads(threads),
        parallel_config("sequential"),
        without_waiting() if takes_turns else nullcontext(),
    ):
        return function(*arguments)


@cache
def _client(cluster: str, cores: int) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "cluster= needs Dask: install superbag with its extra, as in pip install '.[dask]'."
        ) from error
    if cluster == "local":
        client = Client(n_workers=cores, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")
    else:
        try:
            client = Client(cluster)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at cluster={cluster!r}: {error}") from error
    atexit.register(client.close)
    return client


@cache
def _dask_backend(cluster: str, cores: int, shared: tuple[Any, ...]) -> Any:
    """Cached, because a backend sends its shared objects to every worker when it is made."""
    client = _client(cluster, cores)
    with parallel_config("dask", client=client, scatter=list(shared)) as config:
        return config["backend"]
