"""The time and memory of a command that starts many processes, sampled from outside."""

import contextlib
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.1


@dataclass(frozen=True)
class Sample:
    time: float
    cpu_seconds: float  # of the command's own process
    all_cpu_seconds: float  # with its descendants, as far as they were seen
    megabytes: float  # of the command's own process
    largest_child_megabytes: float


def measure(*arguments: str, **options: object) -> list[Sample]:
    """Runs Python with these arguments. Ray does not wait for its workers, so the kernel's own sums miss them."""
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, **options)
    samples, cpu_seconds = [], {}
    while process.poll() is None:
        sizes = {}
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                cpu_seconds[member.pid] = sum(member.cpu_times()[:2])
                sizes[member.pid] = member.memory_info().rss / 1e6
        megabytes = sizes.pop(process.pid, 0), max(sizes.values(), default=0)
        samples.append(Sample(time.time(), cpu_seconds[process.pid], sum(cpu_seconds.values()), *megabytes))
        time.sleep(_SECONDS_BETWEEN_SAMPLES)
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return samples
