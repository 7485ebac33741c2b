"""Figures of tuning and cost."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from orchestrator._report.layout import GREY, WIDTH, Drawn, panels, short
from orchestrator._report.names import Names
from orchestrator._report.units import Units
from orchestrator.analysis import Analysis
from search_spaces import spelled

_MOST_PANELS = 12
_RASTER_FROM = 1500  # points


def searches(analysis: Analysis) -> Drawn:
    trials = analysis.trials
    if trials.empty:
        return None
    units, names = Units.of(analysis.select, trials["score"]), Names(analysis)
    trials = trials.assign(gain=units.factor * (trials["score"] - trials.groupby("study")["score"].transform("median")))
    groups = list(trials.groupby("parameter", sort=False))[: _MOST_PANELS - 1]
    figure, all_axes = panels(len(groups) + 1, 4, 1.7, sharey=True)
    studies = analysis.manifest.studies
    for axes, (name, rows) in zip(all_axes, groups, strict=False):
        param = studies[rows["study"].iloc[0]].params[str(name)]
        values = rows["value"].map(lambda v: short(spelled(v), 10)) if param.choices else rows["value"].astype(float)
        for chosen, colour, size in ((~rows["best"], GREY, 6), (rows["best"], "C1", 14)):
            raster = len(rows) > _RASTER_FROM
            axes.scatter(
                values[chosen], rows.loc[chosen, "gain"], size, colour, alpha=0.7, linewidths=0, rasterized=raster
            )
        for end in (param.low, param.high):
            if end is not None:
                axes.axvline(end, color=GREY, linewidth=0.6, linestyle=":")
        if param.log:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if param.high / param.low < 200 else (1,)))
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        elif not param.choices:
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=param.integer))
        axes.set_xlabel(short(names.of(str(name)), 24))
    progress = trials.drop_duplicates(["study", "trial"]).sort_values("trial")
    for _, rows in list(progress.groupby("study"))[:100]:
        so_far = analysis.selecting.sign * (analysis.selecting.sign * rows["gain"]).cummax()
        all_axes[-1].step(rows["trial"].astype(int), so_far, where="post", color="C0", alpha=0.6, linewidth=0.8)
    all_axes[-1].set_xlabel("trial (best so far)")
    all_axes[-1].xaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.supylabel(units.change_heading("above the median"), fontsize=8)
    caption = (
        f"Each dot is a tuning trial: how far its {names.select} lies above the median of its study. Orange marks the "
        "trial that a study chose, and dotted lines the ends of the range. The last panel follows each study's best."
    )
    return caption, figure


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
