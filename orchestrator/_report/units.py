"""The way a metric's numbers are written."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from orchestrator._statistics.failures import Failures
from orchestrator._statistics.verdicts import MOST_SEEDS
from orchestrator.analysis import Analysis
from search_spaces import is_accuracy, spelled

MISSING = "–"


@dataclass(frozen=True)
class Units:
    """Accuracies are shown in percent, and their differences in points."""

    factor: float
    decimals: int
    prefix: str = ""  # M for millions, and so on

    @classmethod
    def of(cls, metric: str, values: pd.Series) -> Units:
        values = values.dropna()
        if is_accuracy(metric) and values.between(0, 1).all():
            return cls(100, 2)
        # The median too, or one cell that blew up would round the others away.
        size = min((size for size in (values.max() - values.min(), values.abs().median()) if size > 0), default=0)
        if (thousands := min(4, int(math.log10(max(1, size)) // 3))) > 1:
            return cls(1000.0**-thousands, 2, " kMGT"[thousands])
        return cls(1, min(12, max(0, 2 - math.floor(math.log10(size)))) if size else 3)

    @classmethod
    def reported(cls, analysis: Analysis) -> Units:
        return cls.of(analysis.metric, analysis.cells["mean"])

    @classmethod
    def selecting(cls, analysis: Analysis) -> Units:
        return cls.of(analysis.select, analysis.cells["select_mean"])

    @property
    def percent(self) -> str:
        return "%" if self.factor == 100 else ""

    @property
    def points(self) -> str:
        return " points" if self.factor == 100 else ""

    def heading(self, name: str) -> str:
        return f"{name} (%)" if self.percent else name

    def change_heading(self, name: str) -> str:
        return f"{name} (points)" if self.points else name

    def number(self, value: float, sign: str = "") -> str:
        return MISSING if pd.isna(value) else f"{value * self.factor:{sign}z.{self.decimals}f}{self.prefix}"

    def _end(self, value: float, sign: str) -> str:
        """Which side of zero an interval ends on matters, so an end near zero gets further digits."""
        shown = value * self.factor
        texts = [f"{shown:{sign}.{self.decimals + more}f}" for more in range(3)]
        return next((text for text in texts if float(text)), texts[0]) + self.prefix if shown else self.number(0, sign)

    def interval(self, row: Any, sign: str = "") -> str:
        return MISSING if pd.isna(row.ci_low) else f"[{self._end(row.ci_low, sign)}, {self._end(row.ci_high, sign)}]"

    def change(self, row: Any) -> str:
        """`+1.20 points [+0.40, +2.00]`, for an effect."""
        size = f"{self.number(row.estimate, '+')}{self.points}"
        return size if pd.isna(row.ci_low) else f"{size} {self.interval(row, '+')}"


def value_text(value: Any) -> str:
    """Of a setting."""
    return f"{value:.3g}" if isinstance(value, float) else spelled(value)


def p_text(value: float) -> str:
    if pd.isna(value):
        return MISSING
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def seeds_text(needed: float) -> str:
    if pd.isna(needed):
        return MISSING
    return f"over {MOST_SEEDS}" if math.isinf(needed) else f"{needed:.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def runs_text(failures: Failures) -> str:
    return f"{failures.failed:,} of {counted(failures.runs, 'run')}"


def listing(items: list[str], most: int = 12, separator: str = ", ") -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join([separator.join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)
