"""The table of final runs from which all statistics start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from orchestrator._statistics.contrasts import Code, Weights
from orchestrator._statistics.design import Design
from orchestrator._statistics.estimates import Estimates, estimate, with_tuning_luck
from orchestrator._statistics.pairing import Pairing
from orchestrator._statistics.sequential import Look
from orchestrator._storage.manifest import Meanings
from orchestrator._storage.records import Numbers, Record, tells_of_full_disk
from search_spaces import Space, Template

Luck = Callable[[str], Mapping[Code, np.ndarray]]
"""For a metric, joint draws of how much it would change in each tuned cell if the tuning were perfect."""


@dataclass(frozen=True)
class FinalRun:
    """One that finished with a score."""

    code: Code
    block: int
    """Runs in one block have their luck in common: the same seed, or under `repeat` the same tuning or split."""
    run_id: str
    metrics: Numbers
    curve: Sequence[Numbers] = ()
    seconds: float | None = None


@dataclass(frozen=True)
class RunTable:
    design: Design
    runs: Sequence[FinalRun]
    failed: Mapping[Code, int] = field(default_factory=dict)
    """How many further runs of each cell ended without a score, for a reason of their own."""
    look: Look = field(default_factory=Look)
    luck: Luck | None = None

    @cached_property
    def by_cell(self) -> dict[Code, list[FinalRun]]:
        found: dict[Code, list[FinalRun]] = {}
        for run in self.runs:
            found.setdefault(run.code, []).append(run)
        return dict(sorted(found.items()))

    @cached_property
    def pairing(self) -> Pairing:
        return Pairing.of([(run.code, run.block, run.run_id) for run in self.runs])

    def values(self, metric: str) -> np.ndarray:
        """One for each run; NaN where it lacks the metric."""
        return np.array([run.metrics.get(metric) for run in self.runs], float)

    def shortfalls(self, metric: str) -> np.ndarray:
        """[rows, draws] of `luck`, by the rows of `pairing`."""
        by_cell = self.luck(metric) if self.luck and self.runs else {}
        found = np.zeros((len(self.pairing.counts), max(map(len, by_cell.values()), default=1)))
        for code, row in self.pairing.rows.items():
            found[row] = by_cell.get(code, 0)
        return found

    def estimate(self, metric: str, contrasts: Sequence[Weights]) -> Estimates:
        found = estimate(self.pairing, self.values(metric), contrasts)
        return with_tuning_luck(found, self.shortfalls(metric))


def tabulate(
    space: Space,
    meanings: Meanings,
    finals: Iterable[Record],
    metric: str,
    replicates: int,
    never_tuned: Iterable[Code] = (),
    luck: Luck | None = None,
) -> RunTable:
    """`never_tuned` has a cell once for each final run that it did not get, since all its trials failed."""
    design = design_of(space, meanings)
    runs, failed = [], Counter(never_tuned)
    # A program that is not given the seed may have a fixed one, which only a second run of a cell would show.
    by_replicate = space.repeat or (replicates == 1 and space.command and "seed" not in Template(space.command).names)
    for run in finals:
        code, needed = design.code(run.levels), (space.metric.select, metric)
        if all(run.score(name) is not None for name in needed):
            block = run.replicate or 0 if by_replicate else run.seed
            runs.append(FinalRun(code, block, run.run_id, run.metrics, run.curve, run.seconds))
        elif run.failed:
            failed[code] += not tells_of_full_disk(run.error or "")
        elif run.status == "ok":
            failed[code] += all(name in run.metrics for name in needed)  # so one of them is NaN
    auto = space.auto_seeds
    return RunTable(design, runs, +failed, Look(auto.min, replicates, auto.max) if auto else Look(), luck)


def design_of(space: Space, meanings: Meanings) -> Design:
    return Design(
        space.factors, meanings.conditions, space.design == "fractional", space.too_short, bool(space.variants)
    )
