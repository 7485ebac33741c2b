"""The tables with a row for each cell: its scores, and for variants its settings."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from orchestrator._report import caveats, method
from orchestrator._report.names import Names
from orchestrator._report.table import Entry, Table
from orchestrator._report.units import MISSING, Units, value_text
from orchestrator._statistics.means import means_of
from orchestrator.analysis import Analysis
from search_spaces import spelled

_MOST_FURTHER = 3  # metrics that the table of cells shows. With more, only its CSV has them


@lru_cache(maxsize=1)
def cell_metrics(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """For every recorded metric, each cell's mean and interval, in the order of `analysis.cells`."""
    place = {code: index for index, code in enumerate(analysis.codes.values())}
    runs = analysis.runs.runs
    cells = np.array([place[run.code] for run in runs], int)
    return {
        name: means_of(cells, len(place), values, analysis.scale_of(name))
        for name in analysis.recorded
        for values in [
            np.array([run.metrics.get(name, run.seconds if name == "seconds" else None) for run in runs], float)
        ]
    }


def cells(analysis: Analysis) -> Table:
    """In the order of `analysis.cells`."""
    reported, selecting, names = Units.reported(analysis), Units.selecting(analysis), Names(analysis)
    frame, own_columns = analysis.cells, (analysis.metric, analysis.select, "seconds")
    further = {name: means["mean"] for name, means in cell_metrics(analysis).items() if name not in own_columns}
    units = {name: Units.of(name, means) for name, means in further.items() if len(further) <= _MOST_FURTHER}

    def entries(code: Any, row: Any) -> list[Entry]:
        own = method.half_width(analysis, row.cell, analysis.metric)
        marks = {"best": row.best, "tied": not row.best and row.tied is not pd.NA and row.tied, "Pareto": row.pareto}
        return [
            Entry(names.cell(code)),
            Entry(", ".join(name for name, holds in marks.items() if holds) or MISSING),
            Entry(
                MISSING if analysis.select == analysis.metric else selecting.number(row.select_mean), row.select_mean
            ),
            Entry(reported.number(row.mean), row.mean),
            Entry(reported.interval(row), row.ci_low),
            Entry(reported.number(own), own),
            *(Entry(unit.number(value := further[name][row.Index]), value) for name, unit in units.items()),
            Entry(str(row.n), row.n),
            Entry(str(row.failed) if analysis.runs.failed else MISSING, row.failed),
            Entry(MISSING if pd.isna(row.seconds) else f"{row.seconds:,.1f}", row.seconds),
        ]

    rows = [entries(code, row) for code, row in zip(analysis.codes.values(), frame.itertuples(), strict=True)]
    header = ["cell", "marks", selecting.heading(names.select), reported.heading(names.metric), "95% interval"]
    header += [method.OWN_INTERVAL, *(unit.heading(names.of(name)) for name, unit in units.items())]
    header += ["seeds", "failed", "seconds"]
    shown = [index for index in range(len(header)) if index < 2 or any(row[index].text != MISSING for row in rows)]
    header = [header[index] for index in shown]
    caption = method.joined(
        "Each cell's mean over its runs.",
        f"Best: chosen on {names.select}{' in each condition' if analysis.design.varied(True) else ''}.",
        "Tied: cannot be told from the best on that score.",
        "Pareto: no cell is both faster and better on it." if "seconds" in header else "",
        caveats.provisos(analysis),
    )
    notes = method.joined(
        "" if analysis.design.variants else "A cell is named by how it differs from the baseline.",
        "A cell that fails far more often than another is neither best nor tied." if analysis.runs.failed else "",
        method.scope_of_cells(analysis),
        method.own_interval(analysis, analysis.metric) if method.OWN_INTERVAL in header else "",
        caveats.of_author(analysis),
    )
    levels = [[spelled(analysis.design.level(*part)) for part in enumerate(code)] for code in analysis.codes.values()]
    whole = pd.concat([pd.DataFrame(levels, columns=analysis.design.names), frame, pd.DataFrame(further)], axis=1)
    return Table(caption, header, [[row[index] for index in shown] for row in rows], 2, whole, notes)


def settings(analysis: Analysis) -> dict[str, Table]:
    """What each variant's final runs were given, apart from what all have in common."""
    space, names = analysis.space, Names(analysis)
    given = {run.cell: run.params | run.settings for run in reversed(analysis.snapshot.finals) if space.variants}
    keys = dict.fromkeys([*(name for variant in space.variants.values() for name in variant), *space.parameters])
    if not given or not (keys := {key: None for key in keys if any(key in own for own in given.values())}):
        return {}
    shown = [(names.cell(code), given[cell]) for cell, code in analysis.codes.items() if cell in given]
    rows = [[Entry(name), *(Entry(_setting(own[key]) if key in own else "") for key in keys)] for name, own in shown]
    frame = pd.DataFrame([[name, *(spelled(own[key]) if key in own else None for key in keys)] for name, own in shown])
    caption = method.joined(
        "The settings in which the variants differ, tuned ones included. A blank does not apply.",
        "Tuned values are those of the first replicate." if space.repeat and space.parameters else "",
    )
    header = ["variant", *map(names.of, keys)]
    return {"settings": Table(caption, header, rows, 1, frame.set_axis(["cell", *keys], axis=1), is_main=True)}


def _setting(value: Any) -> str:
    text = ("off", "on")[value] if isinstance(value, bool) else value_text(value)
    return text if len(text) <= 24 else f"{text[:23]}…"
