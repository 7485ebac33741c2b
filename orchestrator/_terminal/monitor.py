"""What the driver does between runs: show progress, and keep the output folder current."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from orchestrator._running.observer import Observer
from orchestrator._running.state import Point
from orchestrator._storage.amounts import duration, tally
from orchestrator._storage.records import Heartbeat, Job, Record
from orchestrator._storage.store import HEARTBEAT
from orchestrator._terminal.progress import Display

if TYPE_CHECKING:
    from orchestrator._running.ray.dispatcher import Dispatcher

_FAILURES_SHOWN = 5


class _Every:
    """Does something periodically, and more rarely if it would take over a fiftieth of the time."""

    def __init__(self, seconds: float, action: Callable[[], object], first: float = 0) -> None:
        self._seconds, self._action, self._due = seconds, action, time.monotonic() + first

    def __call__(self) -> None:
        if (start := time.monotonic()) >= self._due:
            self._due = start + self._seconds
            self._action()
            now = time.monotonic()
            self._due = now + max(self._seconds, min(50 * (now - start), 20 * self._seconds))


def run_line(job: Job, curve: list[Point], select: str) -> str:
    """A running run's step and latest metric, which is the selection metric once the run has reported that."""
    place = job.place
    name = f"final replicate {place.replicate}" if place.trial is None else f"tune trial {place.trial}"
    news = "no report yet"
    if curve:
        news = f"step {curve[-1]['step']:,.12g}"
        point = next((point for point in reversed(curve) if select in point), curve[-1])
        if metric := (select if select in point else next((key for key in point if key != "step"), None)):
            news += f", {metric} " + ("not finite" if point[metric] is None else f"{point[metric]:.4g}")
    return f"{place.run_id[:8]}  {name}  {news}  {place.cell}"


class Monitor(Observer):
    def __init__(
        self,
        dispatcher: Dispatcher,
        display: Display,
        save_manifest: Callable[[], None],
        save_tables: Callable[[], object],
    ) -> None:
        self._dispatcher, self._display, self._save_manifest = dispatcher, display, save_manifest
        self._line, self._failed, self._saved_places = "", 0, len(dispatcher.agenda.places)
        self._runs: list[str] = []
        self._chores = [_Every(0.5, self._show), _Every(2, self._beat), _Every(60, save_tables, first=60)]

    def tick(self) -> None:
        for chore in self._chores:
            with contextlib.suppress(OSError):  # these only inform; a store that stays down stops the sweep at a result
                chore()

    def ended(self, job: Job, record: Record | None) -> None:
        if record is not None and record.failed:
            self._failed += 1
            if self._failed <= _FAILURES_SHOWN:
                error = record.first_error_line
                self._display.say(f"{record.status}: {record.cell}: {error}  (run {record.run_id})")

    def _show(self) -> None:
        dispatcher = self._dispatcher
        dispatcher.follow()
        self._runs = [run_line(run.job, run.trace.curve, dispatcher.context.select) for run in dispatcher.running]
        counts = dispatcher.agenda.counts()
        parts = [tally(counts), f"{len(self._runs)} running"]
        if self._failed:
            parts.append(f"{self._failed} failed")
        to_do = {phase: planned - done for phase, (done, planned) in counts.items()}
        if (left := dispatcher.pace.seconds_for(to_do, dispatcher.live_slots)) is not None:
            parts.append(f"about {duration(left)} left")
            if dispatcher.allowance.seconds_left < left:
                parts.append(f"stops within {duration(max(0, dispatcher.allowance.seconds_left))}")
        self._line = " | ".join(parts)
        done, planned = map(sum, zip(*counts.values(), strict=True))
        self._display.show(self._line, done, planned, self._runs)

    def _beat(self) -> None:
        if (places := len(self._dispatcher.agenda.places)) != self._saved_places:
            self._save_manifest()
            self._saved_places = places
        self._dispatcher.store.save(HEARTBEAT, Heartbeat(time=time.time(), progress=self._line, runs=self._runs))
