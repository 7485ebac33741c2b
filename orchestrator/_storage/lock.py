"""One sweep per output. A lock never outlives its holder by more than moments."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from filelock import FileLock, Timeout

from fewsweep_io.errors import Halt, InputError
from orchestrator._storage.store import Store

BEAT_SECONDS, STALE_SECONDS = 2.0, 12.0


@contextlib.contextmanager
def locked(store: Store) -> Iterator[Callable[[], None]]:
    """Yields a check to call now and then, which raises `Halt` if the lock was lost."""
    with contextlib.ExitStack() as held:
        try:
            if store.folder is None:
                check = held.enter_context(_lease(store))
            else:
                store.folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(store.folder / ".lock", timeout=0))  # the kernel frees a dead holder's
        except Timeout:
            raise _busy(store) from None
        except OSError as error:
            raise InputError(f"{store.name} cannot be written to: {error}. Choose another --out.") from None
        yield check if store.folder is None else lambda: None


def _busy(store: Store) -> InputError:
    return InputError(
        f"Another sweep is writing to {store.name}. Watch it with `python -m orchestrator.status {store.name}`, "
        "stop it, or choose another --out."
    )


@contextlib.contextmanager
def _lease(store: Store) -> Iterator[Callable[[], None]]:
    """Each contender keeps rewriting a file of its own, and goes ahead once every other file has stopped changing.

    That needs neither a conditional write nor agreeing clocks. Two that start together may both be refused.
    """
    own, released, lost = f"locks/{uuid.uuid4().hex}", threading.Event(), threading.Event()

    def beat() -> None:
        for count in itertools.count(1):
            if released.wait(BEAT_SECONDS):
                return
            with contextlib.suppress(OSError):  # an outage of the store is met by whoever writes results
                if store.read(own) is None:
                    lost.set()
                    return
                store.write(own, str(count).encode())

    def check() -> None:
        if lost.is_set():
            raise Halt(f"Another sweep took over {store.name} while this one was silent.")

    store.write(own, b"0")
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        others = {name: store.read(name) for name in store.names("locks") if name != own}
        deadline = time.monotonic() + STALE_SECONDS
        while others and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
            now = {name: beats for name in others if (beats := store.read(name)) is not None}
            if any(beats != others[name] for name, beats in now.items()):
                raise _busy(store)
            others = dict(now)
        for name in others:
            store.delete(name)
        yield check
    finally:
        released.set()
        heart.join()
        with contextlib.suppress(OSError):
            store.delete(own)
