"""The report's tables, whatever their format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from orchestrator._report import caveats, method
from orchestrator._report.formats import Entry, Table
from orchestrator._report.grid import grid
from orchestrator._report.names import Names
from orchestrator._report.units import MISSING, Units, p_text, seeds_text
from orchestrator._statistics.effects import Effect
from orchestrator._statistics.frames import effects_frame
from orchestrator._statistics.steps import Step
from orchestrator._statistics.verdicts import CLAIMS
from orchestrator.analysis import Analysis
from search_spaces import spelled


def for_paper(analysis: Analysis, rows: Sequence[str] | None, columns: Sequence[str] | None) -> dict[str, Table]:
    effects, select = analysis.judged, Names(analysis).select
    averaged = "averaged over the other factors"
    found = {
        "grid": grid(analysis, rows, columns),
        "published": _published(analysis),
        "effects": _effects(analysis, effects.mains, f"Each level against its baseline level, {averaged}"),
        "conditions": _effects(analysis, effects.by_condition, "Each level against its baseline level, by condition"),
        "interactions": _effects(analysis, effects.interactions, f"What two levels do beyond their sum, {averaged}"),
        "ladder": _steps(
            analysis,
            analysis.rungs,
            analysis.ladder,
            "added",
            f"From the baseline to the best cell, adding at each step the part that gains most on {select}.",
        ),
        "removals": _steps(
            analysis,
            analysis.removed,
            analysis.removals,
            "removed",
            "The best cell with one part set back to its baseline level.",
        ),
    }
    found["conditions"] = replace(found["conditions"], frame=analysis.effects_by_condition)
    return {name: table for name, table in found.items() if table.rows}


def _effects(analysis: Analysis, effects: Sequence[Effect], what: str) -> Table:
    units, names, tested = Units.reported(analysis), Names(analysis), not method.untested(analysis)

    def entries(effect: Effect) -> dict[str, Entry]:
        claimed, own, other = effect.verdict in CLAIMS, effect.failures, effect.reference_failures
        depends = "" if effect.depends_on is None else f" on average; depends on {names.factor(effect.depends_on)}"
        failed = f"{own.failed}/{own.runs} against {other.failed}/{other.runs}"
        return {
            "comparison": Entry(names.effect(effect)),
            "verdict": Entry(effect.verdict + depends, bold=claimed, verdict=effect.verdict),
            "failed runs": Entry(failed if own.failed or other.failed else MISSING, own.share),
            units.change_heading("effect"): Entry(units.number(effect.estimate, "+"), effect.estimate, claimed),
            "95% interval": Entry(units.interval(effect, "+"), effect.ci_low),
            "adjusted p": Entry(p_text(effect.p_adjusted), effect.p_adjusted),
            "seeds needed": Entry(seeds_text(effect.seeds_needed), effect.seeds_needed),
            "pairs": Entry(f"{effect.contrast.matched}/{effect.possible(analysis.design)}", effect.contrast.matched),
        }

    # An interaction that the design cannot estimate would only be a row of dashes.
    rows = [entries(effect) for effect in effects if len(effect.term) == 1 or effect.contrast.weights]
    header = [name for name in (rows[0] if rows else []) if any(row[name].text != MISSING for row in rows)]
    caption = method.joined(
        f"{what}, in {names.metric}.",
        method.verdicts(analysis),
        method.intervals(analysis),
        "Seeds needed: how many in all would probably decide it." if "seeds needed" in header else "",
        "Pairs: the settings of the other factors that it averages over, of all that exist.",
        method.favoured_level(analysis) if tested else "",
        caveats.provisos(analysis),
    )
    frame = effects_frame(analysis.design, analysis.metric, effects)
    return Table(caption, header, [[row[name] for name in header] for row in rows], 2, frame)


def _steps(analysis: Analysis, steps: Sequence[Step], frame: pd.DataFrame, heading: str, what: str) -> Table:
    units, names = Units.reported(analysis), Names(analysis)
    rows = [
        [
            Entry(names.part(*step.part) if step.part else "baseline"),
            Entry(units.number(step.mean), step.mean, step.code == analysis.winner),
            Entry(units.number(step.change, "+"), step.change),
            Entry(units.interval(step, "+"), step.ci_low),
        ]
        for step in steps
    ]
    picked = "These comparisons were picked after seeing the results, so they get no verdict."
    caption = method.joined(what, picked, method.intervals(analysis), caveats.provisos(analysis))
    header = [heading, units.heading(names.metric), units.change_heading("change"), "95% interval"]
    return Table(caption, header, rows if frame["change"].notna().any() else [], 1, frame)


def _published(analysis: Analysis) -> Table:
    frame, paper, names = analysis.published, analysis.space.published, Names(analysis)
    units = {
        name: Units.of(str(name), pd.concat([of["published"], of["mean"]])) for name, of in frame.groupby("metric")
    }
    own = [method.half_width(analysis, row.cell, row.metric) for row in frame.itertuples()]
    with_own = [metric for metric, half in zip(frame["metric"], own, strict=True) if pd.notna(half)]
    rows = [
        [
            Entry(names.cell(analysis.codes[row.cell]) if row.cell in analysis.codes else row.cell),
            Entry(unit.heading(names.of(row.metric))),
            Entry(unit.number(row.published), row.published),
            Entry(unit.number(row.mean), row.mean),
            Entry(unit.interval(row), row.ci_low),
            *([Entry(unit.number(half), half)] if with_own else []),
            Entry(unit.number(row.mean - row.published, "+"), row.mean - row.published),
            Entry(str(row.n), row.n),
        ]
        for row, half in zip(frame.itertuples(), own, strict=True)
        for unit in [units[row.metric]]
    ]
    changed, budget = " ".join(analysis.manifest.assignments), analysis.manifest.budget
    caption = method.joined(
        f"Ours beside {paper.source}." if paper else "",
        "" if budget in (None, "full") else f"Ours ran at the budget {budget}, whose settings may not be the paper's.",
        f"Ours ran with --set {changed}, so it may be another task than the paper's." if changed else "",
        f"Our 95% intervals are over seeds, and not over test episodes. {method.scope(analysis)}",
        method.own_interval(analysis, with_own[0]) if with_own else "",
        caveats.provisos(analysis),
    )
    header = ["cell", "metric", "published", "ours", "95% interval", "difference", "seeds"]
    if with_own:
        header.insert(-2, method.OWN_INTERVAL)
        frame = frame.assign(half_width_within_run=own)
    return Table(caption, header, rows, 2, frame)


def cell_frame(analysis: Analysis) -> pd.DataFrame:
    levels = [[spelled(analysis.design.level(*part)) for part in enumerate(code)] for code in analysis.codes.values()]
    return pd.concat([pd.DataFrame(levels, columns=analysis.design.names), analysis.cells], axis=1)


def cells(analysis: Analysis) -> Table:
    """In the order of `analysis.cells`."""
    reported, selecting, names = Units.reported(analysis), Units.selecting(analysis), Names(analysis)

    def entries(code: Any, row: Any) -> dict[str, Entry]:
        own = method.half_width(analysis, row.cell, analysis.metric)
        marks = {"best": row.best, "tied": not row.best and row.tied is not pd.NA and row.tied, "Pareto": row.pareto}
        return {
            "cell": Entry(names.cell(code)),
            "marks": Entry(", ".join(name for name, holds in marks.items() if holds) or MISSING),
            "select": Entry(selecting.number(row.select_mean), row.select_mean, row.best),
            "mean": Entry(reported.number(row.mean), row.mean, row.best),
            "95% interval": Entry(reported.interval(row), row.ci_low),
            method.OWN_INTERVAL: Entry(reported.number(own), own),
            "seeds": Entry(str(row.n), row.n),
            "failed": Entry(str(row.failed) if analysis.runs.failed else MISSING, row.failed),
            "seconds": Entry(MISSING if pd.isna(row.seconds) else f"{row.seconds:,.1f}", row.seconds),
        }

    rows = [entries(code, row) for code, row in zip(analysis.codes.values(), analysis.cells.itertuples(), strict=True)]
    shown = [key for key in rows[0] if key == "marks" or any(row[key].text != MISSING for row in rows)]
    if analysis.select == analysis.metric and "select" in shown:
        shown.remove("select")
    headings = {"select": selecting.heading(names.select), "mean": reported.heading(names.metric)}
    caption = method.joined(
        "Each cell is named by how it differs from the baseline, and has its mean over seeds.",
        f"The marks are judged on {names.select}, within each condition." if analysis.design.conditions else "",
        f"Best: chosen on {names.select}. Tied: cannot be told from the best on that score.",
        "Failed: further runs that gave no score. A cell that fails far more often than another is neither best "
        "nor tied."
        if analysis.runs.failed
        else "",
        "Pareto: no cell is both faster and better on it." if "seconds" in shown else "",
        method.scope(analysis) if "95% interval" in shown else "",
        method.own_interval(analysis, analysis.metric) if method.OWN_INTERVAL in shown else "",
        caveats.provisos(analysis),
    )
    header = [headings.get(key, key) for key in shown]
    return Table(caption, header, [[row[key] for key in shown] for row in rows], 2, cell_frame(analysis))
