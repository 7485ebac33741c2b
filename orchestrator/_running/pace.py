"""How long the runs take, and so how long the rest will."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from orchestrator._storage.records import Record

_ENOUGH_RUNS = 3
_LONG_SECONDS = 300  # against a run this long, start-up costs do not matter


class Pace:
    """From the time for which finished runs held their slots.

    The first run of a process also pays for imports, compilation and cold caches. That can be many times a short
    run's own time, so it does not count.
    """

    def __init__(self, stored: Iterable[Record]) -> None:
        earlier = defaultdict(list)
        for record in stored:
            if not record.failed and record.started_at and record.finished_at:
                earlier[record.phase].append(record.finished_at - record.started_at)
        # Which of these were first runs is not known, and a median ignores them.
        self._earlier: dict[str, float] = {
            phase: statistics.median(s) for phase, s in earlier.items() if len(s) >= 2 * _ENOUGH_RUNS
        }
        self._runs: Counter[str] = Counter()
        self._seconds: dict[str, float] = defaultdict(float)

    def add(self, phase: str, seconds: float, cold: bool) -> None:
        if not cold or seconds >= _LONG_SECONDS:
            self._runs[phase] += 1
            self._seconds[phase] += seconds

    def mean(self, phase: str) -> float | None:
        """None until there is enough to go by."""
        if self._runs[phase] >= _ENOUGH_RUNS or self._seconds[phase] >= _LONG_SECONDS:
            return self._seconds[phase] / self._runs[phase]
        return self._earlier.get(phase)

    def seconds_for(self, runs: Mapping[str, int], slots: int) -> float | None:
        """For so many runs of each phase. A phase that has not been timed counts like the other."""
        means = {phase: mean for phase in ("tune", "final") if (mean := self.mean(phase)) is not None}
        if not means or not slots:
            return None
        work = sum(count * means.get(phase, max(means.values())) for phase, count in runs.items())
        return work / max(1, min(slots, sum(runs.values())))
