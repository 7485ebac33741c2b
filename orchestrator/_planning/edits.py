"""Which stored runs still count after an edit of the code.

The runs that one earlier version made in one cell form a **group**. One of them is repeated. If the repeat gives the
same numbers, the group stays. If not, it is superseded. A repeat is stored like any run, so all of this follows from
the stored runs alone.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from orchestrator._storage.ids import digest
from orchestrator._storage.records import Job, Numbers, Record, is_timing
from search_spaces import Metric

Group = tuple[str, str]  # a version and a cell


def group_of(run: Record) -> Group:
    return run.code_version, run.cell


class StoredRuns:
    """`kept` and `doubtful` are by key. `taken` holds further ids that a new run must not get."""

    def __init__(
        self,
        records: Mapping[str, Record],
        is_current: Callable[[str], bool],
        vouched_for: Collection[Group],
        metric: Metric,
        taken: Collection[str] = (),
    ) -> None:
        self._taken = {*records, *taken}
        self.doubtful: dict[str, list[Record]] = defaultdict(list)
        current: dict[str, Record] = {}
        groups: dict[Group, list[Record]] = defaultdict(list)
        for run in sorted(records.values(), key=age):
            if is_current(run.code_version):
                current.setdefault(run.key, run)
            elif run.status != "failed":  # the edit may have mended it
                groups[group_of(run)].append(run)

        def agrees(runs: list[Record], phase: str) -> bool | None:
            pairs = [(run, current[run.key]) for run in runs if run.phase == phase and run.key in current]
            return all(_same_numbers(*pair, metric) for pair in pairs) if pairs else None

        kept = list(current.values())
        for group, runs in groups.items():
            # A trial never reaches the test, so it cannot speak for a final run. It can outlive one.
            finals, trials = (True, True) if group in vouched_for else (agrees(runs, "final"), agrees(runs, "tune"))
            stays = {
                "final": False if trials is False else finals,
                "tune": True if finals and trials is None else trials,
            }
            for run in runs:
                if stays[run.phase] is None:
                    self.doubtful[run.key].append(run)
                elif stays[run.phase]:
                    kept.append(run)
        self.kept = {run.key: run for run in sorted(kept, key=age, reverse=True)}  # the first of each key

    def identified(self, job: Job, runs: Mapping[str, Record]) -> Job:
        """With the id of the run that stands for it among `runs`, which are by key, or else with one that is free."""
        key = job.key or job.place.run_id
        ids = (digest([key, count]) if count else key for count in itertools.count())
        run_id = runs[key].run_id if key in runs else next(name for name in ids if name not in self._taken)
        return replace(job, place=job.place.but(run_id=run_id), key=key)

    def repeats(self, jobs: Iterable[Job]) -> list[Job]:
        """One for each group that has a doubtful run among these."""

        def preference(job: Job) -> tuple[bool, bool, int, int]:
            runs, place = self.doubtful[job.key], job.place
            return place.phase != "final", runs[-1].status != "ok", -len(runs), place.trial or place.replicate or 0

        covered: set[Group] = set()
        chosen = []
        for job in sorted((job for job in jobs if self.is_doubtful(job.key)), key=preference):
            if not (groups := set(map(group_of, self.doubtful[job.key]))) <= covered:
                covered |= groups
                chosen.append(self.identified(job, {}))
        return chosen

    def is_doubtful(self, key: str) -> bool:
        return key in self.doubtful and key not in self.kept


def age(run: Record) -> tuple[float, str]:
    return run.finished_at or 0, run.run_id


def _same_numbers(old: Record, new: Record, metric: Metric) -> bool:
    """In the metrics that decide. For a final run also in all others that both have, apart from times."""

    def shown(numbers: Numbers, names: Collection[str]) -> Numbers:
        return {name: numbers.get(name) for name in names if name in deciding or not is_timing(name)}

    def curve(run: Record) -> list[float]:
        return [value for point in run.curve if (value := point.get(metric.select)) is not None]

    deciding = {metric.select, metric.report} if old.phase == "final" else {metric.select}
    names = deciding | (old.metrics.keys() & new.metrics.keys() if old.phase == "final" else set())
    curves = [values for run in (old, new) if (values := curve(run))]
    same_curve = len(curves) < 2 or curves[0] == curves[1]
    return old.status == new.status and shown(old.metrics, names) == shown(new.metrics, names) and same_curve
