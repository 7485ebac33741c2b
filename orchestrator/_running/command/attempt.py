"""One run of a command, from its arguments to its metrics."""

from __future__ import annotations

import contextlib
import errno
import logging
import re
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from orchestrator._running.command import metrics
from orchestrator._running.command.process import Program
from orchestrator._running.run import Run
from orchestrator._running.state import NOTICES
from orchestrator._storage.columns import FIXED_COLUMNS
from orchestrator._storage.ids import digest
from orchestrator._storage.records import tells_of_full_disk

_LARGEST_KEPT = 1 << 30
_SECONDS_BETWEEN_READS = 1

Source = Mapping[str, re.Pattern[str]] | Path | None
"""Of the metrics: a pattern for each, or a file, or None for lines of JSON."""


class CommandError(Exception):
    """The program failed, or did not give its metrics."""


class Attempt:
    def __init__(self, run: Run, source: Source, settings: Sequence[str]) -> None:
        self._source = source
        self._curve = metrics.Curve(lambda step, point: run.report(step, **point), [*FIXED_COLUMNS, *settings, "self"])
        self._rows_reported, self._next_read = 0, 0.0

    def results(self, arguments: Sequence[str], folder: Path, needed: Sequence[str]) -> dict[str, float]:
        """The last value of each metric."""
        print(f"$ {shlex.join(arguments)}", flush=True)
        with Program(arguments, folder) as program:
            for lines in program.lines():
                self._follow(lines)
        if not program.failure and isinstance(self._source, Path):
            self._read_file(self._source, finished=True)
        last = self._curve.last
        if problem := program.failure or next(filter(None, map(self._lack, needed)), None):
            tail = program.last_lines
            ending = f": {tail[-1].strip()[:200]}" if program.failure and tail else "."
            shown = "\n".join(["Its last lines:", *tail]) if tail else "It printed nothing."
            if program.failure and tells_of_full_disk(shown):
                raise OSError(errno.ENOSPC, f"A program found no space left on its disk. {shown}")
            raise CommandError(f"The program {problem}{ending}\n{shown}")
        return {name: value for name, value in last.items() if isinstance(value, float)}

    def _follow(self, lines: list[str]) -> None:
        source = self._source
        if not isinstance(source, Path):
            for line in lines:
                for point in metrics.json_line(line) if source is None else metrics.matched(source, line):
                    self._curve.add(point)
        elif source.suffix.lower() != ".json" and time.monotonic() >= self._next_read:
            self._read_file(source, finished=False)
            self._next_read = time.monotonic() + _SECONDS_BETWEEN_READS

    def _read_file(self, path: Path, finished: bool) -> None:
        with contextlib.suppress(FileNotFoundError):
            points = metrics.in_file(path, finished)
            for point in points[self._rows_reported :]:
                self._rows_reported += 1
                self._curve.add(point)
            for point in points if finished else []:  # the program may have written its rows anew
                self._curve.settle(point)

    def _lack(self, name: str) -> str | None:
        source, last = self._source, self._curve.last
        if name in last:
            return None if isinstance(last[name], float) else f"gave {last[name]!r} as its last {name}, not a number"
        if isinstance(source, Mapping):
            return f"printed no line that matches '{source[name].pattern}', the pattern of {name}"
        others = f", only {', '.join(list(last)[:20])}" if last else ""
        if source is None:
            return f"printed no line of JSON with {name}{others}"
        return f"wrote no {name} to {source.name}{others}" if source.exists() else f"wrote no file {source.name}"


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
