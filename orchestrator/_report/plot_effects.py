"""Figures of contrasts. Every mark follows from the verdict."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from orchestrator._report import caveats, method
from orchestrator._report.ideas import ideas, turned
from orchestrator._report.layout import MARKS, WIDTH, Drawn, short, wrapped
from orchestrator._report.names import Names
from orchestrator._report.units import Units, listing
from orchestrator._statistics.effects import Effect
from orchestrator.analysis import Analysis

_MOST_EFFECTS, _MOST_INTERACTIONS = 40, 10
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
        what += f". These are the {most} largest of {len(frame)}"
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
    found = ideas(analysis)
    rows = [part for idea in found for part in idea.parts or [idea.effect]]
    return _contrasts(analysis, rows, _MOST_EFFECTS, what_effects_are(analysis))


def what_effects_are(analysis: Analysis) -> str:
    what = f"What each idea does to {Names(analysis).metric}"
    if len(analysis.design.sizes) > 1:
        conditions = [Names(analysis).factor(factor) for factor in analysis.design.varied(conditions=True)]
        others = ["the other choices"] * (len(analysis.design.varied(conditions=False)) > 1)
        what += f", averaged over {listing([*conditions, *others]) or 'the other factors'}"
    return what + (", unless a row names a level" if any(idea.parts for idea in ideas(analysis)) else "")


def conditions(analysis: Analysis) -> Drawn:
    rows = [turned(Names(analysis), effect) for effect in analysis.judged.by_condition]
    return _contrasts(analysis, rows, _MOST_EFFECTS, "What each idea does in each condition")


def interactions(analysis: Analysis) -> Drawn:
    design, names = analysis.design, Names(analysis)
    rows = [turned(names, effect) for effect in analysis.judged.interactions if not design.on_condition(effect.term)]
    what = method.joined(
        "What two levels do together beyond the sum of their effects.", method.over_conditions(analysis)
    )
    return _contrasts(analysis, rows, _MOST_INTERACTIONS, what.rstrip("."))
