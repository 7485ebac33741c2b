"""What happens in a Ray worker process."""

from __future__ import annotations

import contextlib
import copy
import itertools
import logging
import os
import re
import signal
import socket
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator._planning.hooked import AnyObjective
from orchestrator._running import devices, trace
from orchestrator._running.command import reopened
from orchestrator._running.desk import RunFiles
from orchestrator._running.execute import StorageFault, described, execute
from orchestrator._running.guard import Guard
from orchestrator._running.ray.courier import delivered
from orchestrator._running.ray.relay import Relay
from orchestrator._running.run import Pruned
from orchestrator._running.state import NOTICES, Event, RunState
from orchestrator._storage.records import Job, Record
from orchestrator._storage.scratch import remove_abandoned

_UNUSED_GPU = "The objective does not use this node's GPU"
# CUDA's libraries allocate outside PyTorch, and report a full GPU in words of their own.
_FULL_GPU = re.compile(
    r"OutOfMemoryError|CUDA.*out of memory|unable to find an engine"
    r"|CU[A-Z]+_STATUS_(ALLOC_FAILED|INTERNAL_ERROR|NOT_INITIALIZED)"
)


@dataclass
class Answer:
    """What the driver must know of an attempt, beyond the record that it may have stored."""

    cold: bool = False  # it was its process's first, and paid for imports and compilation
    needs_whole_gpu: bool = False
    no_gpu: str | None = None  # why the objective has no use for the GPU
    unfit: str | None = None  # why no run can start on this worker
    storage_fault: str | None = None


@dataclass
class Tryout:
    """How the first steps of a run went."""

    device: str = "cpu"
    code_version: str | None = None
    idle_gpu: str | None = None  # why the GPU was not used
    error: str | None = None
    storage_fault: str | None = None
    notices: list[str] = field(default_factory=list)


class _Discard:
    def write(self, name: str, data: bytes) -> None: ...
    def read(self, name: str) -> None: ...


