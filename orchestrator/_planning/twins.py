"""Whether a factor reaches the program at all.

**Twins** are two runs with one seed, which differ in the level of one factor. If their numbers are the same, the
program may not be receiving that factor. Tuning trials and shared seeds give twins for nothing. Where every run has its
own seed, a factor that shows no effect in the first two replicates gets one extra run, a **probe**.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestrator._planning.plan import Plan
from orchestrator._storage.ids import digest
from orchestrator._storage.records import Job, Numbers, Record
from search_spaces import label, spelled

_CLEAR_GAP = 8  # times the distance within a cell. A factor without effect shows such a gap about 1 time in 100
_TIMING = re.compile(r"(?i)time|sec|speed|throughput|latency|elapsed|duration|mem|per_s")


@dataclass(frozen=True)
class Sameness:
    factor: str
    levels: tuple[str, str]

    def __str__(self) -> str:
        first, second = (f"{self.factor}={level}" for level in self.levels)
        return (
            f"{first} and {second} gave identical numbers for the same seed. The program may not be receiving "
            f"{self.factor}. The first line of a run's log shows what it was given."
        )


class Twins:
    """Compares each finished run with the first of its twins."""

    def __init__(self, runs: Iterable[Record] = ()) -> None:
        self._first: dict[tuple[Any, ...], tuple[Record, str]] = {}
        self._same: dict[Sameness, None] = {}
        self._differ: set[Sameness] = set()
        for run in runs:
            self.add(run)

    def add(self, run: Record) -> None:
        if run.status != "ok":
            return
        numbers = digest([_untimed(point) for point in (run.metrics, *run.curve)])
        parts = {factor: hash((factor, spelled(level))) for factor, level in run.levels.items()}
        shared, whole = (run.phase, run.seed, digest(run.params)), sum(parts.values())
        for factor, part in parts.items():
            twin, its_numbers = self._first.setdefault((*shared, factor, whole - part), (run, numbers))
            first, second = sorted(spelled(one.levels[factor]) for one in (twin, run))
            if first != second and twin.run_id != run.run_id:
                found = Sameness(factor, (first, second))
                if numbers == its_numbers:
                    self._same[found] = None
                else:
                    self._differ.add(found)

    def identical(self) -> list[Sameness]:
        """The levels whose twins were all the same. One pair for each factor."""
        return list({s.factor: s for s in reversed(self._same) if s not in self._differ}.values())[::-1]


def _untimed(numbers: Numbers) -> Numbers:
    return {name: value for name, value in numbers.items() if not _TIMING.search(name)}


class Probes:
    """For a command. A function gets its settings as they are."""

    def __init__(self, plan: Plan) -> None:
        cells = [cell.levels for cell in plan.cells if cell.wanted and plan.space.command]
        self._baseline, self._select = label(cells[0]) if cells else "", plan.space.metric.select
        self._finals: dict[tuple[str, int], Job] = {}  # by cell and replicate
        self._neighbours: dict[str, list[str]] = {}  # the cells that differ from it in this factor alone
        for levels in cells:
            changed = [name for name, level in levels.items() if spelled(level) != spelled(cells[0][name])]
            if len(changed) == 1:
                self._neighbours.setdefault(changed[0], []).append(label(levels))

    def planned(self, job: Job) -> None:
        if job.place.phase == "final" and (replicate := job.place.replicate or 0) < 2:
            self._finals[job.place.cell, replicate] = job

    def needed(self, records: Mapping[str, Record]) -> Iterator[Job]:
        """At most one for each factor. The order in which the runs ended changes nothing."""
        finals = self._finals

        def scores(cell: str) -> list[float] | None:
            """None until both runs have ended."""
            runs = [records.get(finals[cell, n].place.run_id) if (cell, n) in finals else None for n in (0, 1)]
            found = [score for run in runs if run and (score := run.score(self._select)) is not None]
            return found if all(runs) else None

        if len(ours := scores(self._baseline) or []) < 2:
            return
        first = finals[self._baseline, 0]
        for cells in self._neighbours.values():
            for cell in cells:
                if (theirs := scores(cell)) is None:
                    break
                job = finals[cell, 0]
                is_alike = (job.params, job.data_fingerprint) == (first.params, first.data_fingerprint)
                is_untold = is_alike and job.place.seed != first.place.seed
                if is_untold and len(theirs) == 2 and not _are_apart(ours, theirs):
                    seed, run_id = first.place.seed, digest([job.place.run_id, first.place.seed])
                    yield replace(job, place=job.place.but(run_id=run_id, seed=seed, replicate=None))
                    break


def _are_apart(a: Sequence[float], b: Sequence[float]) -> bool:
    return abs(sum(a) - sum(b)) / 2 > _CLEAR_GAP * max(abs(a[0] - a[1]), abs(b[0] - b[1]))
