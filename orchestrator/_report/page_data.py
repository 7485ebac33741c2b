"""What the page's script needs to filter the cells, and to compare any two of them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from orchestrator._report.formats import Table
from orchestrator._report.names import Names
from orchestrator._report.plot_curves import curve_units, drawable
from orchestrator._report.units import Units
from orchestrator._statistics.contrasts import Code
from orchestrator._statistics.curves import Line
from orchestrator._statistics.estimates import LUCK_FREEDOM
from orchestrator._statistics.means import ALPHA, ROUNDING, cell_means, critical
from orchestrator.analysis import Analysis
from search_spaces import spelled

_SHARES = np.linspace(0, 1, 21)


def _finite(value: float | None) -> float | None:
    return None if value is None or not math.isfinite(value) else value


def _mean_curves(analysis: Analysis) -> tuple[dict[str, Any] | None, dict[Code, list[float | None]]]:
    """The curves' metric, and each cell's curve as the mean of all its seeds."""
    if (curves := drawable(analysis)) is None:
        return None, {}
    units = curve_units(curves)
    by_cell = {
        code: [Line.of(run, curves.metric).at(_SHARES) * units.factor for run in runs]
        for code, runs in analysis.runs.by_cell.items()
    }
    means = {code: [_finite(float(f"{y:.5g}")) for y in np.mean(lines, 0)] for code, lines in by_cell.items()}
    return {"name": units.heading(Names(analysis).of(curves.metric))}, means


def _noise(analysis: Analysis) -> dict[Code, dict[str, Any]]:
    """Each cell's row of `CellMeans`, from which the script gets the same interval as `compare`."""
    pairing = analysis.runs.pairing
    cells = cell_means(pairing, analysis.runs.values(analysis.metric))
    deviations, shortfalls = cells.deviations.tolil(), analysis.runs.shortfalls(analysis.metric)
    shortfalls /= shortfalls.shape[1] ** 0.5
    return {
        code: {
            "runs": int(pairing.counts[row]),
            "mean": cells.means[row],
            "size": cells.sizes[row],
            "group": int(pairing.row_group[row]),
            "freedom": cells.freedom[row],
            "deviations": dict(zip(map(int, deviations.rows[row]), deviations.data[row], strict=True)),
            "shortfalls": [float(f"{value:.4g}") for value in shortfalls[row]],
        }
        for code, row in pairing.rows.items()
    }


def script_data(analysis: Analysis, table: Table) -> dict[str, Any]:
    design, names, units = analysis.design, Names(analysis), Units.reported(analysis)
    curve, curves = _mean_curves(analysis)
    ranked = analysis.cells.assign(score=analysis.selecting.sign * analysis.cells["select_mean"])
    order = ranked.sort_values(["best", "score"], ascending=False, kind="stable").index
    codes, noise, best = list(analysis.codes.items()), _noise(analysis), list(ranked["best"])
    alpha = analysis.runs.look.single(ALPHA)
    return {
        "factors": [
            {
                "key": key,
                "name": names.factor(factor),
                "switch": names.is_switch(factor),
                "tooShort": key in design.too_short,
                "levels": [{"key": spelled(level), "name": names.level(factor, i)} for i, level in enumerate(levels)],
            }
            for factor, (key, levels) in enumerate(design.factors.items())
        ],
        "cells": [
            {
                "key": key,
                "code": code,
                "texts": [entry.text for entry in table.rows[index]],
                "numbers": [_finite(entry.number) for entry in table.rows[index][table.labels :]],
                "best": bool(best[index]),
                "score": noise.get(code),
                "failed": analysis.runs.failed.get(code, 0),
                "curve": curves.get(code),
            }
            for index in order
            for key, code in [codes[index]]
        ],
        "header": table.header,
        "labels": table.labels,
        "metric": {
            "name": names.metric,
            "factor": units.factor,
            "decimals": units.decimals,
            "points": units.points,
            "span": _finite(analysis.scale.high - analysis.scale.low),
            "rounding": ROUNDING,
        },
        "logCritical": np.log(critical(1 / np.linspace(1e-9, 1, 1001), alpha)).round(6).tolist(),  # by 1 / freedom
        "luckFreedom": LUCK_FREEDOM,
        "curve": curve,
    }
