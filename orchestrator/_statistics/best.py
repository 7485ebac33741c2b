"""The best cell, chosen on the selection metric alone, and how it relates to the others."""

from __future__ import annotations

import math

import pandas as pd
from scipy import stats

from orchestrator._statistics.block import ALPHA, Block, Code, difference
from orchestrator._statistics.effects import with_level


def best(selection: Block, sign: int) -> Code:
    """Among equals, the earliest, which has more factors at their reference."""
    return max(selection.codes, key=lambda code: sign * selection.means[code])


def ties(selection: Block, winner: Code) -> dict[Code, bool | None]:
    """Whether each cell cannot be told from the winner. None where there is no estimate of the noise.

    The winner was picked for being extreme, so the threshold allows for every pair of cells: Tukey's where the
    residual is pooled, and Bonferroni's for the paired test.
    """
    others = [code for code in selection.codes if selection.rows[code] != selection.rows[winner]]
    verdicts: dict[Code, bool | None] = dict.fromkeys(selection.codes, True)
    if not others:
        return verdicts
    gaps, errors, freedom = selection.estimates([difference(winner, code) for code in others])
    cells = len(set(selection.rows.values()))
    if selection.method == "paired t":
        critical = stats.t.isf(ALPHA / (cells * (cells - 1)), freedom)
    else:
        critical = (
            math.nan if math.isnan(freedom) else stats.studentized_range.isf(ALPHA, cells, freedom) / math.sqrt(2)
        )
    for code, gap, threshold in zip(others, gaps, critical * errors, strict=True):
        verdicts[code] = None if math.isnan(threshold) else bool(abs(gap) <= threshold)
    return verdicts


def ladder(selection: Block, sign: int, winner: Code) -> list[tuple[int | None, Code]]:
    """From the baseline to the winner, each rung with the factor it changes: the one that gains most on selection.

    Empty if the baseline has no result. Only paths whose cells all have one are taken.
    """
    parts = [factor for factor, level in enumerate(winner) if level]
    dead_ends: set[Code] = set()

    def climb(code: Code) -> list[tuple[int | None, Code]] | None:
        if code == winner:
            return []
        steps = [(factor, with_level(code, factor, winner[factor])) for factor in parts if not code[factor]]
        steps = [step for step in steps if step[1] in selection.means and step[1] not in dead_ends]
        for step in sorted(steps, key=lambda step: -sign * selection.means[step[1]]):
            if (rest := climb(step[1])) is not None:
                return [step, *rest]
        dead_ends.add(code)
        return None

    baseline = (0,) * len(winner)
    rungs = climb(baseline) if baseline in selection.means else None
    return [] if rungs is None else [(None, baseline), *rungs]


def changes(block: Block, pairs: list[tuple[Code, Code | None]]) -> pd.DataFrame:
    """The mean of each first cell, and its difference from the second. Their intervals stand without p-values,
    since these comparisons were chosen after seeing the results."""
    known = [difference(a, b) if b is not None and a in block.means else {} for a, b in pairs]
    table = block.contrasts(known).drop(columns="p_value").rename(columns={"estimate": "change"})
    table.insert(0, "mean", pd.Series([block.means.get(code) for code, _ in pairs], dtype=float))
    return table


def pareto(cost: pd.Series, score: pd.Series) -> pd.Series:
    """True where no other point is at least as cheap and as good, and better in one."""
    points = (
        pd.DataFrame({"cost": cost, "score": score}).dropna().sort_values(["cost", "score"], ascending=[True, False])
    )
    distinct = points.drop_duplicates()
    front = distinct[distinct["score"] > distinct["score"].cummax().shift(fill_value=float("-inf"))]
    on_front = set(zip(front["cost"], front["score"], strict=True))
    return pd.Series([point in on_front for point in zip(cost, score, strict=True)], cost.index, bool)
