"""One bar for a whole run, with the time left, when one method's fold may cost a hundred times another's.

Whichever thread or process fits a method notes its folds in a journal, which is a file. The main process
reads the journal, and draws the bar.
"""

from __future__ import annotations

import json
import math
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from superbag.estimators.registry import NO_VARIANT

# What is noted of a job, with a number of folds.
COUNTED = "counted"  # it has this many
STORED = "stored"  # this many will be reused
STARTED = "started"  # this many more are reused, and the others are being fitted
FITTED = "fitted"  # this many more are done
ENDED = "ended"
# A fold's rough cost, in folds of calibrated c2b. Only the ratios matter: a run measures its own pace.
_METHOD_COSTS = {
    ("prior", NO_VARIANT): 0.1,
    ("c2b", "paper"): 0.3,
    ("c2b", "calibrated"): 1,
    ("c2b-m", "paper"): 50,
    ("c2b-m", "calibrated"): 10,
    ("c2b-sc", "paper"): 4,
    ("m3i", "paper"): 4,
    ("auto", NO_VARIANT): 10,
}
_USUAL_METHOD_COST = 4
# Likewise for the public sets that take far longer than Musk1 or the digits.
_SET_COSTS = {
    "musk2": 5,
    "corel20": 8,
    "scene": 8,
    "reuters": 8,
    "voc": 15,
    "corel5k": 30,
    "corel5k_tokens": 30,
    "corel5k_tokens_20": 8,
}
# The first folds also pay for compiling and loading. So a forecast waits for this share, or this long.
_SHARE_BEFORE_FORECAST, _SECONDS_TO_SETTLE = 0.02, 60
_SECONDS_BETWEEN_READS = 0.2
_SECONDS_BEFORE_BAR = 1
# In a log every drawing stays. So the next line waits for a quarter of the time so far, within these bounds.
_LOG_WAIT_SHARE, _SHORTEST_LOG_WAIT, _LONGEST_LOG_WAIT = 0.25, 15, 600
_INTERRUPTED = "interrupted"


class Job(NamedTuple):
    """One method on all the folds of a data set."""

    pipeline: str
    dataset: str
    method: str
    variant: str

    @property
    def fold_cost(self) -> float:
        method_cost = _METHOD_COSTS.get((self.method, self.variant), _USUAL_METHOD_COST)
        return method_cost * _SET_COSTS.get(self.dataset, 1)


class Note(NamedTuple):
    job: Job
    event: str
    folds: int
    time: float


@dataclass
class _Tally:
    folds: int
    stored: int = 0
    reused: int = 0
    fitted: int = 0
    seconds: float = 0  # its share of the time in which its fitted folds were made
    is_running: bool = False
    has_ended: bool = False

    @property
    def to_fit(self) -> int:
        return 0 if self.has_ended else max(self.folds - max(self.stored, self.reused) - self.fitted, 0)


class Forecast:
    """Weighs the folds that are left by their rough costs, and by the pace of those that were fitted.

    ``at_once`` is how many folds of one job are fitted side by side.
    """

    def __init__(self, planned_folds: Mapping[Job, int], at_once: int = 1) -> None:
        self._at_once = at_once
        self._tallies = {job: _Tally(folds) for job, folds in planned_folds.items()}
        self._start: float | None = None
        self._last_fit = 0.0

    def take(self, note: Note) -> None:
        if (tally := self._tallies.get(note.job)) is None:
            return
        if note.event == COUNTED:
            tally.folds = note.folds
        elif note.event == STORED and not tally.is_running:  # else it counts folds of this very run
            tally.stored = note.folds
        elif note.event == STARTED:
            tally.reused += note.folds
            tally.is_running = True
            if self._start is None:
                self._start = self._last_fit = note.time
        elif note.event == FITTED:
            tally.fitted += note.folds
            self._share_out(note.time - self._last_fit)
            self._last_fit = note.time
        elif note.event == ENDED:
            tally.is_running, tally.has_ended = False, True

    def _share_out(self, seconds: float) -> None:
        """Under a parallel runner, several jobs spend the same seconds."""
        running = [tally for tally in self._tallies.values() if tally.is_running]
        for tally in running:
            tally.seconds += seconds / len(running)

    @property
    def is_over(self) -> bool:
        return all(tally.has_ended for tally in self._tallies.values())

    @property
    def current(self) -> str:
        """The jobs that are being fitted, in words."""
        running = [job for job, tally in self._tallies.items() if tally.is_running]
        return ", ".join(
            f"{job.dataset}: {job.method}" + ("" if job.variant == NO_VARIANT else f" ({job.variant})")
            for job in running
        )

    def folds(self) -> tuple[int, int]:
        """How many are behind us, and how many there are."""
        tallies = self._tallies.values()
        done = sum(tally.folds if tally.has_ended else tally.reused + tally.fitted for tally in tallies)
        return done, sum(tally.folds for tally in tallies)

    def elapsed(self, now: float) -> float:
        return 0 if self._start is None else now - self._start

    def seconds_left(self, now: float) -> float | None:
        """None while too little has been fitted to tell."""
        cost_done = sum(job.fold_cost * tally.fitted for job, tally in self._tallies.items())
        cost_left = sum(job.fold_cost * tally.to_fit for job, tally in self._tallies.items())
        is_early = cost_done < _SHARE_BEFORE_FORECAST * cost_left and self.elapsed(now) < _SECONDS_TO_SETTLE
        if cost_done == 0 or is_early:
            return None
        paces = self._paces_by_set()
        waited = now - self._last_fit
        return sum(self._seconds_left_of(job, paces[job.dataset], waited) for job in self._tallies)

    def _seconds_left_of(self, job: Job, usual_pace: float, waited: float) -> float:
        tally = self._tallies[job]
        seconds = tally.to_fit * job.fold_cost * (self._pace_of([job]) or usual_pace)
        if not tally.is_running:
            return seconds
        # If the folds under way are overdue, those that follow will take at least as long.
        later_rounds = math.ceil(tally.to_fit / self._at_once) - 1
        return max(seconds - waited, waited * later_rounds, 0)

    def _paces_by_set(self) -> dict[str, float]:
        """A data set on which nothing has been fitted yet gets the whole run's."""
        whole_run = self._pace_of(self._tallies)
        return {
            dataset: self._pace_of(job for job in self._tallies if job.dataset == dataset) or whole_run
            for dataset in {job.dataset for job in self._tallies}
        }

    def _pace_of(self, jobs: Iterable[Job]) -> float:
        """Seconds per unit of cost; 0 if none of their folds has been fitted."""
        fitted = {job: self._tallies[job] for job in jobs if self._tallies[job].fitted}
        cost = sum(job.fold_cost * self._folds_paid_for(tally) for job, tally in fitted.items())
        return sum(tally.seconds for tally in fitted.values()) / cost if cost else 0

    def _folds_paid_for(self, tally: _Tally) -> int:
        """When a job's first fold ends, those that began beside it are nearly done too."""
        return max(tally.fitted, min(self._at_once, tally.fitted + tally.to_fit))


