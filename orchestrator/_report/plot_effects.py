"""Figures of contrasts. Every mark follows from the verdict."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from orchestrator._report import caveats, method
from orchestrator._report.layout import MARKS, WIDTH, Drawn, short, wrapped
from orchestrator._report.names import Names
from orchestrator._report.units import Units
from orchestrator._statistics.effects import Effect
from orchestrator._statistics.verdicts import NO_VERDICT
from orchestrator.analysis import Analysis

_MOST_EFFECTS, _MOST_INTERACTIONS = 40, 15
_ROW, _FURTHER_LINE = 0.21, 0.11  # inches
_LABEL_WIDTH = 38  # characters


def _forest(axes: Axes, labels: Sequence[str], rows: pd.DataFrame, units: Units) -> None:
    axes.axvline(0, color="black", linewidth=0.6)
    for y, row in enumerate(rows.itertuples()):
        mark = MARKS[row.verdict]
        axes.plot([row.ci_low * units.factor, row.ci_high * units.factor], [y, y], color=mark["color"])
        axes.plot(row.estimate * units.factor, y, **mark)
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)


def _change_label(analysis: Analysis) -> str:
    return Units.reported(analysis).change_heading(f"change in {short(Names(analysis).metric)}")


def _contrasts(analysis: Analysis, rows: Sequence[Effect], most: int, what: str) -> Drawn:
    names = Names(analysis)
    frame = pd.DataFrame(map(vars, rows)).assign(label=list(map(names.effect, rows)))
    if frame.empty or (frame := frame.dropna(subset="estimate")).empty:
        return None
    if len(frame) > most:
        what += f": the {most} largest of {len(frame)}"
        frame = frame.sort_values("estimate", key=abs, ascending=False).head(most)
    labels = [wrapped(label, _LABEL_WIDTH) for label in frame["label"]]
    lines = max(label.count("\n") for label in labels)
    figure = Figure(figsize=(WIDTH, 0.85 + (_ROW + _FURTHER_LINE * lines) * len(frame)))
    axes = figure.subplots()
    _forest(axes, labels, frame, Units.reported(analysis))
    axes.set_xlabel(_change_label(analysis))
    shown = [verdict for verdict in MARKS if verdict in set(frame["verdict"])]
    keys = [Line2D([], [], linestyle="", **MARKS[verdict]) for verdict in shown]
    figure.legend(keys, shown, loc="outside upper right", ncols=len(shown), handletextpad=0.2)
    return method.joined(
        f"{what}. Marks show the verdicts.", method.intervals(analysis), caveats.provisos(analysis)
    ), figure


def effects(analysis: Analysis) -> Drawn:
    """An effect that depends on another factor is drawn at each of that factor's levels, and not as an average."""
    mains = [effect for effect in analysis.judged.mains if effect.verdict != NO_VERDICT]
    rows = [part for effect in mains for part in effect.parts or [effect]]
    what = "Each level against its baseline level, averaged over the other factors"
    if any(effect.parts for effect in mains):
        what += ". An effect that depends strongly on another factor is drawn once for each level of that factor"
    return _contrasts(analysis, rows, _MOST_EFFECTS, what)


def conditions(analysis: Analysis) -> Drawn:
    what = "Each level against its baseline level, within each condition"
    return _contrasts(analysis, list(analysis.judged.by_condition), _MOST_EFFECTS, what)


def interactions(analysis: Analysis) -> Drawn:
    what = "What two levels do together beyond the sum of their effects"
    return _contrasts(analysis, list(analysis.judged.interactions), _MOST_INTERACTIONS, what)


def ladder(analysis: Analysis) -> Drawn:
    units, names = Units.reported(analysis), Names(analysis)
    parts = [
        (title, sign, rows)
        for title, sign, steps in (
            ("Built up from the baseline", "+", analysis.rungs),
            ("Removed from the best cell", "−", analysis.removed),
        )
        if (rows := [step for step in steps if not math.isnan(step.change)])
    ]
    if not parts:
        return None
    figure = Figure(figsize=(WIDTH, 0.4 + sum(0.35 + _ROW * len(rows) for *_, rows in parts)))
    ratios = [len(rows) for *_, rows in parts]
    all_axes = figure.subplots(len(parts), 1, squeeze=False, sharex=True, height_ratios=ratios)[:, 0]
    for axes, (title, sign, rows) in zip(all_axes, parts, strict=True):
        labels = [
            f"{sign} {short(names.part(*step.part), 40)}  → {units.number(step.mean)}{units.percent}"
            for step in rows
            if step.part
        ]
        _forest(
            axes,
            labels,
            pd.DataFrame(vars(step) | {"estimate": step.change, "verdict": NO_VERDICT} for step in rows),
            units,
        )
        axes.set_title(title, loc="left")
    all_axes[-1].set_xlabel(_change_label(analysis))
    caption = method.joined(
        f"What each part of the best cell adds in turn, in the order of its gain on {Names(analysis).select}, and what "
        "removing it alone changes. These comparisons were picked after seeing the results, so they get no verdict.",
        method.intervals(analysis),
    )
    return caption, figure