class _Notices(logging.Handler):
    def __init__(self, hear: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._hear = hear

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._hear(record.getMessage())
            print(record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def _notices_to(hear: Callable[[str], None]) -> Iterator[None]:
    logger, handler = logging.getLogger(NOTICES), _Notices(hear)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class Worker:
    """Does one job after another, and imports the objective once."""

    def __init__(self, relay: Relay, gpus: float) -> None:
        self._relay, self._context, self._gpus = relay, relay.context(), gpus
        self._loaded: AnyObjective | None = None
        self._guard = Guard()
        remove_abandoned()

    def work(self, job: Job, desk: RunFiles) -> Answer:
        """Stores the run's record, unless the answer says why there is none."""
        answer = Answer(cold=self._loaded is None)
        try:
            with (
                delivered(self._relay, desk) as files,
                self._guard.watching(files),
                _notices_to(lambda text: trace.append(files.trace, {"notice": text})),
            ):
                record = self._attempt(job, files, answer)
            if record is not None:
                self._relay.save_record(record)
        except StorageFault as fault:
            return Answer(storage_fault=str(fault))
        except ConnectionError:
            raise  # without its guard this process is of no use, and the run is tried in another
        except OSError as fault:  # of the trace's disk
            return Answer(storage_fault=f"{fault}, on {socket.gethostname()}")
        error = (record and record.error) or ""
        if "CUDA" in error and "OutOfMemoryError" not in error:  # it sticks, and would fail every later run
            os._exit(1)
        devices.release_gpu_memory()
        return answer

    def _attempt(self, job: Job, files: RunFiles, answer: Answer) -> Record | None:
        try:
            objective = self._objective()
            no_gpu = devices.why_no_gpu() if self._gpus else None
        except Exception as error:  # no fault of this run's, and every other would meet it too
            answer.needs_whole_gpu = self._needs_whole_gpu(described(error))
            if not answer.needs_whole_gpu:
                answer.unfit = f"A worker on {socket.gethostname()} cannot start: {described(error)}"
            return None
        if no_gpu and not self._context.needs_gpus:
            answer.no_gpu = no_gpu
            return None

        def tell(event: Event) -> None:
            trace.append(files.trace, event)
            if "seconds" in event:
                self._guard.limit(self._context.timeout, used=event["seconds"])

        record = execute(job, self._context, objective.train, self._data(job), self._relay, tell)
        if record.traceback:
            with contextlib.suppress(OSError, ValueError):  # the objective may have closed it
                print(record.traceback, end="", file=sys.stderr)
        if self._needs_whole_gpu(record.error or ""):
            answer.needs_whole_gpu = True
            return None
        if self._gpus and record.status == "ok" and record.device == "cpu" and devices.uses_torch():
            if self._context.needs_gpus or devices.has_cuda():
                notice = "A run was given a GPU, but used only the CPU. If all runs do, pass --gpus-per-trial 0."
                logging.getLogger(NOTICES).warning(notice)
            else:
                answer.no_gpu = _UNUSED_GPU
        return record

    def start(self) -> str | None:
        """Load the objective. Returns why it cannot use the GPU, if that is known."""
        self._objective()
        return devices.why_no_gpu() if self._gpus else None

    def estimate(self, job: Job, scoring_only: bool) -> float:
        """Seconds for a job, from the objective's hook or else from doing it. Nothing is stored."""
        objective, data = self._objective(), self._data(job)
        hook = objective.hooks.estimate_scoring if scoring_only else objective.hooks.estimate
        with self._guard.watching(None), RunState(self._context.code_version) as state:
            self._guard.limit(self._context.timeout)
            run, settings = self._context.run(job, data, _Discard(), state), copy.deepcopy(job.settings)
            if hook is not None:
                return float(hook(settings, run))
            objective.train(settings, run)
            return state.seconds

    def try_out(self, job: Job) -> Tryout:
        """Take a job's first steps: those of the `estimate` hook, or else up to its second report."""
        tryout, reports = Tryout(), itertools.count(1)

        def stop_early(event: Event) -> None:
            if "point" in event and next(reports) >= 2:  # the first may come before any training
                raise Pruned

        try:
            with self._guard.watching(None), _notices_to(tryout.notices.append):
                self._relay.write(f"tryout-{uuid.uuid4().hex}", b"")
                data, objective = self._data(job), self._objective()
                tryout.code_version = self._context.code_version
                tryout.idle_gpu = devices.why_no_gpu() if self._gpus else None
                with RunState(self._context.code_version, stop_early) as state, contextlib.suppress(Pruned):
                    run = self._context.run(job, data, _Discard(), state)
                    (objective.hooks.estimate or objective.train)(copy.deepcopy(job.settings), run)
        except StorageFault as fault:
            tryout.storage_fault = str(fault)
        except BaseException as error:
            tryout.error = described(error)
        tryout.device = devices.usage()["device"]
        if self._gpus and tryout.device == "cpu" and devices.uses_torch():
            tryout.idle_gpu = tryout.idle_gpu or _UNUSED_GPU
        return tryout

    def _needs_whole_gpu(self, error: str) -> bool:
        return 0 < self._gpus < 1 and _FULL_GPU.search(error) is not None

    def _objective(self) -> AnyObjective:
        if self._loaded is None:
            # Ray turns SIGTERM into SystemExit, which would pass for the objective's own failure.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            sys.argv[1:] = []  # Ray's own, which an objective's parse_args() would refuse
            devices.limit_threads(self._context.threads)
            if not self._gpus:
                devices.hide_gpus()
            sys.path[:0] = [str(self._relay.fetch(bundle)) for bundle in self._context.modules]
            code = self._context.code
            objective = reopened(
                self._context.objective_name, self._context.command, self._relay.fetch(code) if code else None
            )
            # Runs record the code that this process loaded, which an edit or an older installation makes differ.
            self._context = replace(self._context, code_version=objective.version_of(self._context.sources))
            if (warm_up := objective.hooks.warm_up) is not None:
                warm_up()
            self._loaded = objective
        with contextlib.suppress(OSError):  # another node may not have it
            os.chdir(self._context.working_directory)
        return self._loaded

    def _data(self, job: Job) -> Path | None:
        _, bundle = self._context.datasets[job.data_fingerprint]
        return None if bundle is None else self._relay.fetch(bundle)