@dataclass(frozen=True)
class Journal:
    """Where the work on ``job`` is noted. Without a path, nothing is."""

    path: Path | None = None
    job: Job | None = None

    def about(self, job: Job) -> Journal:
        return replace(self, job=job)

    def note(self, event: str, folds: int = 0) -> None:
        if self.path is None or self.job is None:
            return
        # A line is appended whole, whoever else writes. A bar is not worth failing a run for.
        with suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([self.job, event, folds, time.time()]) + "\n")

    @contextmanager
    def to_its_end(self) -> Iterator[None]:
        """The job is over after this, whether it finished, failed or had nothing to do."""
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            self.note(_INTERRUPTED)
            raise
        finally:
            self.note(ENDED)


class Display:
    """A bar on a terminal; in a log, a plain line now and then."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._bar: tqdm | None = None
        self._share = self._advanced_at = 0.0
        self._next_drawing: float = _SECONDS_BEFORE_BAR if self._is_terminal else _SHORTEST_LOG_WAIT

    def show(self, forecast: Forecast, now: float) -> None:
        elapsed = forecast.elapsed(now)
        if elapsed < self._next_drawing:
            return
        left = forecast.seconds_left(now)
        self._advance(elapsed, left)
        outlook = "" if left is None else f", about {tqdm.format_interval(left)} left"
        done, total = forecast.folds()
        text = f"{done}/{total} folds in {tqdm.format_interval(elapsed)}{outlook}. {forecast.current}"
        if self._is_terminal:
            self._draw(text)
        else:
            print(f"{self._share:4.0%} {text}", file=sys.stderr, flush=True)
            wait = min(max(_LOG_WAIT_SHARE * elapsed, _SHORTEST_LOG_WAIT), _LONGEST_LOG_WAIT)
            self._next_drawing = elapsed + wait

    def _advance(self, elapsed: float, left: float | None) -> None:
        """At the speed that fills the bar when the time is up, so that it never goes back."""
        if left is not None:
            step = elapsed - self._advanced_at
            self._share += (1 - self._share) * step / (step + max(left, _SECONDS_BETWEEN_READS))
            self._advanced_at = elapsed

    def _draw(self, text: str) -> None:
        if self._bar is None:
            layout = "{percentage:3.0f}%|{bar:12}| {desc}"
            self._bar = tqdm(desc=text, total=1, bar_format=layout, leave=False, dynamic_ncols=True)
        self._bar.n = self._share
        self._bar.set_description_str(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def say_above_bar(text: str) -> None:
    with tqdm.external_write_mode():
        print(text, flush=True)


@contextmanager
def showing_progress(planned_folds: Mapping[Job, int], at_once: int) -> Iterator[Journal]:
    """Show how far the jobs are, from the start of the first to the end of the last."""
    forecast, stop = Forecast(planned_folds, at_once), threading.Event()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "journal")
        path.touch()
        follower = threading.Thread(target=_follow, args=(path, forecast, stop), daemon=True)
        follower.start()
        try:
            yield Journal(path)
        finally:
            stop.set()
            follower.join()


def _follow(path: Path, forecast: Forecast, stop: threading.Event) -> None:
    display, unread = Display(), ""
    with path.open(encoding="utf-8") as journal:
        is_last_read = False
        while not is_last_read:
            is_last_read = stop.wait(_SECONDS_BETWEEN_READS)
            *lines, unread = (unread + journal.read()).split("\n")
            for job, event, folds, when in map(json.loads, lines):
                forecast.take(Note(Job(*job), event, folds, when))
                is_last_read |= event == _INTERRUPTED or forecast.is_over
            if not is_last_read:
                display.show(forecast, time.time())
    display.close()
