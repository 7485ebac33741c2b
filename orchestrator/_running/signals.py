"""SIGINT and SIGTERM both end a sweep in good order."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_received: list[int] = []


def _interrupt(number: int, frame: object) -> None:
    _received.append(number)
    raise KeyboardInterrupt


def listen() -> None:
    """Call it again after ray.init(), which installs a handler of its own."""
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            signal.signal(number, _interrupt)


def check() -> None:
    """Raise again an interrupt that a library swallowed."""
    if _received:
        raise KeyboardInterrupt


def was_terminated() -> bool:
    return signal.SIGTERM in _received


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    _received.clear()
    listen()
    try:
        yield
    except (Exception, SystemExit):
        check()  # libraries turn an interrupt into errors of their own
        raise
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in before.items():
                signal.signal(number, handler)
