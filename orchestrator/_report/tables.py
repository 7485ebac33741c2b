"""The tables of comparisons: effects, steps to the best cell, and a paper's figures."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pandas as pd

from orchestrator._report import caveats, method
from orchestrator._report.ideas import turned
from orchestrator._report.names import Names
from orchestrator._report.table import Entry, Table
from orchestrator._report.units import MISSING, Units, p_text, seeds_text
from orchestrator._statistics.contrasts import Code
from orchestrator._statistics.effects import Effect
from orchestrator._statistics.frames import effects_frame
from orchestrator._statistics.steps import Step
from orchestrator._statistics.verdicts import CLAIMS
from orchestrator.analysis import Analysis


def comparisons(analysis: Analysis) -> dict[str, Table]:
    effects, select, design = analysis.judged, Names(analysis).select, analysis.design
    averaged = method.joined(
        "averaged over the other factors." if len(design.sizes) > 1 else "", method.over_conditions(analysis)
    )
    # An interaction that the design cannot estimate would only be a row of dashes.
    interactions = [effect for effect in effects.interactions if effect.contrast.weights]
    found = {
        "published": _published(analysis),
        "effects": _effects(analysis, effects.mains, "Each level's effect on {}", averaged),
        "conditions": _effects(analysis, effects.by_condition, "Each level's effect on {}", "in each condition."),
        "interactions": _effects(analysis, interactions, "What two levels do to {} beyond their sum", averaged),
    }
    if len(design.varied(conditions=False)) > 1:  # or else they would repeat the effects
        added = f"From the baseline to the best cell, adding at each step the part that gains most on {select}."
        found["ladder"] = _steps(analysis, analysis.rungs, "added", added)
        removed = "The best cell with one part set back to its baseline level."
        found["removals"] = _steps(analysis, analysis.removed, "removed", removed)
    return {name: table for name, table in found.items() if table.rows}


def _effects(analysis: Analysis, effects: Sequence[Effect], what: str, how: str) -> Table:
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
        }

    rows = [entries(turned(names, effect)) for effect in effects]
    header = [name for name in (rows[0] if rows else []) if any(row[name].text != MISSING for row in rows)]
    caption = method.joined(
        what.format(names.metric) + (f", {how}" if how else "."), method.intervals(analysis), caveats.provisos(analysis)
    )
    notes = method.joined(
        method.verdicts(analysis),
        method.scope(analysis) if tested else "",
        "Seeds needed: how many in all would probably decide it." if "seeds needed" in header else "",
        method.favoured_level(analysis) if tested else "",
        caveats.of_author(analysis),
    )
    frame = effects_frame(analysis.design, analysis.metric, effects)
    if any(effect.within for effect in effects):
        frame.insert(0, "condition", [analysis.design.condition_name(effect.within) for effect in effects])
    return Table(caption, header, [[row[name] for name in header] for row in rows], 2, frame, notes)


def _steps(analysis: Analysis, steps_to: Callable[[Code], list[Step]], heading: str, what: str) -> Table:
    """For the best cell of each condition."""
    units, names, design = Units.reported(analysis), Names(analysis), analysis.design
    winners = [contest.winner for contest in analysis.contests.values()]
    by_condition = [own for own in map(steps_to, winners) if any(pd.notna(step.change) for step in own)]
    steps, conditions = [step for own in by_condition for step in own], ["condition"] * bool(design.varied(True))
    rows = [
        [
            *(Entry(names.condition(design.condition(step.code))) for _ in conditions),
            Entry(names.part(*step.part) if step.part else "baseline"),
            Entry(units.number(step.mean), step.mean, step.code in winners),
            Entry(units.number(step.change, "+"), step.change),
            Entry(units.interval(step, "+"), step.ci_low),
        ]
        for step in steps
    ]
    picked = "These comparisons were picked after seeing the results, so they get no verdict."
    header = [*conditions, heading, units.heading(names.metric), units.change_heading("change"), "95% interval"]
    caption = method.joined(what, picked, caveats.provisos(analysis))
    notes = method.joined(method.intervals(analysis), caveats.of_author(analysis))
    return Table(caption, header, rows, 1 + len(conditions), analysis.steps_frame(steps), notes)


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
        "Our 95% intervals are over seeds, and not over test episodes.",
        "" if budget in (None, "full") and not changed else "Our settings may differ from the paper's.",
        caveats.provisos(analysis),
    )
    notes = method.joined(
        "" if budget in (None, "full") else f"Ours ran at the budget {budget}.",
        f"Ours ran with --set {changed}, so it may be another task than the paper's." if changed else "",
        method.own_interval(analysis, with_own[0]) if with_own else "",
        caveats.of_author(analysis),
    )
    header = ["cell", "metric", "published", "ours", "95% interval", "difference", "seeds"]
    if with_own:
        header.insert(-2, method.OWN_INTERVAL)
        frame = frame.assign(half_width_within_run=own)
    return Table(caption, header, rows, 2, frame, notes)
