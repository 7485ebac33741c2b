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
from orchestrator._storage.records import Job, Record, is_timing
from search_spaces import Metric

Group = tuple[str, str]  # a version and a cell


def _group_of(run: Record) -> Group:
    return run.code_version, run.cell


class StoredRuns:
    """`kept` and `doubtful` are by key. `taken` holds further ids that a new run must not get."""

    def __init__(
        self,
        records: Mapping[str, Record],
        is_current: Callable[[str], bool],
        vouched_for: Collection[str],
        metric: Metric,
        taken: Collection[str] = (),
    ) -> None:
        self._taken = {*records, *taken}
        self.doubtful: dict[str, list[Record]] = defaultdict(list)
        self.differing: dict[str, None] = {}  # what told a repeat from its original
        current: dict[str, Record] = {}
        vouched: list[Record] = []
        groups: dict[Group, list[Record]] = defaultdict(list)
        for run in sorted(records.values(), key=_age):
            if is_current(run.code_version):
                current.setdefault(run.key, run)
            elif run.status != "failed":  # the edit may have mended it
                (vouched if run.run_id in vouched_for else groups[_group_of(run)]).append(run)

        def agrees(runs: list[Record], phase: str) -> bool | None:
            pairs = [(run, current[run.key]) for run in runs if run.phase == phase and run.key in current]
            differences = [name for pair in pairs for name in _differences(*pair, metric)]
            self.differing |= dict.fromkeys(differences)
            return not differences if pairs else None

        kept = [*current.values(), *vouched]
        for runs in groups.values():
            # A trial never reaches the test, so it cannot speak for a final run. It can outlive one.
            finals, trials = agrees(runs, "final"), agrees(runs, "tune")
            stays = {
                "final": False if trials is False else finals,
                "tune": True if finals and trials is None else trials,
            }
            for run in runs:
                if stays[run.phase] is None:
                    self.doubtful[run.key].append(run)
                elif stays[run.phase]:
                    kept.append(run)
        self.kept = {run.key: run for run in sorted(kept, key=_age, reverse=True)}  # the first of each key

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
            if not (groups := set(map(_group_of, self.doubtful[job.key]))) <= covered:
                covered |= groups
                chosen.append(self.identified(job, {}))
        return chosen

    def is_doubtful(self, key: str) -> bool:
        return key in self.doubtful and key not in self.kept


def _age(run: Record) -> tuple[float, str]:
    return run.finished_at or 0, run.run_id


def _differences(old: Record, new: Record, metric: Metric) -> list[str]:
    """In the metrics that decide. For a final run also in all others that both have, apart from times."""
    names = {metric.select}
    if old.phase == "final":
        names |= {metric.report, *(name for name in old.metrics.keys() & new.metrics.keys() if not is_timing(name))}
    if old.status != new.status:
        return ["the status"]
    curves = [[point[metric.select] for point in run.curve if metric.select in point] for run in (old, new)]
    changed = [name for name in sorted(names) if old.metrics.get(name) != new.metrics.get(name)]
    return changed or ["the curve"] * (all(curves) and curves[0] != curves[1])
