"""The page's first picture: each idea's effect with its interval. It is made of HTML, so that it fits any screen."""

from __future__ import annotations

import math
from dataclasses import dataclass

from orchestrator._report.ideas import ideas
from orchestrator._report.names import Names
from orchestrator._report.units import Units
from orchestrator._statistics.effects import Effect
from orchestrator.analysis import Analysis

_MOST_IDEAS = 24


@dataclass(frozen=True)
class Row:
    idea: str  # empty in the rows for its conditions
    where: str
    verdict: str
    text: str
    places: list[float]  # of the estimate and the ends of its interval, in percent of the width. As many as are known


@dataclass(frozen=True)
class Forest:
    rows: list[Row]
    zero: float
    heading: str
    left_out: int


def forest(analysis: Analysis) -> Forest:
    names, units, found = Names(analysis), Units.reported(analysis), ideas(analysis)
    shown = [(idea, effect) for idea in found[:_MOST_IDEAS] for effect in (idea.parts or [idea.effect])[:_MOST_IDEAS]]

    def values(effect: Effect) -> list[float]:
        """None where the runs are known to be too short, since an early gap would be quoted as the effect."""
        known = filter(math.isfinite, (effect.estimate, effect.ci_low, effect.ci_high))
        return [] if analysis.design.cut_short(effect.term) else list(known)

    every = [0, *(value for _, effect in shown for value in values(effect))]

    def place(value: float) -> float:
        return round(2 + 96 * (value - min(every)) / (max(every) - min(every)), 2) if any(every) else 50

    rows = []
    for idea, effect in shown:
        name = names.comparison(effect.term)
        if idea.parts and effect is idea.parts[0]:
            rows.append(Row(name, "", "", "", []))
        text = units.change(effect).replace(units.points, "", 1) if values(effect) else ""
        where = names.where(effect.within) if idea.parts else ""
        rows.append(Row("" if where else name, where, effect.verdict, text, list(map(place, values(effect)))))
    better = "higher" if analysis.scale.sign > 0 else "lower"
    heading = f"{units.change_heading(f'Change in {names.metric}')}; {better} is better"
    return Forest(rows, place(0), heading, max(0, len(found) - _MOST_IDEAS))
