"""A process, named so that another can tell whether it still lives."""

from __future__ import annotations

import os
import socket
from pathlib import Path
from typing import NamedTuple

import psutil


def _machine() -> str:
    """Equal for processes that see each other under the same ids. Some systems hide other users' processes."""
    try:
        boot = f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        boot = str(psutil.boot_time())
    return f"{socket.gethostname()} {boot} {os.getuid()}"


class ProcessIdentity(NamedTuple):
    machine: str
    pid: int
    started: float

    @classmethod
    def own(cls) -> ProcessIdentity:
        return cls(_machine(), os.getpid(), psutil.Process().create_time())

    def lives(self) -> bool | None:
        """None if that cannot be told from here."""
        if self.machine != _machine():
            return None
        try:
            process = psutil.Process(self.pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            return process.create_time() == self.started or None  # the id is reused, or the clock was set
        except psutil.NoSuchProcess:
            return False
        except psutil.Error:
            return None
