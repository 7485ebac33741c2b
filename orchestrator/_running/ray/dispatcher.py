"""Hands out jobs while slots are free, and decides what each attempt's end means."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fewsweep_io.errors import Halt
from orchestrator._planning.agenda import Agenda
from orchestrator._running.allowance import Allowance
from orchestrator._running.desk import Desk, RunFiles
from orchestrator._running.execute import Context, failure
from orchestrator._running.faults import MAX_DEATHS, Deaths, early_stops
from orchestrator._running.observer import Observer
from orchestrator._running.pace import Pace
from orchestrator._running.ray import capacity, courier
from orchestrator._running.ray.capacity import Autoscaler, Share
from orchestrator._running.ray.relay import Relay
from orchestrator._running.ray.worker import Answer
from orchestrator._running.trace import Trace
from orchestrator._storage.records import Job, Record, checkpoint_name, log_name
from orchestrator._storage.store import Store

_TRACED_FIELDS = ("started_at", "seconds", "cpu_threads", "code_version", "package_versions")


@dataclass
class Attempt:
    job: Job
    files: RunFiles
    gpus: float
    trace: Trace
    dead_nodes: int  # in the cluster when it was handed out
    holds_slot_since: float = field(default_factory=time.monotonic)
    started: bool = False

    def start(self) -> None:
        """Tune's own delay counts as the run's time, but a wait for a node does not."""
        self.started, self.holds_slot_since = True, max(self.holds_slot_since, time.monotonic() - 1)


class Dispatcher:
    def __init__(
        self,
        agenda: Agenda,
        store: Store,
        context: Context,
        share: Share,
        autoscaler: Autoscaler,
        desk: Desk,
        allowance: Allowance,
        say: Callable[[str], None],
    ) -> None:
        self.agenda, self.store, self.context, self.share = agenda, store, context, share
        self.allowance, self.relay = allowance, Relay(store, context)
        self.attempts: dict[str, Attempt] = {}
        self.observers: list[Observer] = []
        self.pace = Pace(filter(None, map(agenda.records.get, agenda.wanted_ids)))
        self.has_postponed = False  # runs, for lack of time
        self._autoscaler, self._desk, self._say = autoscaler, desk, say
        self._whole_gpu: set[str] = set()
        self._notices: set[str] = set()
        self._deaths, self._early_stops = Deaths(), early_stops(agenda)
        self.look_at_cluster()

    def look_at_cluster(self) -> None:
        self.live_slots, self._dead_nodes = capacity.live_slots(self.share), capacity.dead_nodes()
        self._most_slots = max(1, self._autoscaler.most_slots(self.share))

    @property
    def running(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts.values() if attempt.started]

    def start(self, trial_id: str) -> Attempt | None:
        while len(self.attempts) < self._most_slots and (job := self.agenda.take()):
            if not self.allowance.admits(job, self.agenda, self.pace, self.live_slots):
                self.has_postponed = True
                continue
            files = self._desk.files(job.place.run_id)
            gpus = 1 if job.place.run_id in self._whole_gpu else self.share.gpus
            self.attempts[trial_id] = Attempt(job, files, gpus, Trace(files.trace), self._dead_nodes)
            return self.attempts[trial_id]
        return None

    def follow(self) -> None:
        """Tell the observers what the running runs have done since the last call."""
        for attempt in self.running:
            self._follow(attempt)

    def _follow(self, attempt: Attempt) -> None:
        for event in attempt.trace.follow():
            if "notice" in event and event["notice"] not in self._notices:
                self._notices.add(event["notice"])
                self._say(f"Note    {event['notice']}")
            for observer in self.observers:
                if "started_at" in event:
                    observer.began(attempt.job)
                elif "point" in event:
                    observer.reported(attempt.job, event["point"])

    def end(self, trial_id: str, answer: Answer | None) -> None:
        """Without an answer, the worker has died."""
        attempt = self.attempts.pop(trial_id)
        job, run_id = attempt.job, attempt.job.place.run_id
        self._collect(attempt, salvage=answer is None)
        record = self.store.record(run_id)
        if answer is not None:
            self._heed(answer, run_id)
        if record is None and (answer is None or not (answer.needs_whole_gpu or answer.no_gpu)):
            record = self._after_death(attempt)
        for observer in self.observers:
            observer.ended(job, record)
        if record is None:
            self.agenda.put_back(job)
            return
        if record.status != "failed":
            self.pace.add(job.place.phase, time.monotonic() - attempt.holds_slot_since, answer is None or answer.cold)
        self.agenda.finish(record)
        for early_stop in self._early_stops:
            early_stop.observe(record)

    def abandon(self) -> None:
        """Keep the logs of the runs that the sweep's end has cut off."""
        while self.attempts:
            _, attempt = self.attempts.popitem()
            record = None
            with contextlib.suppress(OSError):
                self._collect(attempt, salvage=False)
                record = self.store.record(attempt.job.place.run_id)
            for observer in self.observers:
                observer.ended(attempt.job, record)

    def _collect(self, attempt: Attempt, salvage: bool) -> None:
        self._follow(attempt)
        if salvage and "spool" in attempt.trace.fields:
            courier.salvage(self.relay, attempt.trace.fields["spool"], attempt.files)
            self._follow(attempt)
        self._desk.clear(attempt.job.place.run_id, self.store)

    def _heed(self, answer: Answer, run_id: str) -> None:
        if answer.unfit:
            raise Halt(f"{answer.unfit}\nNo run is marked as failed, and the same command does what is missing.")
        if answer.storage_fault:
            raise OSError(answer.storage_fault)
        if answer.needs_whole_gpu:
            self._whole_gpu.add(run_id)
        if answer.no_gpu and self.share.gpus:
            self.share = replace(self.share, gpus=0)
            self.look_at_cluster()
            self._say(f"{answer.no_gpu}, so runs are now planned for the CPU: {self.live_slots} slots of {self.share}.")

    def _after_death(self, attempt: Attempt) -> Record | None:
        """The stored record of a run that is given up, or None if it gets another attempt."""
        run_id, traced = attempt.job.place.run_id, attempt.trace.fields
        if traced.get("timed_out"):
            error = f"TimeoutError: the run took more than {self.context.timeout:g} s"
        else:
            self.look_at_cluster()
            node_was_lost = self._dead_nodes != attempt.dead_nodes  # which is no fault of the runs on it
            if node_was_lost or not self._deaths.give_up(run_id, self.store.stamp(checkpoint_name(run_id))):
                return None
            error = (
                f"The run's process died {MAX_DEATHS} times, perhaps out of memory.\n"
                f"See ray.log, and {log_name(run_id)} if it printed anything."
            )
            traced.pop("seconds", None)
        record = failure(attempt.job, self.context, error).but(curve=attempt.trace.curve)
        self.store.save_record(record.but(**{name: traced[name] for name in _TRACED_FIELDS if name in traced}))
        return self.store.record(run_id)
