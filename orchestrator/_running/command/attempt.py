"""One run of a command, from its arguments to its metrics."""

from __future__ import annotations

import contextlib
import errno
import logging
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from orchestrator._running.command import metrics
from orchestrator._running.command.process import Program
from orchestrator._running.run import Run
from orchestrator._running.state import NOTICES
from orchestrator._storage.columns import FIXED_COLUMNS
from orchestrator._storage.ids import digest
from orchestrator._storage.records import tells_of_full_disk
from search_spaces import Metric

_LARGEST_KEPT = 1 << 30


class CommandError(Exception):
    """The program failed, or did not give its metrics."""


def results(
    run: Run, arguments: Sequence[str], folder: Path, source: metrics.Source, metric: Metric, settings: Sequence[str]
) -> dict[str, float]:
    print(f"$ {shlex.join(arguments)}", flush=True)
    ignored = [*FIXED_COLUMNS, *settings, "self"]
    reader = metrics.Reader(source, folder, ignored, lambda step, point: run.report(step, **point))
    try:
        with Program(arguments, folder) as program:
            for text in program.output():
                reader.add(text)
        if not (problem := program.failure):
            return reader.finish().results(metric, [metric.select, metric.report][: 1 if run.phase == "tune" else 2])
        failed = True
    except metrics.MetricError as error:
        problem, failed = str(error), False
    tail = program.last_lines
    ending = f": {tail[-1].strip()[:200]}" if failed and tail else "."
    shown = "\n".join(["Its last lines:", *tail]) if tail else "It printed nothing."
    if failed and tells_of_full_disk(shown):
        raise OSError(errno.ENOSPC, f"A program found no space left on its disk. {shown}")
    raise CommandError(f"The program {problem}{ending}\n{shown}")


@contextlib.contextmanager
def alone_with(path: Path) -> Iterator[None]:
    """For a file of metrics that other runs write too. They take turns, and each starts without the file.

    One that is there already may be the user's, and is put back afterwards.
    """
    with FileLock(Path(tempfile.gettempdir(), f"fewsweep-{digest(str(path.resolve()))}.lock")):
        backup = path.with_name(f"{path.name}.before-fewsweep")
        if path.exists() and not backup.exists():
            path.rename(backup)
        path.unlink(missing_ok=True)  # of a run that was killed
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            if backup.exists():
                backup.rename(path)


def keep_files(run: Run) -> None:
    """What the program left in the run's folder. A path in a subfolder is joined with +."""
    for path in sorted(run.folder.rglob("*")):
        parts = path.relative_to(run.folder).parts
        if not path.is_file() or any(part.startswith(".") for part in parts):
            continue
        if path.stat().st_size > _LARGEST_KEPT:
            logging.getLogger(NOTICES).warning("%s is not kept, since it is larger than 1 GiB.", path.name)
        else:
            run.save_file(re.sub(r"^\W|[^\w .+-]", "_", "+".join(parts)), path.read_bytes())
