"""What each part of the best cell adds. These are picked after seeing the results, so they get no verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator._statistics.best import scores
from orchestrator._statistics.contrasts import Code, difference, with_level
from orchestrator._statistics.runs import RunTable
from orchestrator._statistics.scales import Scale
from orchestrator._statistics.verdicts import Hypothesis, judge


@dataclass(frozen=True)
class Step:
    part: tuple[int, int] | None  # the factor and its level in the best cell; None for the baseline itself
    code: Code
    mean: float
    change: float
    ci_low: float
    ci_high: float


def ladder(table: RunTable, selecting: Scale, reported: Scale, winner: Code) -> list[Step]:
    """From the baseline to the winner, adding at each step the part that gains most on the selection metric."""
    rungs = _climb(scores(table, selecting), table.design.baseline_of(winner), winner)
    below = [None, *(code for _, code in rungs)]
    return _steps(table, reported, winner, [(*rung, start) for rung, start in zip(rungs, below, strict=False)])


def removals(table: RunTable, reported: Scale, winner: Code) -> list[Step]:
    """The winner with each part set back to its baseline level."""
    factors = [factor for factor, level in enumerate(winner) if level and not table.design.is_condition(factor)]
    return _steps(table, reported, winner, [(factor, with_level(winner, factor, 0), winner) for factor in factors])


def _steps(
    table: RunTable, scale: Scale, winner: Code, moves: Sequence[tuple[int | None, Code, Code | None]]
) -> list[Step]:
    """Each move is the factor that it changes, the cell that it leads to, and the one that it starts from."""
    means = {code: scale.sign * score for code, score in scores(table, scale).items()}
    family = [Hypothesis(difference(to, start) if start is not None and to in means else {}) for _, to, start in moves]
    return [
        Step(
            None if factor is None else (factor, winner[factor]),
            to,
            means.get(to, math.nan),
            found.estimate,
            found.ci_low,
            found.ci_high,
        )
        for (factor, to, _), found in zip(moves, judge(table, scale, family), strict=True)
    ]


def _climb(scores: Mapping[Code, float], baseline: Code, winner: Code) -> list[tuple[int | None, Code]]:
    """Each rung with the factor that it changes.

    Empty if the baseline has no result. Only paths whose cells all have one are taken.
    """
    parts = [factor for factor, level in enumerate(winner) if level != baseline[factor]]
    dead_ends: set[Code] = set()

    def climb(code: Code) -> list[tuple[int | None, Code]] | None:
        if code == winner:
            return []
        steps = [(factor, with_level(code, factor, winner[factor])) for factor in parts if not code[factor]]
        steps = [step for step in steps if step[1] in scores and step[1] not in dead_ends]
        for step in sorted(steps, key=lambda step: -scores[step[1]]):
            if (rest := climb(step[1])) is not None:
                return [step, *rest]
        dead_ends.add(code)
        return None

    rungs = climb(baseline) if baseline in scores else None
    return [] if rungs is None else [(None, baseline), *rungs]
