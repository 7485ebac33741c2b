"""Keeping the files that a run leaves behind."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from orchestrator._running.context import Context
from orchestrator._running.downloads import Downloads, files_below
from orchestrator._running.workspace import Paths
from orchestrator._storage.records import Job, Record
from orchestrator._storage.text import encodable

_METRICS_FILE = re.compile(r"(?i)\.(jsonl?|csv)$|tfevents")


def keep_outputs(
    job: Job,
    record: Record,
    context: Context,
    paths: Paths,
    differences: list[tuple[Path, bool]],
    downloads: Downloads,
    write: Callable[[str, Path], None],
) -> Record:
    """All of a final run that succeeded. Of any other run, only what a new metric could be read from."""
    is_ok = record.status == "ok"
    own = [path for path, is_new in differences if not (is_new and is_ok and downloads.take(path, job))]
    is_whole, reads_files = is_ok and record.phase == "final", context.command and context.command.metrics_file
    kept: dict[str, Path] = {}
    for name, path in _named(own, paths, with_run_folder=context.command is not None):
        if is_whole or (reads_files and _METRICS_FILE.search(name)):
            kept[f"working-directory/{name}" if name in kept or name in record.saved else name] = path
    for name, path in kept.items():
        write(f"files/{record.run_id}/{name}", path)
    return record.but(saved=[*record.saved, *kept])


def _named(changed: list[Path], paths: Paths, with_run_folder: bool) -> Iterator[tuple[str, Path]]:
    places = [(paths.run_folder, paths.run_folder)] * with_run_folder + [(p, paths.working_directory) for p in changed]
    for place, start in places:
        for path in sorted(files_below(place)):
            parts = ["parent" if part == ".." else part for part in Path(os.path.relpath(path, start)).parts]
            if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in parts):
                yield encodable("/".join(parts)), path
