"""Call the objective for one job, and turn whatever happens into a record."""

from __future__ import annotations

import copy
import errno
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from orchestrator._planning.bundles import Bundle
from orchestrator._running import devices
from orchestrator._running.command import Command
from orchestrator._running.run import Pruned, Run, Sink, numbers
from orchestrator._running.state import Event, RunState
from orchestrator._storage.columns import FIXED_COLUMNS
from orchestrator._storage.records import Job, Record
from orchestrator._storage.text import encodable

_PACKAGES = ("fewsweep", "ray", "optuna", "torch", "torchvision", "numpy", "pillow")
_MAX_ERROR = 2000


class StorageFault(BaseException):
    """A disk or store failed, which says nothing about the run. It passes through the objective's handlers."""


@dataclass(frozen=True)
class Context:
    """What all runs of a sweep share."""

    objective_name: str
    code: Bundle | None
    modules: tuple[Bundle, ...]
    sources: tuple[str, ...]
    code_version: str
    datasets: dict[str | None, tuple[str | None, Bundle | None]]  # name and files, by fingerprint
    select: str
    report: str
    sign: int  # 1 where higher is better
    checkpoint_every: float
    timeout: float | None
    threads: int
    working_directory: Path
    command: Command | None = None  # in the place of a function
    needs_gpus: bool = False  # the user asked for them, so the sweep does not fall back to the CPU
    last_checkpoint_at: float = math.inf  # in seconds since the epoch

    def run(self, job: Job, data: Path | None, sink: Sink, state: RunState) -> Run:
        return Run(job, data, sink, state, self.select, self.sign, self.checkpoint_every, self.last_checkpoint_at)


def failure(job: Job, context: Context, error: str) -> Record:
    """The record of a run that failed and left nothing more to tell."""
    now = time.time()
    return Record(
        **vars(job.place),
        status="failed",
        error=encodable(error)[:_MAX_ERROR],
        levels=job.levels,
        params=job.params,
        settings=job.settings,
        metrics={},
        curve=[],
        saved=[],
        started_at=now,
        finished_at=now,
        objective_name=context.objective_name,
        code_version=context.code_version,
        data_name=context.datasets[job.data_fingerprint][0],
        data_fingerprint=job.data_fingerprint,
    )


def execute(
    job: Job,
    context: Context,
    train: Callable[..., Any],
    data: Path | None,
    sink: Sink,
    tell: Callable[[Event], None] = lambda event: None,
) -> Record:
    """`tell` hears of the run as it goes."""
    if job.problem is not None:
        return failure(job, context, job.problem)
    known = {
        "started_at": time.time(),
        "cpu_threads": context.threads,
        "code_version": context.code_version,
        "package_versions": package_versions(),
    }
    tell({**known, "seconds": 0})
    devices.reset_peak()
    with RunState(context.code_version, tell) as state, _PeakMemory() as memory:
        outcome = _outcome(job, context, train, context.run(job, data, sink, state))
        return failure(job, context, "unknown").but(
            **known | {"code_version": state.code_version},
            **outcome,
            **devices.usage(),
            curve=list(state.curve),
            saved=state.saved,
            seconds=state.seconds,
            peak_memory_mb=memory.megabytes(),
        )


def _outcome(job: Job, context: Context, train: Callable[..., Any], run: Run) -> dict[str, Any]:
    try:
        metrics = _checked(train(copy.deepcopy(job.settings), run), job, context)
    except Pruned:
        return {"status": "pruned", "error": None}
    except StorageFault:
        raise
    except BaseException as error:  # a worker gets no signal as an exception, so all of these are the objective's own
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StorageFault(str(error)) from None
        return {
            "status": "diverged" if isinstance(error, FloatingPointError) else "failed",
            "error": described(error)[:_MAX_ERROR],
            "traceback": encodable(traceback.format_exc()),
        }
    return {"status": "ok", "error": None, "metrics": metrics}


def described(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "(its message cannot be shown)"
    return encodable(f"{type(error).__name__}: {text}")


class _PeakMemory:
    def __enter__(self) -> _PeakMemory:
        self._process, self._peak, self._ended = psutil.Process(), 0, threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._sampler.join()

    def _sample(self) -> None:
        while not self._ended.wait(0.1):
            self.megabytes()

    def megabytes(self) -> float:
        self._peak = max(self._peak, self._process.memory_info().rss)
        return self._peak / 2**20


def _checked(returned: Any, job: Job, context: Context) -> dict[str, Any]:
    if not isinstance(returned, Mapping):
        raise TypeError(f"The objective must return a dict of metrics, not {type(returned).__name__}.")
    metrics = numbers(returned)
    taken = {name.lower() for name in (*FIXED_COLUMNS, *job.settings, *job.levels)}
    if clashes := [name for name in metrics if name.lower() in taken]:
        raise ValueError(f"The metric {clashes[0]} has the name of a setting or a fixed column. Rename it.")
    for name in (context.select, context.report)[: 1 if job.place.phase == "tune" else 2]:
        if name not in metrics:
            raise ValueError(f"The objective returned no {name}, only {', '.join(metrics)}. Set `metric` in the space.")
        if metrics[name] is None:
            raise FloatingPointError(f"{name} is {returned[name]}.")
    return metrics


@cache
def package_versions() -> str:
    found = [(name, next(iter(metadata.distributions(name=name)), None)) for name in _PACKAGES]
    versions = [f"{name}=={package.version}" for name, package in found if package is not None]
    return " ".join([f"python=={sys.version.split()[0]}", *versions])
