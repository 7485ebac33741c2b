"""One sweep per output, among all the machines that can write to it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

from fewsweep_io.errors import Halt, InputError
from fewsweep_io.lease import NAME, DiskFiles, Held, Lease, Pace
from orchestrator._storage.store import Store

ON_A_DISK = Pace(beat=2, stale=20, look=0.2)
REMOTE = Pace(beat=30, stale=100, look=2)  # where every request is paid for


class _RemoteFiles:
    def __init__(self, store: Store) -> None:
        self._store = store

    def names(self) -> list[str]:
        return list(filter(NAME.fullmatch, (name.removeprefix("locks/") for name in self._store.names("locks"))))

    def read(self, name: str) -> bytes | None:
        return self._store.read(f"locks/{name}")

    def create(self, name: str, data: bytes) -> None:
        self._store.write(f"locks/{name}", data)

    def delete(self, name: str) -> None:
        self._store.delete(f"locks/{name}")

    def rewrite(self, name: str, data: bytes) -> bool:
        if exists := self._store.stamp(f"locks/{name}")[1] is not None:
            self.create(name, data)
        return exists


@contextlib.contextmanager
def locked(store: Store) -> Iterator[Callable[[], None]]:
    """Yields a check to call now and then, which raises `Halt` if the lock was lost."""
    pace = REMOTE if store.folder is None else ON_A_DISK
    lease = Lease(_RemoteFiles(store) if store.folder is None else DiskFiles(store.folder / ".lock"), pace)

    def explain() -> None:
        text = f"A sweep elsewhere has locked {store.name}. Waiting up to {pace.stale:g} s to see whether it lives."
        print(text, file=sys.stderr, flush=True)

    def check() -> None:
        if lease.is_lost():
            raise Halt(f"Another sweep took over {store.name} while this one was silent, or its lock was deleted.")

    with contextlib.ExitStack() as held:
        try:
            if store.folder is not None:
                store.folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(lease.held(wait=False, on_silence=explain))
        except Held:
            raise InputError(
                f"Another sweep is writing to {store.name}. Watch it with `python -m orchestrator.status "
                f"{store.name}`, stop it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"{store.name} cannot be written to: {error}. Choose another --out.") from None
        yield check
