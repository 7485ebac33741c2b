"""A sweep from its command line to its summary."""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from collections.abc import Callable

from fewsweep_io.errors import Halt
from orchestrator._running import tracking
from orchestrator._running.allowance import Allowance
from orchestrator._storage.amounts import duration
from orchestrator._storage.lock import locked
from orchestrator._storage.scratch import remove_abandoned
from orchestrator._storage.snapshot import Snapshot
from orchestrator._storage.store import HEARTBEAT, without_secrets
from orchestrator._sweeping.announcement import announce, list_runs
from orchestrator._sweeping.ledger import Ledger
from orchestrator._sweeping.request import Request
from orchestrator._terminal.progress import if_still_read


def sweep(options: argparse.Namespace, command: str) -> int:
    """Returns the exit status."""
    started, allowance = time.monotonic(), Allowance(options.max_hours)
    tracking.check_installed(options.log)
    request = Request(options, command)
    if options.dry_run or options.estimate:
        _preview(request, started)
        return 0
    store = request.store
    try:
        with locked(store) as check_lock:
            snapshot, time_is_up = _work(request, allowance, check_lock)
            from orchestrator._sweeping.conclusion import conclude

            report = conclude(snapshot)
    except OSError as error:
        raise Halt(
            f"{without_secrets(str(error))}\nCheck that {store.name} has room and can be written to. "
            "Finished runs are safe, and the same command does what is missing."
        ) from None
    finally:
        remove_abandoned()
    with if_still_read(sys.stdout):
        print(f"\nResults: {store.name}/results.parquet, with curves.parquet beside it")
        print(f"Report:  {report}")
        print(f"Took {duration(time.monotonic() - started)}.")
        if time_is_up:
            left = sum(planned - done for done, planned in snapshot.counts().values())
            print(f"Stopped for --max-hours {options.max_hours:g}, with {left:,} runs to do. The same command goes on.")
    succeeded = not snapshot.has_failures if time_is_up else snapshot.complete
    return 0 if succeeded else 1


def _preview(request: Request, started: float) -> None:
    ledger = Ledger(request, writing=False)
    announce(request, ledger)
    if request.options.dry_run:
        list_runs(request, ledger)
    elif ledger.agenda.has_work():
        from orchestrator._sweeping.session import print_estimate

        print_estimate(request, ledger, started)


def _work(request: Request, allowance: Allowance, check_lock: Callable[[], None]) -> tuple[Snapshot, bool]:
    """Also returns whether --max-hours left runs undone."""
    store, ledger, time_is_up = request.store, Ledger(request, writing=True), False
    announce(request, ledger)
    ledger.save_plan()
    store.patient = True
    try:
        if ledger.agenda.has_work():
            from orchestrator._sweeping.session import do_runs

            remove_abandoned()
            time_is_up = not do_runs(request, ledger, allowance, check_lock)
    except BaseException:
        store.patient = False
        with contextlib.suppress(OSError, Halt):
            check_lock()
            store.delete(HEARTBEAT)
            ledger.read_again()
            ledger.save_tables()
        raise
    store.delete(HEARTBEAT)
    if time_is_up:
        ledger.read_again()  # a run may have finished as Ray was stopped
    snapshot = ledger.save_tables()
    return snapshot, time_is_up and any(done < planned for done, planned in snapshot.counts().values())
