"""The end of a sweep: its summary and its report."""

from __future__ import annotations

import sys

from fewsweep_io.errors import InputError
from orchestrator._report import write_report
from orchestrator._report.grid import Shape
from orchestrator._storage.snapshot import Snapshot
from orchestrator._terminal.progress import if_still_read
from orchestrator._terminal.summary import summary
from orchestrator.analysis import Analysis


def conclude(snapshot: Snapshot) -> str:
    """Returns where the report is."""
    analysis = Analysis(snapshot)
    text = summary(analysis)
    with if_still_read(sys.stdout):
        print(f"\n{text}")
    return write_report(analysis, Shape())


def publish(analysis: Analysis, shape: Shape, to: str | None) -> None:
    """Write the report outside a sweep, and print its summary."""
    try:
        page = write_report(analysis, shape, to)
    except OSError as error:
        raise InputError(f"The report cannot be written: {error}. Name another folder with --to.") from None
    print(f"{summary(analysis)}\n\nReport: {page}")
