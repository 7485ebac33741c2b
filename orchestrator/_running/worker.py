"""Does one job after another, in a child process that it watches from outside.

So nothing that an objective does can hold up its log or its time limit, and its death is noticed like any other end.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Protocol

from orchestrator._planning.bundles import Bundle
from orchestrator._planning.project import Project
from orchestrator._running import processes
from orchestrator._running.context import Context
from orchestrator._running.downloads import Downloads
from orchestrator._running.events import Began, Event, FilesRead, Notice, Outcome, Printed, Reported, Tell
from orchestrator._running.execute import StorageFault
from orchestrator._running.objective_process import Tryout
from orchestrator._running.outputs import keep_outputs
from orchestrator._running.workspace import Paths, Workspace
from orchestrator._storage.records import Job, Record
from orchestrator._storage.scratch import remove_abandoned, scratch_folder

_LOOK_SECONDS, _CHUNK, _MOST_CHUNKS = 0.25, 1 << 16, 32  # no pipe holds more than these chunks
_MISSING = re.compile(r"(?i)no such file|not ?found|not exist")
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from orchestrator._running.objective_process import main; "
    "main(int(sys.argv[1]))"
)


class Storage(Protocol):
    """The output folder and the driver's files, from any node."""

    def shared(self) -> tuple[Context, Project | None]: ...
    def write(self, name: str, data: bytes | Path) -> None: ...
    def read(self, name: str) -> bytes | None: ...
    def fetch(self, bundle: Bundle) -> Path: ...


class _Stopped(Exception):
    """The child process has ended, or had to be ended."""

    def __init__(self, reason: str, is_final: bool = False, overwritten: list[str] | None = None) -> None:
        super().__init__(reason)
        self.is_final, self.overwritten = is_final, overwritten or []


class _Child:
    def __init__(self, context: Context, paths: Paths, gpus: float, mark: str) -> None:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(context.threads))
        hidden = {} if gpus else {"CUDA_VISIBLE_DEVICES": ""}  # Ray hides none from a worker that asks for none
        ours = {processes.MARK: mark, "FEWSWEEP_GPUS": f"{gpus:g}", "GIT_OPTIONAL_LOCKS": "0"}
        (self.pipe, theirs), (self.output, writer) = Pipe(), os.pipe()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(theirs.fileno()), *map(os.path.abspath, sys.path)],
            env={**os.environ, **threads, **hidden, **ours},
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            start_new_session=True,
        )
        theirs.close()
        os.close(writer)
        os.set_blocking(self.output, False)
        with contextlib.suppress(OSError):  # it has died already, which shows next
            self.pipe.send((context, paths, gpus))

    def printed(self) -> Iterator[Printed]:
        with contextlib.suppress(BlockingIOError):
            for _ in range(_MOST_CHUNKS):
                if not (output := os.read(self.output, _CHUNK)):
                    return
                yield Printed(output)


