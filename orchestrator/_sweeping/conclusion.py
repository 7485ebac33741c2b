"""The end of a sweep: its summary and its report."""

from __future__ import annotations

import shlex
import sys

from fewsweep_io.errors import InputError
from orchestrator._report import write_report
from orchestrator._report.grid import Shape
from orchestrator._storage.snapshot import Snapshot
from orchestrator._storage.store import Store
from orchestrator._sweeping.evaluation import Evaluation, join
from orchestrator._terminal.progress import if_still_read
from orchestrator._terminal.summary import failures, summary
from orchestrator.analysis import Analysis


def conclude(snapshot: Snapshot) -> str:
    """Returns the lines that say where the results are."""
    analysis = Analysis(snapshot)
    text = summary(analysis)
    with if_still_read(sys.stdout):
        print(f"\n{text}")
    page = write_report(analysis, Shape())
    return f"Results: {snapshot.store.name}/results.parquet, with curves.parquet beside it\nReport:  {page}"


def conclude_evaluation(evaluation: Evaluation, snapshot: Snapshot, command: str) -> str:
    """Returns the lines that say what it has added, and how to see that."""
    names, parent = join(evaluation, snapshot, command), Store(evaluation.parent).name
    lines, scored = failures(snapshot), sum(run.status == "ok" for run in snapshot.finals)
    if not names:
        return "\n".join([*lines, f"No run was scored, so nothing is added to {parent}."])
    lines.append(f"Added    {', '.join(names)} to {scored:,} runs in {parent}/results.parquet")
    shown = evaluation.prefix + evaluation.space.metric.report
    return "\n".join([*lines, f"Report:  {shlex.join(['fewsweep', 'report', parent, '--metric', shown])}"])


def publish(analysis: Analysis, shape: Shape, to: str | None) -> None:
    """Write the report outside a sweep, and print its summary."""
    try:
        page = write_report(analysis, shape, to)
    except OSError as error:
        raise InputError(f"The report cannot be written: {error}. Name another folder with --to.") from None
    print(f"{summary(analysis)}\n\nReport: {page}")
