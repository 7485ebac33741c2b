"""The table of scores as a paper prints it, with some factors down the side and others along the top."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from fewsweep_io.errors import InputError
from orchestrator._report import caveats, method, winners
from orchestrator._report.formats import Entry, Table
from orchestrator._report.names import Names
from orchestrator._report.units import MISSING, Units, listing
from orchestrator._statistics.averages import averages
from orchestrator._statistics.best import scores
from orchestrator._statistics.contrasts import Code
from orchestrator._statistics.design import Condition, Design
from orchestrator._statistics.failures import Failures
from orchestrator._statistics.means import Mean
from orchestrator.analysis import Analysis
from search_spaces import spelled

_MOST_COLUMNS = 8
_NO_RUNS = Mean(0, math.nan, math.nan, math.nan)


def _axes(design: Design, rows: Sequence[str] | None, columns: Sequence[str] | None) -> tuple[list[int], list[int]]:
    down, across = ([design.factor(name) for name in names or []] for names in (rows, columns))
    if len({*down, *across}) < len(down + across):
        chosen = ", ".join([*(rows or []), *(columns or [])])
        raise InputError(f"--rows and --columns name a factor twice ({chosen}). Name each once.")
    if not down + across and len(design.sizes) > 1:
        fitting = [factor for factor, size in enumerate(design.sizes) if 1 < size <= _MOST_COLUMNS]
        across = sorted(fitting, key=lambda factor: not design.is_condition(factor))[:1]
    rest = [factor for factor in range(len(design.sizes)) if factor not in down + across]
    if down and across:
        return down, across
    return (down, rest) if down else (rest, across)


def _members(analysis: Analysis, shown: list[int]) -> dict[Code, list[Code]]:
    """The cells that each entry averages. One with fewer than its neighbours would not compare with them."""
    found: dict[Code, list[Code]] = defaultdict(list)
    for code in analysis.runs.by_cell:
        found[tuple(code[factor] for factor in shown)].append(code)
    needed = max(map(len, found.values()), default=0) if analysis.design.fractional else analysis.design.possible(shown)
    return {key: codes for key, codes in found.items() if len(codes) == needed}


def _best(analysis: Analysis, shown: list[int], members: dict[Code, list[Code]]) -> set[Code]:
    """The best entry of each condition, among those that do not fail far more often than another."""
    if len(shown) == len(analysis.design.sizes):
        return {tuple(contest.winner[factor] for factor in shown) for contest in analysis.contests.values()}
    score, best = scores(analysis.runs, analysis.selecting), set()
    rivals: dict[Condition, dict[Code, Failures]] = defaultdict(dict)
    for key, codes in members.items():
        condition = tuple(part for part in zip(shown, key, strict=True) if analysis.design.is_condition(part[0]))
        rivals[condition][key] = Failures.of(analysis.runs, codes)
    for failures in rivals.values():
        least = min(failures.values(), key=lambda found: found.share)
        keys = [key for key in failures if not failures[key].far_above(least)]
        best.add(max(keys, key=lambda key: sum(map(score.__getitem__, members[key]))))
    return best


def _entry_text(score: Mean, most: int, failed: bool, units: Units) -> str:
    text, below, above = units.number(score.mean), score.mean - score.ci_low, score.ci_high - score.mean
    if math.isclose(below, above):
        text += f" ± {units.number(above)}"
    elif not math.isnan(above):  # cut off at the end of the metric's range
        text += f" {units.interval(score)}"
    return f"{text}‡" if failed else f"{text}†" if 0 < score.n < most else text


def grid(analysis: Analysis, rows: Sequence[str] | None, columns: Sequence[str] | None) -> Table:
    design, names, units = analysis.design, Names(analysis), Units.reported(analysis)
    down, across = _axes(design, rows, columns)
    members = _members(analysis, down + across)
    means = dict(zip(members, averages(analysis.runs, analysis.scale, list(members.values())), strict=True))
    best, most = _best(analysis, down + across, members), max((mean.n for mean in means.values()), default=0)
    failed = {tuple(code[factor] for factor in down + across) for code in analysis.runs.failed}

    def combinations(factors: list[int]) -> list[Code]:
        """Those that the plan holds, which may be few of those that exist."""
        return sorted({tuple(code[factor] for factor in factors) for code in analysis.codes.values()})

    def spelled_levels(factors: list[int], key: Code) -> list[str]:
        return [spelled(design.level(*part)) for part in zip(factors, key, strict=True)]

    tops = {key: ", ".join(spelled_levels(across, key)) or analysis.metric for key in combinations(across)}
    entries, frame = [], []
    for side in combinations(down):
        row = [means.get(side + top, _NO_RUNS) for top in tops]
        entries.append([Entry(names.level(*part)) for part in zip(down, side, strict=True)])
        entries[-1] += [
            Entry(_entry_text(s, most, side + top in failed, units), s.mean, side + top in best)
            for top, s in zip(tops, row, strict=True)
        ]
        halves = [(s.mean, max(s.ci_high - s.mean, s.mean - s.ci_low)) for s in row]
        marked = "; ".join(name for top, name in tops.items() if side + top in best)
        frame.append([*spelled_levels(down, side), *itertools.chain(*halves), marked])

    averaged = [names.factor(factor) for factor in range(len(design.sizes)) if factor not in down + across]
    texts = [entry.text for row in entries for entry in row[len(down) :]]
    caption = method.joined(
        f"{units.heading(names.metric)}: " + (f"mean ± 95% t interval over {most} seeds." if most > 1 else "one seed."),
        f"Columns: {listing([names.factor(factor) for factor in across])}." if across else "",
        f"Averaged over {listing(averaged)}." if averaged else "",
        f"Bold: the best on {names.select}{' in each condition' if len(best) > 1 else ''}.",
        *([] if averaged else winners.passed_over(analysis)),
        "†: fewer seeds." if any("†" in text for text in texts) else "",
        "‡: some runs failed, and are not in the mean." if any("‡" in text for text in texts) else "",
        f"{MISSING}: excluded, failed or not run." if any(text.startswith(MISSING) for text in texts) else "",
        method.scope(analysis) if most > 1 else "",
        caveats.provisos(analysis),
    )
    headings = [", ".join(names.level(*part) for part in zip(across, key, strict=True)) or names.metric for key in tops]
    if len(across) == 1 and names.is_switch(across[0]):  # "off" and "on" alone would not say of what
        headings = [names.where(((across[0], level),)) for (level,) in tops]
    columns_of_frame = [name + end for name in tops.values() for end in ("", " margin")]
    unrounded = pd.DataFrame(frame, columns=[*(design.names[factor] for factor in down), *columns_of_frame, "best"])
    return Table(caption, [*map(names.factor, down), *headings], entries, len(down), unrounded)
