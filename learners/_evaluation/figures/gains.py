"""Where each idea's gain comes from (Wertheimer and Hariharan, Figures 6 to 8)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from learners._evaluation.figures.runs import WIDTH, Drawn

_IDEAS = ("batch_folding", "localizer", "covariance_pooling", "confusable")
_MOST_RUNS = 1000
_FEWEST_QUERIES = 20


def _gains(analysis: Any, name: str, keys: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each idea, its gain in points by `keys`, as a mean over pairs of runs that differ in nothing else."""
    runs = analysis.finals.sort_values("replicate", kind="stable").head(_MOST_RUNS)
    table = analysis.table(name, runs["run_id"])
    if table.empty:
        return
    if "queries" in table:
        table = table[table["queries"] >= _FEWEST_QUERIES]
    factors = analysis.factors
    levels = runs[["run_id", "replicate", "cell"]].join(analysis.levels.astype(str), on="cell")
    table = table[["run_id", *keys, "top1"]].merge(levels, on="run_id")
    for idea in filter(factors.__contains__, _IDEAS):
        pair_on = [*keys, "replicate", *(factor for factor in factors if factor != idea)]
        reference = table[table[idea] == str(factors[idea][0])]
        for level in factors[idea][1:]:
            pairs = table[table[idea] == str(level)].merge(reference, on=pair_on, suffixes=("", "_reference"))
            if len(pairs):
                gain = (100 * (pairs["top1"] - pairs["top1_reference"])).groupby([pairs[key] for key in keys]).mean()
                yield idea if level is True else f"{idea}\n{level}", gain.rename("gain").reset_index()


def _panels(titles: list[str], x_label: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(min(WIDTH, 0.6 + 2.2 * len(titles)), 2.0))
    all_axes = list(figure.subplots(1, len(titles), sharex=True, sharey=True, squeeze=False)[0])
    for axes, title in zip(all_axes, titles, strict=True):
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_title(title)
    all_axes[0].set_ylabel("gain in test top-1 (points)")
    figure.supxlabel(x_label, fontsize=8)
    return figure, all_axes


def by_class_size(analysis: Any) -> Drawn:
    gains = {
        idea: rows for idea, rows in _gains(analysis, "classes", ["class", "images"]) if rows["images"].nunique() > 2
    }
    if not gains:
        return None
    figure, all_axes = _panels(list(gains), "images in the class")
    for axes, rows in zip(all_axes, gains.values(), strict=True):
        axes.scatter(rows["images"], rows["gain"], 6, alpha=0.6, linewidths=0)
        ends = np.array([rows["images"].min(), rows["images"].max()])
        axes.plot(ends, np.polyval(np.polyfit(np.log(rows["images"]), rows["gain"], 1), np.log(ends)), color="C1")
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    caption = (
        "Each test class's gain from an idea, averaged over the pairs of runs that differ in nothing else, with a "
        "least-squares line."
    )
    if (analysis.finals["protocol"] == "all_way").all():
        caption += " Every class has equally many references here; size shows its effect under protocol=long_tail."
    return caption, figure


def by_box_size(analysis: Any) -> Drawn:
    gains = {idea: rows for idea, rows in _gains(analysis, "box_sizes", ["box_area"]) if len(rows) > 1}
    if not gains:
        return None
    figure, all_axes = _panels(list(gains), "share of the image inside the box (%)")
    for axes, rows in zip(all_axes, gains.values(), strict=True):
        axes.plot(100 * rows["box_area"], rows["gain"], "o-", markersize=3)
    caption = (
        "The gain from each idea by the size of the query's box, averaged over the pairs of runs that differ in "
        f"nothing else. Bins are 5% wide; those with fewer than {_FEWEST_QUERIES} queries are left out."
    )
    return caption, figure
