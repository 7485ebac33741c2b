"""The figure of what each cell costs."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from orchestrator._report.layout import GREY, WIDTH, Drawn, short
from orchestrator._report.names import Names
from orchestrator._report.units import Units
from orchestrator.analysis import Analysis

_RASTER_FROM = 1500  # points


def cost(analysis: Analysis) -> Drawn:
    cells, names = analysis.cells.dropna(subset=["seconds", "select_mean"]).sort_values("seconds"), Names(analysis)
    if analysis.winner is not None:  # scores of different conditions do not compare
        cells = cells[cells["condition"] == analysis.design.condition_name(analysis.design.condition(analysis.winner))]
    if len(cells) < 2:
        return None
    units, figure = Units.selecting(analysis), Figure(figsize=(WIDTH, 2.8))
    axes, front = figure.subplots(), cells[cells["pareto"]]
    score = cells["select_mean"] * units.factor
    axes.scatter(cells["seconds"], score, 10, GREY, alpha=0.6, linewidths=0, rasterized=len(cells) > _RASTER_FROM)
    axes.step(front["seconds"], score[front.index], where="post", color="black", linewidth=0.7)
    axes.scatter(front["seconds"], score[front.index], 10, "black", linewidths=0)
    labelled = front.iloc[np.unique(np.linspace(0, len(front) - 1, 6).round().astype(int))]
    dots = [axes.plot(row.seconds, score[row.Index], "o", markersize=5)[0] for row in labelled.itertuples()]
    labels = [short(names.cell(analysis.codes[cell]), 110) for cell in labelled["cell"]]
    figure.set_figheight(2.6 + 0.14 * len(dots))
    figure.legend(dots[::-1], labels[::-1], loc="outside lower left", labelspacing=0.2)
    axes.set(xlabel="seconds per run", ylabel=units.heading(short(names.select)))
    caption = (
        f"Each cell's mean {names.select} against its mean time. The line joins the cells that no other beats in both "
        "(the Pareto front). Times include scoring, and vary with what else the machine ran."
    )
    return caption, figure
