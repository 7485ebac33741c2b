"""What the page's script needs to filter, compare and plot the cells, and to hand out its tables."""

from __future__ import annotations

import math
import string
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from orchestrator._report import series
from orchestrator._report.cell_tables import cell_metrics
from orchestrator._report.failed_runs import failed_runs
from orchestrator._report.latex_text import latex_text
from orchestrator._report.names import Names
from orchestrator._report.plot_curves import curve_units, drawable
from orchestrator._report.table import VIEW, Document, Table
from orchestrator._report.units import Units
from orchestrator._statistics.best import scores
from orchestrator._statistics.contrasts import Code
from orchestrator._statistics.curves import Line
from orchestrator._statistics.estimates import LUCK_FREEDOM
from orchestrator._statistics.means import ALPHA, ROUNDING, cell_means, critical
from orchestrator.analysis import Analysis
from search_spaces import spelled

_SHARES = np.linspace(0, 1, 21)
_MOST_NAMED = 3  # failed runs in a cell's row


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


def _metrics(analysis: Analysis) -> list[dict[str, Any]]:
    """Each with every cell's mean and interval, in the units that are shown."""
    found = []
    for key, means in cell_metrics(analysis).items():
        units = Units.of(key, means["mean"])
        rounded = (means * units.factor).round(units.decimals + 3).to_numpy().tolist()
        scores = [[value for value in row if math.isfinite(value)] for row in rounded]
        name = series.axis_label(analysis, key, units)
        found.append({"key": key, "name": name, "decimals": units.decimals, "scores": scores})
    return found


def _lines(analysis: Analysis) -> list[dict[str, Any]]:
    """For each numeric factor, the cells behind each point of its plot."""
    places, found = {code: index for index, code in enumerate(analysis.codes.values())}, []
    for factor in series.numeric_factors(analysis.design):
        lines = series.lines(analysis, factor)
        panels = [
            (
                title,
                [(name, sorted((x, [places[code] for code in codes]) for x, codes in at)) for name, at in own.items()],
            )
            for title, own in lines.panels.items()
        ]
        key, name = analysis.design.names[factor], Names(analysis).factor(factor)
        found.append({"key": key, "name": name, "panels": panels, "sentence": lines.sentence})
    return found


def _failures(analysis: Analysis) -> dict[Code, list[dict[str, str]]]:
    found = defaultdict(list)
    for failed in failed_runs(analysis):
        run, params = failed.run, f", {failed.params}" * bool(failed.params)
        text = f"Run {run.run_id[:8]} (seed {run.seed}{params}) {run.status}: {run.first_error_line[:120]}"
        found[failed.code].append({"id": run.run_id, "text": text})
    return found


def _first_pair(analysis: Analysis) -> list[str]:
    """The best cell and the baseline of one condition. If those are one cell, it and the next best."""
    if (winner := analysis.winner) is None:
        return []
    design, score = analysis.design, scores(analysis.runs, analysis.selecting)
    rivals = [code for code in score if code != winner and design.condition(code) == design.condition(winner)]
    rivals.sort(key=lambda code: (code != design.baseline_of(winner), -score[code]))
    return [design.name(code) for code in [winner, *rivals[:1]]]


def script_data(analysis: Analysis, table: Table, documents: Mapping[str, Mapping[str, Document]]) -> dict[str, Any]:
    design, names, units = analysis.design, Names(analysis), Units.reported(analysis)
    failures = _failures(analysis)
    words = [*table.header, *(names.level(f, i) for f, size in enumerate(design.sizes) for i in range(size))]
    characters = set("".join([string.printable, *words, *map(names.factor, range(len(design.sizes)))]))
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
                "condition": design.is_condition(factor),
                "tooShort": key in design.too_short,
                "levels": [
                    {"key": spelled(level), "name": names.level(factor, i), "off": names.is_off(factor, i)}
                    for i, level in enumerate(levels)
                ],
            }
            for factor, (key, levels) in enumerate(design.factors.items())
        ],
        "cells": [
            {
                "key": key,
                "row": index,
                "code": code,
                "choices": names.choices(tuple(enumerate(code))),
                "condition": names.condition(design.condition(code)),
                "failures": failures[code][:_MOST_NAMED],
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
        "pair": _first_pair(analysis),
        "metrics": _metrics(analysis),
        "lines": _lines(analysis),
        "mostLines": series.MOST_LINES,
        "logFrom": series.LOG_FROM,
        "documents": {name: {end: asdict(one) for end, one in own.items()} for name, own in documents.items()},
        "viewMark": VIEW,
        "latex": {character: latex_text(character) for character in sorted(characters)},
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
