"""The time on the clock that --max-hours allows."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from orchestrator._planning.agenda import Agenda
from orchestrator._running.pace import Pace
from orchestrator._storage.records import Job

_LAST_CHECKPOINT_SECONDS = 30
_MARGIN = 1.1  # on the expected time of a replicate


class Allowance:
    """Final runs go replicate by replicate, so comparisons are balanced whenever a replicate is complete.

    In the second half of the time, one is therefore begun only if all of its runs are expected to finish. In the
    first half it always is, so that each command gets something done.
    """

    def __init__(self, hours: float | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds, self._clock = math.inf if hours is None else 3600 * hours, clock
        self._end = clock() + self._seconds
        self._begun: int | None = None  # the highest replicate
        self._closed = False

    @property
    def seconds_left(self) -> float:
        return self._end - self._clock()

    @property
    def last_checkpoint_at(self) -> float:
        """When running runs should save their state, in seconds since the epoch."""
        return time.time() + self.seconds_left - min(_LAST_CHECKPOINT_SECONDS, self._seconds / 10)

    def admits(self, job: Job, agenda: Agenda, pace: Pace, slots: int) -> bool:
        if job.place.phase != "final":
            return True
        replicate = job.place.replicate or 0
        if self._begun is None:
            stored = (p.replicate or 0 for p in agenda.places if p.phase == "final" and p.run_id in agenda.records)
            self._begun = max(stored, default=0)
        if replicate > self._begun and not self._closed:
            runs = (replicate + 1) * sum(cell.wanted for cell in agenda.plan.cells) - agenda.counts()["final"][0]
            needed = pace.seconds_for({"final": runs}, slots) or 0
            self._closed = self.seconds_left < min(_MARGIN * needed, self._seconds / 2)
            if not self._closed:
                self._begun = replicate
        return replicate <= self._begun
