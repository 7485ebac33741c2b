"""The terminal during a sweep."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import IO, TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from fewsweep_io.errors import abandon
from orchestrator._storage.scratch import scratch_folder
from orchestrator._storage.store import Store

_LINE_SECONDS = 15
_RUNS_ON_A_TERMINAL, _RUNS_IN_A_FILE = 12, 4


@contextlib.contextmanager
def if_still_read(stream: IO[str]) -> Iterator[None]:
    """A terminal or pipe that has gone is no reason to stop."""
    try:
        yield
        stream.flush()
    except OSError:
        abandon(stream)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        abandon(self.file)  # Rich's own would exit


def _first(runs: Sequence[str], most: int) -> list[str]:
    lines = [f"  {run}" for run in runs[:most]]
    return lines if len(runs) <= most else [*lines, f"  and {len(runs) - most} more, which `fewsweep status` shows"]


class Display:
    """A live bar on a terminal, and plain lines elsewhere."""

    def __init__(self, stream: TextIO) -> None:
        self._console = _Console(file=stream, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._live, self._last_line = stream.isatty(), (time.monotonic() - _LINE_SECONDS + 5, "")

    def say(self, text: str) -> None:
        with if_still_read(self._console.file):
            self._console.print(text)

    def show(self, text: str, done: int, planned: int, runs: Sequence[str]) -> None:
        """`runs` has a line for each running run."""
        if self._live:
            heading = Table.grid(padding=(0, 1))
            heading.add_row(ProgressBar(planned, done, width=20), Text(text))
            lines = (Text(line, no_wrap=True, overflow="ellipsis") for line in _first(runs, _RUNS_ON_A_TERMINAL))
            with if_still_read(self._console.file):
                self._bar.start()
                self._bar.update(Group(heading, *lines), refresh=True)
            return
        text = "\n".join([text, *_first(runs, _RUNS_IN_A_FILE)])
        if time.monotonic() - self._last_line[0] > _LINE_SECONDS and text != self._last_line[1]:
            self._last_line = time.monotonic(), text
            self.say(text)

    def close(self) -> None:
        if self._live:
            with if_still_read(self._console.file):
                self._bar.stop()


@contextlib.contextmanager
def quiet(store: Store | None) -> Iterator[Display]:
    """Send all else that this process prints, Ray's chatter included, to OUT/ray.log."""
    with scratch_folder() as scratch:
        path = ((store and store.folder) or scratch) / "ray.log"
        with (
            path.open("ab") as log,
            os.fdopen(os.dup(1), "w", errors="backslashreplace") as out,
            os.fdopen(os.dup(2), "w") as err,
        ):
            display = Display(out)
            _point(log.fileno(), log.fileno())
            try:
                yield display
            finally:
                _point(out.fileno(), err.fileno())
                display.close()
                if store is not None and store.folder is None:
                    with contextlib.suppress(OSError):
                        store.append("ray.log", path.read_bytes())


def _point(stdout: int, stderr: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
