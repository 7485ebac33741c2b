"""Ending all that a run has started, however it has detached itself.

As a program, it does so for a worker that has died, and removes that worker's folder. It imports nothing of fewsweep.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable

import psutil

MARK = "FEWSWEEP_WORKER"
"""The environment variable by which a worker's descendants are known, even when they have left it."""
_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_children() -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)  # far quicker than a list of all processes
        _end(lambda: psutil.Process().children(recursive=True))
        while True:
            os.wait()


def end_marked(mark: str) -> None:
    def marked() -> Iterable[psutil.Process]:
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.environ().get(MARK) == mark:
                    yield from (process, *process.children(recursive=True))

    _end(marked)


def _end(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """Stop them all first, until none can start another."""
    stopped: set[psutil.Process] = set()
    while found := set(find()) - stopped:
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        stopped |= found
    for process in stopped:
        with contextlib.suppress(psutil.Error):
            process.kill()


def clean_up_after_death(mark: str, folder: str) -> int:
    """Once the returned descriptor is closed, as it is when this process dies."""
    reader, writer = os.pipe()
    # The shell leaves an orphan, since Ray kills the children of a worker that exits.
    script = 'exec 3<&0; (read _ <&3; exec "$@") &'
    command = ["/bin/sh", "-c", script, "fewsweep", sys.executable, "-P", __file__, mark, folder]
    nowhere = subprocess.DEVNULL
    subprocess.run(command, stdin=reader, stdout=nowhere, stderr=nowhere, start_new_session=True, check=True)
    os.close(reader)
    return writer


if __name__ == "__main__":
    end_marked(sys.argv[1])
    shutil.rmtree(sys.argv[2], ignore_errors=True)
