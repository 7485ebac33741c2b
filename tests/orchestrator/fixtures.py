"""Two ways to run a sweep: as the real command, and in this process without Ray, in an order of the test's choosing."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from orchestrator._running.execute import execute
from orchestrator._storage.records import Record
from orchestrator._sweeping.ledger import Ledger
from orchestrator._sweeping.options import parser
from orchestrator._sweeping.request import Request

SEARCH = {"trials": 6, "startup_trials": 2, "params": {"x": {"low": 0.0, "high": 1.0}}}
VARYING = ["seconds", "peak_memory_mb", "started_at", "finished_at"]


def write_space(folder, **space):
    folder.mkdir(exist_ok=True)
    if not (folder / "toy.py").exists():
        shutil.copy(Path(__file__).with_name("toy.py"), folder)
    (folder / "space.yaml").write_text(
        json.dumps({"objective": "toy:train", "factors": {"a": [0, 1]}, "seeds": 2, **space})
    )
    return folder


def made_up(**fields):
    """A record with just the fields that a test cares for."""
    return Record.model_construct(**{"status": "ok", "phase": "final", "curve": [], "code_version": ""} | fields)


def numbers(out, name="results"):
    """A table without the columns that differ from one execution to the next."""
    return pd.read_parquet(Path(out) / f"{name}.parquet").drop(columns=VARYING, errors="ignore")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


class Project:
    """A user's folder, in which the real commands run."""

    def __init__(self, folder, env=None, **space):
        self.folder, self.out = write_space(folder, **space), folder / "out"
        self.env = {**(env or {**os.environ, "RAY_ADDRESS": "local"}), "TOY_JOURNAL": str(folder / "journal")}

    def start(self, *arguments, prefix=(), command="sweep"):
        words = [*prefix, sys.executable, "-m", f"orchestrator.{command}", "--space", "space.yaml", "--out", "out"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*words, *arguments], cwd=self.folder, env=self.env, **pipes)

    def finish(self, process, status=0):
        try:
            printed = process.communicate(timeout=300)[0]
        finally:
            process.kill()
        log = self.out / "ray.log"
        assert process.returncode == status, printed + (log.read_text()[-4000:] if log.exists() else "")
        return printed

    def sweep(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def hold_final_runs(self):
        """Until the returned function is called, so that no test depends on how long they take."""
        self.env["TOY_GATE"] = str(gate := self.folder / "gate")
        return gate.touch

    def events(self, event):
        journal = self.folder / "journal"
        lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]

    def stored(self):
        return sorted(path.stem for path in (self.out / "runs").glob("*.json"))


def request_in(folder, *arguments):
    sys.modules.pop("toy", None)
    options = parser().parse_args(["--space", str(folder / "space.yaml"), "--out", str(folder / "out"), *arguments])
    path_before = list(sys.path)
    try:
        return Request(options, "the command")
    finally:
        sys.path[:] = path_before


def simulate(folder, *arguments, slots=1, order=0, stop_after=None, train=None):
    """Does the runs that are missing, `slots` at a time and finishing in a random order. Returns the jobs it did."""
    request = request_in(folder, *arguments)
    ledger, context, store = Ledger(request, writing=True), request.context(), request.store
    ledger.save_plan()
    agenda, train = ledger.agenda, train or request.plan.objective.train
    rng, running, done = random.Random(order), [], []
    simulate.most_in_flight = 0
    while len(done) != stop_after:
        while len(running) < slots and (job := agenda.take()):
            running.append(job)
        if not running:
            break
        simulate.most_in_flight = max(simulate.most_in_flight, sum(job.place.phase == "tune" for job in running))
        done.append(job := running.pop(rng.randrange(len(running))))
        bundle = context.datasets[job.data_fingerprint][1]
        store.save_record(execute(job, context, train, bundle and bundle.root / bundle.entry, store))
        agenda.finish(store.record(job.place.run_id))
    ledger.save_tables()
    return done
