"""The folder for what can be downloaded or computed again, and the lock by which processes take turns in it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from platformdirs import user_cache_path

from fewsweep_io.lease import DiskFiles, Lease, Pace

_PACE = Pace(beat=2, stale=60, look=0.1)


def cache_root() -> Path:
    return Path(os.environ.get("FEWSWEEP_CACHE") or user_cache_path("fewsweep")).resolve()


@contextlib.contextmanager
def cache_lock(path: Path) -> Iterator[Callable[[], None]]:
    """Waits for its turn, among all machines that share the disk. It is not reentrant.

    Yields a check to call before long work is put in its place.
    """

    def check() -> None:
        if lease.is_lost():
            raise OSError(f"Another process took over {path} while this one was silent. Run the same command again.")

    with Lease(DiskFiles(path), _PACE).held(wait=True) as lease:
        yield check
