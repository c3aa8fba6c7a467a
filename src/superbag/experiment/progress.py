"""One bar for a whole run, with the time left.

Whichever thread or process fits a method notes its folds in a journal, which is a file. The main process
reads the journal, and draws the bar.
"""

from __future__ import annotations

import json
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from superbag.experiment.time_left import ENDED, Forecast, Job, Note

_SECONDS_BETWEEN_READS = 0.2
_SECONDS_BEFORE_BAR = 1
# In a log every drawing stays. So the next line waits for a quarter of the time so far, within these bounds.
_LOG_WAIT_SHARE, _SHORTEST_LOG_WAIT, _LONGEST_LOG_WAIT = 0.25, 15, 600
_INTERRUPTED = "interrupted"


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
