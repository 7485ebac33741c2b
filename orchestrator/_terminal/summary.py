"""What the terminal shows of the results."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

from orchestrator._report import caveats, findings, method, winners
from orchestrator._report.units import MISSING, Units, p_text, runs_text, seeds_text
from orchestrator._statistics import curves
from orchestrator._statistics.contrasts import Code
from orchestrator._statistics.estimates import PAIRED
from orchestrator._statistics.verdicts import NO_VERDICT, UNDECIDED
from orchestrator._storage.amounts import tally
from orchestrator._storage.records import Record
from orchestrator._storage.snapshot import Snapshot
from orchestrator.analysis import Analysis

_LEADERS, _MOST_ROWS, _MOST_CONDITIONS = 5, 30, 6
_WIDTH = 116
_TRENDS = {
    curves.CLOSING: "the gap was still closing when the runs ended",
    curves.STEADY: "the gap was not closing when the runs ended",
    curves.NOISY: "too noisy to tell whether the gap was still closing",
    curves.FEW_POINTS: "too few points to tell whether the gap was still closing",
    curves.NO_CURVES: "none were reported",
}


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Numbers to the right, and the last column, which is a name, as it comes. Empty columns are left out."""
    columns = [c for c in zip(*rows, strict=True) if any(text != MISSING for text in c[1:])]
    widths = [max(map(len, column)) for column in columns[:-1]] + [0]
    return ["  " + "  ".join(map(str.rjust, row, widths)) for row in zip(*columns, strict=True)]


def leaders(analysis: Analysis) -> list[str]:
    reported, selecting = Units.reported(analysis), Units.selecting(analysis)
    cells = analysis.cells.assign(score=analysis.selecting.sign * analysis.cells["select_mean"]).dropna(subset="score")
    cells = cells.sort_values(["best", "score"], ascending=False, kind="stable")
    header = [analysis.select + selecting.percent, analysis.metric + reported.percent, "95% interval"]
    header += [method.OWN_INTERVAL, "seeds", "failed", "cell"]

    def texts(row: Any) -> list[str]:
        scores = [selecting.number(row.select_mean), reported.number(row.mean), reported.interval(row)]
        own = reported.number(method.half_width(analysis, row.cell, analysis.metric))
        return [*scores, own, str(row.n), str(row.failed or MISSING), row.cell]

    lines = []
    for condition in list(analysis.contests)[:_MOST_CONDITIONS]:
        name = analysis.design.condition_name(condition)
        rows = map(texts, cells[cells["condition"] == name].head(_LEADERS).itertuples())
        title = f"Best cells with {name}" if condition else "Best cells"
        lines += [f"{title}, chosen on {analysis.select}", *_aligned([header, *rows])]
    if any(method.OWN_INTERVAL in line for line in lines):
        lines.append(_wrapped(method.own_interval(analysis, analysis.metric), "  "))
    return lines


def leading_trials(snapshot: Snapshot) -> list[str]:
    metric = snapshot.manifest.space.metric
    trials = [(score, run) for run in snapshot.trials if (score := run.score(metric.select)) is not None]
    trials.sort(key=lambda trial: trial[0], reverse=metric.mode == "max")
    rows = [[f"{score:.4g}", str(run.trial), run.study or ""] for score, run in trials[:_LEADERS]]
    return ["Best tuning trials so far", *_aligned([[metric.select, "trial", "study"], *rows])] if rows else []


def _findings(analysis: Analysis) -> list[str]:
    lines = []
    for heading, sentences in findings.findings(analysis).items():
        lines += [heading, *(_wrapped(sentence, "- ") for sentence in sentences)]
    return lines


def _reading(analysis: Analysis) -> list[str]:
    if not analysis.winner or method.untested(analysis) or not analysis.judged.mains:
        return []
    return [
        _wrapped(
            method.joined(method.intervals(analysis), method.scope(analysis), method.over_conditions(analysis)), ""
        )
    ]


def _run(snapshot: Snapshot, run: Record) -> str:
    return run.cell if snapshot.manifest.imported else f"{run.run_id}: {run.cell}, seed {run.seed}"


def failures(snapshot: Snapshot) -> list[str]:
    lines = [
        f"  {len(runs):,} × {runs[0].status}: {runs[0].first_error_line}  (such as {_run(snapshot, runs[0])})"
        for runs in snapshot.failures()[:_MOST_ROWS]
    ]
    lines += [
        f"  No trial of the study {name} finished, so its cells have no runs." for name in snapshot.failed_studies
    ]
    heading = "Failures by cause (logs/RUN_ID.log has a run's output; --retry-failed tries them again)"
    return ["Rows with no result" if snapshot.manifest.imported else heading, *lines] if lines else []


def _wrapped(text: str, first: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=first, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )


def standings(analysis: Analysis) -> list[list[str]]:
    """The sections that `status` shows, each as lines."""
    snapshot = analysis.snapshot
    best = leaders(analysis) + [_wrapped(line, "  ") for line in winners.passed_over(analysis)]
    return [
        section for section in (failures(snapshot), best or leading_trials(snapshot), snapshot.warnings()) if section
    ]


def summary(analysis: Analysis) -> str:
    sections = [
        [f"Done: {tally(analysis.snapshot.counts())}"],
        _findings(analysis),
        _reading(analysis),
        failures(analysis.snapshot),
        [_wrapped(line, "! ") for line in caveats.caveats(analysis)],
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)


def comparison(analysis: Analysis, a: Code, b: Code) -> str:
    units, effect = Units.reported(analysis), analysis.difference(a, b)
    lines = {"A": analysis.design.name(a), "B": analysis.design.name(b)}
    if effect.failures.failed or effect.reference_failures.failed:
        lines["Failures"] = f"A fails in {runs_text(effect.failures)}, and B in {runs_text(effect.reference_failures)}"
    if effect.contrast.weights:
        counts = " and ".join(dict.fromkeys(str(len(analysis.runs.by_cell[code])) for code in (a, b)))
        how = (
            f"paired over {counts} seeds"
            if effect.method.endswith(PAIRED)
            else f"from {counts} run{'s' * (counts != '1')} a cell"
        )
        lines["A − B"] = f"{units.change(effect)} in {analysis.metric}, {how}"
    if p_text(effect.p_adjusted) != MISSING:
        lines["p"] = f"{p_text(effect.p_adjusted)}, not corrected for other comparisons that you make"
    lines |= {"Verdict": effect.verdict, "Curves": _TRENDS[effect.trend]}
    if effect.needs_trials:
        lines["Verdict"] += "; most of the doubt is in the tuning, so more trials would help, and not more seeds"
    elif effect.verdict == UNDECIDED and seeds_text(effect.seeds_needed) != MISSING:
        lines["Verdict"] += f"; {seeds_text(effect.seeds_needed)} seeds would probably decide it"
    if effect.verdict == NO_VERDICT:
        lines["Verdict"] += ", since the two cells took different tests"
    notes = [
        method.scope(analysis),
        method.favoured_level(analysis),
        caveats.provisos(analysis),
        caveats.of_author(analysis),
    ]
    return "\n".join([*(f"{name:8} {text}" for name, text in lines.items()), *(_wrapped(n, "! ") for n in notes if n)])
