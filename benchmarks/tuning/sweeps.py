"""Whole sweeps in memory: the real planner and statistics, with runs that are looked up in a table."""

from __future__ import annotations

import heapq
import itertools
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from benchmarks.tuning.tables import Cell
from orchestrator._planning.objective import Objective
from orchestrator._planning.plan import Plan
from orchestrator._planning.planner import Planner
from orchestrator._statistics import effects, runs, scales, tuning
from orchestrator._storage.records import Job, Record
from search_spaces import Space, label


def looked_up(settings: Mapping[str, Any], run: Any) -> dict[str, float]:
    """Only gives the plan an objective to name. `Swept` looks the runs up itself."""
    return {}


def space_of(cells: Sequence[Cell], number: int, tune: Mapping[str, Any], **keys: Any) -> Space:
    """`number` sets all random numbers."""
    factors = {name: list(dict.fromkeys(cell.levels[name] for cell in cells)) for name in cells[0].levels}
    params = {}
    for name, param in max((cell.params for cell in cells), key=len).items():
        users = [cell.levels for cell in cells if name in cell.params]
        when = {key: level for key, level in users[0].items() if all(levels[key] == level for levels in users)}
        params[name] = param.model_dump(exclude_none=True) | {"when": when if len(users) < len(cells) else {}}
    return Space(
        objective=f"{__name__}:looked_up",
        factors=factors,
        fixed={"number": number},
        metric={"select": "val_score", "report": "test_score", "mode": "max"},
        tune={"params": params, "seed": 10 * number, **tune},
        **{"seeds": 3} | keys,
    )


def record(job: Job, scores: Sequence[float]) -> Record:
    """`scores` is a validation curve, and then the test score."""
    *curve, test = map(float, scores)
    bars = itertools.zip_longest(curve, job.thresholds[: len(curve)])
    ends = (index for index, (value, bar) in enumerate(bars) if math.isnan(value) or (bar is not None and value < bar))
    end = next(ends, None)
    status = "ok" if end is None else "diverged" if math.isnan(curve[end]) else "pruned"
    metrics = {"val_score": curve[-1]} | ({"test_score": test} if job.place.phase == "final" else {})
    points = [
        {"step": n, "val_score": None if math.isnan(v) else v}
        for n, v in enumerate(curve[: None if end is None else end + 1])
    ]
    return Record.model_construct(
        **vars(job.place),
        status=status,
        error="NaN" if status == "diverged" else None,
        levels=job.levels,
        params=job.params,
        metrics=metrics if status == "ok" else {},
        curve=points,
    )


@dataclass
class Swept:
    cells: Sequence[Cell]
    space: Space
    slots: int = 1
    distinct: bool = False  # a cell's final runs are different stored trainings, and not drawn with replacement

    def __post_init__(self) -> None:
        """Runs take between a half and one and a half units of time."""
        self.plan = Plan(self.space, Objective(self.space.objective, None), None, {})
        self.planner = planner = Planner(self.plan, {}, {}, lambda *_: None)
        self._by_name = {label(cell.levels): cell for cell in self.cells}
        running: list[tuple[float, str, Job]] = []
        now, self.busy_in_tuning, self.tuning_time = 0.0, 0.0, 0.0
        while True:
            while len(running) < self.slots and (job := planner.take()):
                length = 0.5 + random.Random(job.place.run_id).random()
                heapq.heappush(running, (now + length, job.place.run_id, job))
                self.busy_in_tuning += length * (job.place.phase == "tune")
            if not running:
                break
            now, _, job = heapq.heappop(running)
            self.tuning_time = now if job.place.phase == "tune" else self.tuning_time
            stored_seed = random.Random(job.place.seed).randrange(10**6)
            if self.distinct and job.place.phase == "final":
                stored_seed = job.place.replicate or 0
            planner.finish(record(job, self._by_name[job.place.cell].run(job.params, stored_seed)))

    @cached_property
    def ended(self) -> list[Record]:
        levels = {cell.name: cell.levels for cell in self.plan.cells}
        return [self.planner.records[place.run_id].at(place, levels[place.cell]) for place in self.planner.places]

    @property
    def shortfalls(self) -> list[float]:
        """For each cell, how far its chosen parameters are from its best."""
        chosen = {run.cell: run.params for run in self.ended if run.phase == "final"}
        return [cell.shortfall(chosen.get(name)) for name, cell in self._by_name.items()]

    @property
    def tuning_work(self) -> int:
        """In points of the curves."""
        return sum(len(run.curve) for run in self.planner.records.values() if run.phase == "tune")

    @cached_property
    def tuned(self) -> tuning.Tuning:
        params = {study.name: study.params for study in self.plan.studies}
        return tuning.Tuning(self.plan.space, self.plan.meanings, params, self.ended)

    def mains(self, with_luck: bool = True, gain: float = 0) -> list[effects.Effect]:
        """`gain` is added to the test scores of the cells with `moved`."""

        def final(run: Record) -> Record:
            gained = {"test_score": (run.score("test_score") or 0) + gain} if run.levels.get("moved") else {}
            return run.but(curve=[], metrics=run.metrics | gained)

        space, meanings, luck = self.plan.space, self.plan.meanings, self.tuned.luck if with_luck else None
        finals = [final(run) for run in self.ended if run.phase == "final"]
        table = runs.tabulate(space, meanings, finals, "test_score", space.seeds, (), luck)
        return effects.effects(table, scales.Scale("test_score")).mains