class Worker:
    def __init__(self, storage: Storage, gpus: float) -> None:
        self._storage, self._gpus, self._mark = storage, gpus, uuid.uuid4().hex
        self._child: _Child | None = None
        self._held = contextlib.ExitStack()
        self._is_open = self._has_lost_files = self._restarts = False  # the last: its child, after every run

    def _open(self) -> None:
        if self._is_open:
            return
        remove_abandoned()
        self._context, project = self._storage.shared()
        folder = self._held.enter_context(scratch_folder()).resolve()
        self._held.callback(os.close, processes.clean_up_after_death(self._mark, str(folder)))
        large_files = self._context.command.large_files if self._context.command else None
        fetched = self._storage.fetch(large_files) if large_files else None
        self._workspace = Workspace(folder, self._context, project, fetched)
        self._downloads = Downloads(self._context, self._workspace.paths.mirror)
        self._is_open = True

    def close(self) -> None:
        self._end_child(lambda event: None)
        self._held.close()

    def run(self, job: Job, tell: Tell) -> Outcome:
        try:
            self._open()
            outcome = self._attempt(job, tell)
            differences = self._workspace.look()
            self._tell_reads(tell)
            misses_a_file = bool(outcome.record and _MISSING.search(outcome.record.error or ""))
            if misses_a_file and self._has_lost_files and not outcome.cold:  # which the process made, and remembers
                self._restarts, outcome = True, Outcome()
            elif self._downloads.withdraw(misses_a_file):
                outcome = Outcome()
            self._has_lost_files |= bool(differences) and self._context.command is None
            if self._restarts:
                self._end_child(tell)
            if (record := outcome.record) and not outcome.killed:
                parts = (self._context, self._workspace.paths, differences, self._downloads, self._storage.write)
                outcome = replace(outcome, record=keep_outputs(job, record, *parts))
            self._workspace.reset(differences)
            return outcome
        except StorageFault as fault:
            return Outcome(storage_fault=str(fault))
        except OSError as fault:
            return Outcome(storage_fault=f"{fault}, on {socket.gethostname()}")

    def _attempt(self, job: Job, tell: Tell) -> Outcome:
        so_far: Record = self._context.failure(job, "unknown")
        began = None

        def hear(event: Event) -> None:
            nonlocal so_far, began
            if isinstance(event, Began):
                so_far, began = event.record.but(curve=list(event.record.curve)), time.time()
            elif isinstance(event, Reported):
                so_far.curve.append(event.point)
            tell(event)

        def ended(error: str | None) -> Record:
            seconds = began and (so_far.seconds or 0) + time.time() - began
            return so_far.but(error=error, seconds=seconds, finished_at=time.time())

        self._downloads.provide(job)
        try:
            outcome: Outcome = self._call(hear, "run", job, self._data(job))
        except _Stopped as stop:
            for name in stop.overwritten:
                tell(Notice(f"Runs write to {name}, so each now gets a copy. Moving that file away saves the copying."))
            return Outcome() if stop.overwritten else Outcome(ended(str(stop)), killed=not stop.is_final, cold=True)
        error = outcome.record.error or "" if outcome.record else ""
        if outcome.needs_whole_gpu or ("CUDA" in error and "OutOfMemoryError" not in error):
            self._end_child(tell)  # such an error sticks, and would fail every later run
        return replace(outcome, record=ended(error)) if outcome.killed else outcome

    def start(self) -> str | None:
        """Load the objective. Returns why it cannot use the GPU, if that is known."""
        self._open()
        return self._call(lambda event: None, "start")

    def estimate(self, job: Job, scoring_only: bool) -> float:
        self._open()
        while True:
            try:
                return self._call(lambda event: None, "estimate", job, self._data(job), scoring_only)
            except _Stopped as stop:
                if not stop.overwritten:
                    raise RuntimeError(str(stop)) from None
            finally:
                self._workspace.reset(self._workspace.look())

    def try_out(self, job: Job) -> Tryout:
        events: list[Event] = []
        try:
            self._open()
            self._storage.write(f"tryout-{uuid.uuid4().hex}", b"")
            tryout = self._call(events.append, "try_out", job, self._data(job))
        except (StorageFault, OSError) as fault:
            return Tryout(storage_fault=str(fault))
        except _Stopped as stop:
            return Tryout(error=None if stop.overwritten else str(stop))
        return replace(tryout, notices=[event.text for event in events if isinstance(event, Notice)])

    def _data(self, job: Job) -> Path | None:
        _, bundle = self._context.datasets[job.data_fingerprint]
        return None if bundle is None else self._storage.fetch(bundle)

    def _tell_reads(self, tell: Tell) -> None:
        if (names := self._workspace.newly_read()) is not None:
            tell(FilesRead(names))

    def _call(self, tell: Tell, method: str, *arguments: Any) -> Any:
        """A method of the child's `LoadedObjective`."""
        child = self._child = self._child or _Child(self._context, self._workspace.paths, self._gpus, self._mark)
        try:
            with self._workspace.guarding():
                try:
                    return self._serve(child, tell, method, arguments)
                except _Stopped:
                    self._end_child(tell)  # before it can open a guarded file
                    raise
        except _Stopped as stop:
            for name in stop.overwritten:
                self._workspace.make_private(name)
            raise

    def _serve(self, child: _Child, tell: Tell, method: str, arguments: tuple[Any, ...]) -> Any:
        timeout, deadline, looked = self._context.timeout or math.inf, math.inf, time.monotonic()
        with contextlib.suppress(EOFError, ConnectionError):
            child.pipe.send((method, arguments))
            while child.process.poll() is None or child.pipe.poll():
                ready = wait([child.pipe, child.output], _LOOK_SECONDS)
                message: Any = child.pipe.recv() if child.pipe in ready else (None, None)
                kind, content = message
                for output in child.printed():
                    tell(output)
                if (now := time.monotonic()) > looked + _LOOK_SECONDS or kind == "result":
                    looked = now
                    if names := self._workspace.overwritten():
                        raise _Stopped("It writes to a large file.", overwritten=names)
                if kind == "result":
                    return content
                if kind == "error":
                    raise content
                if kind == "event":
                    deadline = now + timeout - (content.record.seconds or 0) if isinstance(content, Began) else deadline
                    tell(content)
                elif kind is not None:
                    child.pipe.send(self._stored(kind, content, tell))
                if now > deadline:
                    raise _Stopped(f"TimeoutError: the run took more than {timeout:g} s", is_final=True)
        raise _Stopped("The run's process died")

    def _stored(self, method: str, arguments: tuple[Any, ...], tell: Tell) -> Any:
        if method == "write" and not arguments[0].startswith("files/"):  # a checkpoint outlives this attempt
            self._workspace.look()
            self._tell_reads(tell)
        try:
            return getattr(self._storage, method)(*arguments)
        except StorageFault as fault:
            return fault

    def _end_child(self, tell: Tell) -> None:
        if (child := self._child) is not None:
            self._child = None
            processes.end_marked(self._mark)
            child.process.kill()
            child.process.wait()
            for output in child.printed():
                tell(output)
            child.pipe.close()
            os.close(child.output)
