"""The paper's table: variants or factors down the side, and conditions × metrics along the top."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from fewsweep_io.errors import InputError
from orchestrator._report import caveats, method, winners
from orchestrator._report.grouping import grouping
from orchestrator._report.names import Names
from orchestrator._report.table import Entry, Table
from orchestrator._report.units import MISSING, Units
from orchestrator._statistics.averages import Average, averages, leaders
from orchestrator._statistics.contrasts import Code
from orchestrator._statistics.design import Design
from orchestrator.analysis import Analysis
from search_spaces import spelled, unknown

_MOST_COLUMNS, _MOST_SIDE_COLUMNS = 8, 4
_NO_RUNS = Average(0, math.nan, math.nan, math.nan, math.nan)
_ARROWS = {1: " ↑", -1: " ↓", 0: ""}


@dataclass(frozen=True)
class Shape:
    """What the user asks of the table."""

    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    further_metrics: dict[str, str | None] = field(default_factory=dict)  # each with its mode, if that was given
    spread: str = "ci"
    average: bool = False


@dataclass(frozen=True)
class _Top:
    """A heading along the top, which has a column for each metric."""

    heading: str
    key: str  # for CSV
    cells: dict[Code, list[Code]]  # by row. A row for which nothing was planned is not here


@dataclass(frozen=True)
class _Column:
    metric: str
    top: _Top
    scores: dict[Code, Average]
    bold: set[Code]
    failed: set[Code]


def paper_tables(analysis: Analysis, shape: Shape) -> dict[str, Table]:
    """Where some variants remove a part and others are other methods, each kind also gets a table of its own."""
    grid, names = _Grid(analysis, shape), Names(analysis)
    found = {"grid": grid.table(lambda side: True)}
    for place, factor in enumerate(grid.down):
        if analysis.design.is_variant(factor):
            removals = {level for level in range(analysis.design.sizes[factor]) if names.removed(factor, level)}
            if 0 < len(removals) < analysis.design.sizes[factor] - 1:
                found["ablation"] = grid.table(lambda side: side[place] in {0, *removals})  # noqa: B023
                found["baselines"] = grid.table(lambda side: side[place] not in removals)  # noqa: B023
    return found


def _axes(design: Design, shape: Shape) -> tuple[list[int], list[int]]:
    down, across = ([design.factor(name) for name in names] for names in (shape.rows, shape.columns))
    if len({*down, *across}) < len(down + across):
        chosen = ", ".join([*shape.rows, *shape.columns])
        raise InputError(f"--rows and --columns name a factor twice ({chosen}). Name each once.")
    choices, conditions = design.varied(conditions=False), design.varied(conditions=True)
    if not down + across:
        fitting = [f for f in choices if design.sizes[f] <= _MOST_COLUMNS and not design.is_variant(f)]
        across = conditions if choices else conditions[1:]
        across = across or (fitting[:1] if 1 < len(choices) <= _MOST_SIDE_COLUMNS + 1 else [])
    rest = [factor for factor in sorted(choices + conditions) if factor not in down + across]
    if down and across:
        return down, across
    return (down, rest) if down else (rest or [0] * (not across), across)


class _Grid:
    def __init__(self, analysis: Analysis, shape: Shape) -> None:
        self.analysis, self.design, self.names, self.shape = analysis, analysis.design, Names(analysis), shape
        self.metrics = {analysis.metric: None, **shape.further_metrics}
        for metric in shape.further_metrics:
            if metric not in analysis.recorded and analysis.runs.runs:
                raise InputError(str(unknown("metric", metric, analysis.recorded)))
        self.down, self.across = _axes(self.design, shape)
        if (found := grouping(analysis, self.down + self.across)) is None:  # so nothing can be averaged away
            self.down += [
                f for f, size in enumerate(self.design.sizes) if size > 1 and f not in self.down + self.across
            ]
            found = grouping(analysis, self.down + self.across)
        assert found is not None
        self.hidden = found.sentence
        by_top: dict[Code, dict[Code, list[Code]]] = defaultdict(dict)
        for key, codes in sorted(found.members.items()):
            by_top[key[len(self.down) :]][key[: len(self.down)]] = codes
        self.sides = sorted({side for cells in by_top.values() for side in cells})
        self.tops = [self._top(self.across, key, cells) for key, cells in sorted(by_top.items())]
        if shape.average:
            self.tops += self._averages(by_top)

    def _top(self, factors: list[int], key: Code, cells: dict[Code, list[Code]]) -> _Top:
        parts, names = tuple(zip(factors, key, strict=True)), self.names
        words = [names.where((part,)) if names.is_switch(part[0]) else self._heading(*part) for part in parts]
        return _Top(", ".join(words), ", ".join(spelled(self.design.level(*part)) for part in parts), cells)

    def _heading(self, factor: int, level: int) -> str:
        """A number alone would not say of what."""
        is_text = isinstance(self.design.level(factor, level), str)
        return self.names.level(factor, level) if is_text else self.names.part(factor, level)

    def _averages(self, by_top: dict[Code, dict[Code, list[Code]]]) -> list[_Top]:
        """Over the conditions, or over all columns if they show none. A row that lacks one of them gets no average."""
        if len(by_top) < 2:
            raise InputError("--average needs several columns. Name the factor of the datasets with --columns.")
        kept = [place for place, factor in enumerate(self.across) if not self.design.is_condition(factor)]
        kept, groups, found = kept if len(kept) < len(self.across) else [], defaultdict(list), []
        for key, cells in sorted(by_top.items()):
            groups[tuple(key[place] for place in kept)].append(cells)
        for key, columns in groups.items():
            whole = [side for side in self.sides if all(side in cells for cells in columns)]
            cells = {side: [code for cells in columns for code in cells[side]] for side in whole}
            top = self._top([self.across[place] for place in kept], key, cells)
            found.append(_Top(f"Average {top.heading}".strip(), f"average {top.key}".strip(), cells))
        return found

    def _column(self, metric: str, top: _Top, sides: list[Code]) -> _Column:
        table, scale = self.analysis.runs_with(metric), self.analysis.scale_of(metric, self.metrics[metric])
        planned = {side: top.cells[side] for side in sides if side in top.cells}
        whole = {side: codes for side, codes in planned.items() if all(code in table.by_cell for code in codes)}
        scores = dict(zip(whole, averages(table, scale, list(whole.values())), strict=True))
        rivals, bold = defaultdict(list), set()
        for side in whole:
            condition = [
                level for factor, level in zip(self.down, side, strict=True) if self.design.is_condition(factor)
            ]
            rivals[tuple(condition)].append(side)
        for own in rivals.values():
            if scale.sign and len(own) > 1:
                best = leaders(table, scale, [whole[side] for side in own], [scores[side].mean for side in own])
                bold |= {side for side, is_bold in zip(own, best, strict=True) if is_bold}
        failed = {side for side, codes in planned.items() if any(code in table.failed for code in codes)}
        return _Column(metric, top, dict.fromkeys(planned, _NO_RUNS) | scores, bold, failed)

    def _spread(self, score: Average) -> float:
        return score.sd if self.shape.spread == "sd" else max(score.ci_high - score.mean, score.mean - score.ci_low)

    def _units(self, metric: str, columns: list[_Column]) -> Units:
        """With no more digits than the usual spread has meaning for."""
        scores = [score for column in columns if column.metric == metric for score in column.scores.values()]
        units = Units.of(metric, pd.Series([score.mean for score in scores], dtype=float))
        spreads = [spread * units.factor for spread in map(self._spread, scores) if spread > 0]
        needed = -math.floor(math.log10(statistics.median(spreads) / 2.5)) if spreads else units.decimals
        return replace(units, decimals=max(0, min(units.decimals, needed)))

    def _entry(self, column: _Column, side: Code, most: int, units: Units) -> Entry:
        if (score := column.scores.get(side)) is None:
            return Entry("")
        text = units.number(score.mean)
        if self.shape.spread == "ci" and abs(score.ci_high + score.ci_low - 2 * score.mean) > 1e-6 * self._spread(
            score
        ):
            text += f" {units.interval(score)}"  # which is cut off at the end of the metric's range
        elif self._spread(score) > 0:
            text += f" ± {units.number(self._spread(score))}"
        mark = "‡" if side in column.failed else "†" if 0 < score.n < most else ""
        return Entry(text + mark, score.mean, side in column.bold)

    def _side(self, side: Code) -> list[str]:
        parts = tuple(zip(self.down, side, strict=True))
        if len(parts) <= _MOST_SIDE_COLUMNS:
            return [self.names.level(*part) for part in parts]
        condition = self.names.condition(tuple(part for part in parts if self.design.is_condition(part[0])))
        return [self.names.choices(parts) + (f" ({condition})" if condition else "")]

    def table(self, is_wanted: Callable[[Code], bool]) -> Table:
        analysis, names, sides = self.analysis, self.names, list(filter(is_wanted, self.sides))
        columns = [self._column(metric, top, sides) for top in self.tops for metric in self.metrics]
        units = {metric: self._units(metric, columns) for metric in self.metrics}
        most = max((score.n for column in columns for score in column.scores.values()), default=0)
        numbers = [[self._entry(column, side, most, units[column.metric]) for column in columns] for side in sides]
        titles = {
            metric: units[metric].heading(names.of(metric)) + _ARROWS[analysis.scale_of(metric, mode).sign]
            for metric, mode in self.metrics.items()
        }
        labels = list(map(names.factor, self.down)) if len(self.down) <= _MOST_SIDE_COLUMNS else ["cell"]
        groups, header = [c.top.heading for c in columns], [titles[c.metric] for c in columns]
        if len(self.metrics) == 1 and self.across:
            groups, header = header, groups
        return Table(
            self._caption(most, [entry for row in numbers for entry in row]),
            [*labels, *header],
            [[*map(Entry, self._side(side)), *row] for side, row in zip(sides, numbers, strict=True)],
            len(labels),
            self._frame(sides, columns),
            method.joined(*winners.passed_over(analysis), method.scope_of_cells(analysis), caveats.of_author(analysis)),
            [*[""] * len(labels), *groups] if self.across else [],
            is_main=True,
        )

    def _caption(self, most: int, entries: list[Entry]) -> str:
        texts, spread = [entry.text for entry in entries], {"sd": "standard deviation", "ci": "95% interval"}
        bold = "Bold: the best of its column" + (", and those that cannot be told from it" if most > 1 else "")
        per_condition = any(map(self.design.is_condition, self.down))
        return method.joined(
            f"Mean ± {spread[self.shape.spread]} over {most} runs." if most > 1 else "One run each.",
            self.hidden,
            f"{bold}{', in each condition' * per_condition}." if any(entry.bold for entry in entries) else "",
            "†: fewer runs." if any("†" in text for text in texts) else "",
            "‡: some runs failed, and are left out." if any("‡" in text for text in texts) else "",
            f"{MISSING}: no result." if any(text.startswith(MISSING) for text in texts) else "",
            caveats.provisos(self.analysis),
        )

    def _frame(self, sides: list[Code], columns: list[_Column]) -> pd.DataFrame:
        def key(column: _Column) -> str:
            return f"{column.top.key} {column.metric * (len(self.metrics) > 1)}".strip() or column.metric

        ending, rows = " sd" if self.shape.spread == "sd" else " margin", []
        for side in sides:
            scores = [column.scores.get(side, _NO_RUNS) for column in columns]
            levels = [spelled(self.design.level(*part)) for part in zip(self.down, side, strict=True)]
            numbers = [number for score in scores for number in (score.mean, self._spread(score))]
            rows.append([*levels, *numbers, "; ".join(key(column) for column in columns if side in column.bold)])
        names = [key(column) + end for column in columns for end in ("", ending)]
        return pd.DataFrame(rows, columns=[*(self.design.names[factor] for factor in self.down), *names, "best"])
