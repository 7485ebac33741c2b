"""Sentences on the best cell of each condition, and on the cells that are tied with it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from orchestrator._report.method import joined, most_runs
from orchestrator._report.names import Names
from orchestrator._report.units import Units, counted, listing, runs_text
from orchestrator._statistics.best import Contest
from orchestrator._statistics.contrasts import Code, difference
from orchestrator._statistics.failures import Failures
from orchestrator._statistics.means import mean_of
from orchestrator._statistics.verdicts import CLAIMS, Hypothesis, judge
from orchestrator.analysis import Analysis

_MOST_CONDITIONS = 12


def sentences(analysis: Analysis) -> list[str]:
    lines: list[str] = []
    for contest in list(analysis.contests.values())[:_MOST_CONDITIONS]:
        lines.append(joined(_score(analysis, contest.winner), *_ties(analysis, contest)))
    return lines + passed_over(analysis)


def passed_over(analysis: Analysis) -> list[str]:
    """A sentence for each condition in which another cell has a higher mean than the best."""
    names, lines = Names(analysis), []
    means = dict(zip(analysis.codes.values(), analysis.selecting.sign * analysis.cells["select_mean"], strict=True))
    for contest in analysis.contests.values():
        if means[leader := max(contest.tied, key=means.__getitem__)] <= means[contest.winner] + 1e-12:
            continue
        if (failures := contest.barred.get(leader)) is None:
            reason = "it has only one run" if len(analysis.runs.by_cell[leader]) == 1 else "it ran with luckier seeds"
        elif failures == Failures.of(analysis.runs, [leader]):
            reason = f"it fails in {runs_text(failures)}"
        else:
            reason = f"one of its levels fails in {runs_text(failures)}"
        lines.append(f"{names.cell(leader)} scores better on {names.select}, but {reason}. So it is not the best cell.")
    return lines


def _score(analysis: Analysis, winner: Code) -> str:
    units, names, baseline = Units.reported(analysis), Names(analysis), analysis.design.baseline_of(winner)
    own, other = (mean_of(analysis.values(code, analysis.metric), analysis.scale) for code in (winner, baseline))
    noise = f" {units.interval(own)}" if not math.isnan(own.ci_low) else ", from one seed" if own.n == 1 else ""
    failures, condition = Failures.of(analysis.runs, [winner]), analysis.design.condition(winner)
    where = f" {names.where(condition)}" if condition else ""
    other_name = names.choices(tuple(enumerate(baseline))) if analysis.design.variants else "The baseline"
    return joined(
        f"The best cell on {names.select}{where} is: {names.choices(tuple(enumerate(winner)))}.",
        f"It fails in {runs_text(failures)}." if failures.failed else "",
        f"Its {names.metric} is {units.number(own.mean)}{units.percent}{noise}.",
        f"{other_name} has {units.number(other.mean)}{units.percent}." if baseline != winner and other.n else "",
    )


def _ties(analysis: Analysis, contest: Contest) -> Iterator[str]:
    names, units, winner = Names(analysis), Units.reported(analysis), contest.winner
    judged = [c for c, tie in contest.tied.items() if c != winner and tie is not None and c not in contest.barred]
    tied = [code for code in judged if contest.tied[code]]
    if not judged or most_runs(analysis) < 2:
        return
    if not tied:
        yield f"It is clearly ahead of {counted(len(judged), 'other cell')} on {names.select}."
        return
    yield f"On {names.select} it cannot be told from {len(tied):,} of {counted(len(judged), 'other cell')}."
    claims = [effect for effect in analysis.judged.mains if effect.verdict in CLAIMS]
    # A difference that the table of effects has decided, for exactly these two cells, must not pass for a tie.
    decided = {frozenset(effect.contrast.weights) for effect in claims}
    gaps = judge(analysis.runs, analysis.scale, [Hypothesis(difference(code, winner)) for code in judged])
    disagreeing = [
        f"{names.cell(code)} ({units.change(gap)})"
        for code, gap in zip(judged, gaps, strict=True)
        if contest.tied[code] and (gap.verdict in CLAIMS or frozenset([code, winner]) in decided)
    ]
    if disagreeing:
        yield (
            f"On {names.metric}, some of those do differ from the best: {listing(disagreeing, 5, '; ')}. "
            "That does not change the choice, since choosing on the reported score would inflate it."
        )
