"""The part of a sweep that needs Ray, whose import alone takes seconds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from orchestrator._running import signals
from orchestrator._running.allowance import Allowance
from orchestrator._running.desk import Desk
from orchestrator._running.execute import Context
from orchestrator._running.ray.capacity import Autoscaler, Share, has_gpu_here, live_slots
from orchestrator._running.ray.cluster import connected
from orchestrator._running.ray.dispatcher import Dispatcher
from orchestrator._running.ray.estimate import estimate
from orchestrator._running.ray.schedule import run_all
from orchestrator._running.ray.vigil import Vigil
from orchestrator._running.tracking.mirror import mirrored
from orchestrator._storage.scratch import scratch_folder
from orchestrator._sweeping.ledger import Ledger
from orchestrator._sweeping.precomputing import precomputed
from orchestrator._sweeping.request import Request
from orchestrator._terminal.early_checks import EarlyChecks
from orchestrator._terminal.monitor import Monitor
from orchestrator._terminal.progress import Display, quiet


@contextlib.contextmanager
def _cluster(request: Request, display: Display, allowance: Allowance) -> Iterator[tuple[Share, Autoscaler]]:
    options = request.options
    with connected(options.address, options.cpus_per_trial) as where:
        signals.listen()
        autoscaler = Autoscaler.find()
        patience = min(allowance.seconds_left, 60 * options.wait_minutes)
        share = autoscaler.choose_share(options.cpus_per_trial, options.gpus_per_trial, display.say, patience)
        now, most = live_slots(share), autoscaler.most_slots(share)
        growth = f", up to {most} with autoscaling" if most > now else ""
        display.say(f"Slots   {now} on {where}{growth}; a run takes {share}")
        yield share, autoscaler


class _TimeIsUp(BaseException):
    """Passes through the objective's own handlers, as an interrupt does."""


def _precomputed(request: Request, context: Context, share: Share, display: Display, allowance: Allowance) -> Context:
    def progress(text: str, done: int, total: int) -> None:
        display.show(f"{text}: {done:,}/{total:,}", done, total, [])
        if allowance.seconds_left <= 0:
            raise _TimeIsUp

    return context if share.gpus and not has_gpu_here() else precomputed(request.plan, context, progress)


def print_estimate(request: Request, ledger: Ledger, started: float) -> None:
    with quiet(None) as display, _cluster(request, display, Allowance(None)) as (share, autoscaler):
        context = _precomputed(request, request.context(), share, display, Allowance(None))
        minutes = request.options.wait_minutes
        display.say(estimate(ledger.agenda, request.store, context, share, autoscaler, started, minutes, display.say))


def do_runs(request: Request, ledger: Ledger, allowance: Allowance, check_lock: Callable[[], None]) -> bool:
    """Returns whether all were done; if not, the time is up."""
    store, options = request.store, request.options
    context = replace(request.context(), last_checkpoint_at=allowance.last_checkpoint_at)
    with contextlib.ExitStack() as held:
        display, scratch = held.enter_context(quiet(store)), held.enter_context(scratch_folder())
        mirrors = [
            held.enter_context(mirrored(name, store, request.name, display.say, allowance))
            for name in dict.fromkeys(options.log)
        ]
        share, autoscaler = held.enter_context(_cluster(request, display, allowance))
        try:
            context = _precomputed(request, context, share, display, allowance)
        except _TimeIsUp:
            return False
        desk = Desk(scratch, store.folder)
        dispatcher = Dispatcher(ledger.agenda, store, context, share, autoscaler, desk, allowance, display.say)
        monitor = Monitor(dispatcher, display, ledger.save_manifest, ledger.save_tables)
        checks = EarlyChecks(request.plan.space, ledger.snapshot().current, store, display.say)
        dispatcher.observers += [monitor, checks, *mirrors]
        vigil = Vigil(options.wait_minutes, display.say)
        ticks = [signals.check, check_lock, lambda: vigil.tick(dispatcher.share, dispatcher.live_slots), monitor.tick]
        try:
            return run_all(dispatcher, ticks, scratch / "tune")
        except BaseException:
            store.patient = False
            raise
        finally:
            dispatcher.abandon()
