"""Ray Tune does the agenda's jobs, one trial for each attempt at a run."""

from __future__ import annotations

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from fewsweep_io.errors import Halt
from orchestrator._running.ray import internals
from orchestrator._running.ray.dispatcher import Dispatcher
from orchestrator._running.ray.worker import Answer, Worker

_OVERDUE_SECONDS = 120  # well beyond the start of an actor
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the store is the only record
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, an interrupted fit() returns as if it had finished
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher sets the limit
    "TUNE_FORCE_TRIAL_CLEANUP_S": "5",
}


class _Leave(Exception):
    """Leaves fit() without its epilogue, which would save and then reload the state of every trial."""


class _NotPickled:
    """Tune pickles its parts for a restore that never happens here: a fresh Tuner starts from the stored runs."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Searcher(_NotPickled, tune.search.Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        if (attempt := self._dispatcher.start(trial_id)) is not None:
            return {"work": cloudpickle.dumps((attempt.job, attempt.files)), "gpus": attempt.gpus}
        if not self._dispatcher.attempts:
            raise _Leave
        return None

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        pass  # _Events hears of it outside Tune's own exception handlers

    def save(self, checkpoint_path: str) -> None:
        pass


class _NewestFirst(_NotPickled, FIFOScheduler):
    """Gives a freed actor to the newest trial.

    FIFO would give it to a trial whose own actor is still starting, and kill that one; short runs
    would then all land on one warm actor. FIFO also walks through every past trial at each step.

    But a trial that has waited long goes first. Its node may never come, and its seed would stay incomplete.
    """

    def __init__(self) -> None:
        super().__init__()
        self._added: dict[Trial, float] = {}
        self._newest: Trial | None = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        for old in [old for old in self._added if old.is_finished()]:
            del self._added[old]
            internals.forget_trial(tune_controller, old)
        self._added[trial], self._newest = time.monotonic(), trial

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        newest, self._newest = self._newest, None
        if newest is None or newest.status != Trial.PENDING:
            return None
        oldest = next(trial for trial in self._added if trial.status == Trial.PENDING)
        return oldest if time.monotonic() - self._added[oldest] > _OVERDUE_SECONDS else newest


class _Events(_NotPickled, tune.Callback):
    def __init__(self, dispatcher: Dispatcher, ticks: Sequence[Callable[[], None]]) -> None:
        self._dispatcher, self._ticks, self._looked = dispatcher, ticks, time.monotonic()
        self._ended: deque[tuple[str, Answer | None]] = deque()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._dispatcher.attempts[trial.trial_id].start()

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._ended.append((trial.trial_id, Answer(**trial.last_result["answer"])))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._ended.append((trial.trial_id, None))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        while self._ended:
            self._dispatcher.end(*self._ended.popleft())
        if time.monotonic() - self._looked > 3:
            self._dispatcher.look_at_cluster()
            self._looked = time.monotonic()
        for tick in self._ticks:
            tick()
        if self._dispatcher.allowance.seconds_left <= 0:
            raise _Leave


def run_all(dispatcher: Dispatcher, ticks: Sequence[Callable[[], None]], scratch: Path) -> bool:
    """Returns whether the agenda is empty; if not, the time is up.

    `ticks` are called several times a second, and may raise to stop the sweep.
    """
    relay, cpus = dispatcher.relay, dispatcher.share.cpus

    # A class, since a function would run outside the main thread, whose heap is the one that glibc can grow cheaply.
    class Attempt(tune.Trainable):
        worker: Worker | None = None

        @classmethod
        def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
            return tune.PlacementGroupFactory([{"CPU": cpus, "GPU": config["gpus"]}])

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return True

        def step(self) -> dict[str, Any]:
            self.worker = self.worker or Worker(relay, self.config["gpus"])
            return {"done": True, "answer": asdict(self.worker.work(*cloudpickle.loads(self.config["work"])))}

    os.environ.update(_TUNE_ENVIRONMENT)
    tune_config = tune.TuneConfig(
        search_alg=_Searcher(dispatcher), scheduler=_NewestFirst(), num_samples=-1, reuse_actors=True
    )
    run_config = tune.RunConfig(
        storage_path=str(scratch),
        verbose=0,
        callbacks=[_Events(dispatcher, ticks)],
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
    )
    with contextlib.suppress(_Leave):
        tune.Tuner(Attempt, tune_config=tune_config, run_config=run_config).fit()
    unfinished = dispatcher.attempts or dispatcher.agenda.has_work()
    if unfinished and dispatcher.allowance.seconds_left > 0:
        raise Halt("Ray Tune ended before the plan did; see ray.log. The same command does what is missing.")
    return not unfinished and not dispatcher.has_postponed
