"""The trackers' real clients, offline and on local stores."""

import json
import os
import signal
import sqlite3
import sys

import psutil
import pytest

from orchestrator import sweep
from orchestrator._running.timing import TimeLimit
from orchestrator._running.tracking import mirror
from orchestrator._running.tracking.tracker import WholeSteps
from tests.orchestrator.fixtures import Project, numbers, sweep_in, wait_for, write_space

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}


def tensorboard_curves(out):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    return {
        path.parent.name[-16:]: [
            (event.step, float(make_ndarray(value.tensor)))
            for event in LegacyEventFileLoader(str(path)).Load()
            for value in event.summary.value
            if value.tag == "val_top1"
        ]
        for path in out.glob("tensorboard/*/events.*")
    }


def mlflow_runs(database):
    with sqlite3.connect(database) as store:
        runs = store.execute(
            "select value, run_uuid, status from tags join runs using (run_uuid) where key = 'fewsweep_run_id'"
        )
        points = "select step, value from metrics where run_uuid = ? and key = 'val_top1' order by step"
        level = "select value from params where run_uuid = ? and key = 'a'"
        return {
            run_id: (status, store.execute(level, [uuid]).fetchone()[0], store.execute(points, [uuid]).fetchall())
            for run_id, uuid, status in runs.fetchall()
        }


def wandb_runs(folder):
    """A file of under 32 kB has a header of 7 bytes, and then each record behind 7 of its own."""
    from wandb.proto.wandb_internal_pb2 import Record

    runs = {}
    for path in folder.glob("wandb/offline-run-*/*.wandb"):
        data, records = path.read_bytes()[7:], []
        while data:
            end = 7 + int.from_bytes(data[4:6], "little")
            records.append(Record.FromString(data[7:end]))
            data = data[end:]
        config = {item.key: json.loads(item.value_json) for record in records for item in record.run.config.update}
        rows = [{(i.key or i.nested_key[0]): json.loads(i.value_json) for i in r.history.item} for r in records]
        runs[config["run_id"]] = config["a"], [(row["step"], row["val_top1"]) for row in rows if row]
    return runs


@pytest.mark.slow
def test_all_three_trackers_get_the_settings_and_the_curves(tmp_path):
    project = Project(tmp_path, seeds=1)
    project.env |= {**OFFLINE, "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db", "HOME": str(tmp_path)}
    assert "incomplete" not in project.sweep("--log", "tensorboard", "--log", "mlflow", "--log", "wandb")
    curves, results = numbers(project.out, "curves"), numbers(project.out)
    found = tensorboard_curves(project.out), mlflow_runs(tmp_path / "mlflow.db"), wandb_runs(tmp_path)
    assert [len(runs) for runs in found] == [2, 2, 2]
    for run_id, level in zip(results.run_id, results.a, strict=True):
        points = list(curves.loc[curves.run_id == run_id, ["step", "val_top1"]].itertuples(index=False, name=None))
        assert dict(found[0][run_id]) == pytest.approx(dict(points)) and len(points) == 4
        assert found[1][run_id] == ("FINISHED", str(level), points) and found[2][run_id] == (level, points)


@pytest.fixture
def job_and_store(tmp_path, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    request = sweep_in(write_space(tmp_path))
    return request.open(writing=False).queue.planner.take(), request.store


def test_points_arrive_while_the_run_goes_on(job_and_store):
    job, store = job_and_store
    with mirror.mirrored("tensorboard", store, "space", print, TimeLimit(None)) as tracker:
        tracker.began(job)
        tracker.reported(job, {"step": 7, "val_top1": 0.5, "loss": None})
        wait_for(lambda: tensorboard_curves(store.folder) == {job.place.run_id: [(7, 0.5)]})


@pytest.mark.parametrize(
    ("fault", "message"), [(None, "Error"), (signal.SIGKILL, "status -9"), (signal.SIGSTOP, "in time")]
)
def test_a_tracker_that_fails_dies_or_hangs_holds_nothing_up(job_and_store, monkeypatch, fault, message):
    (job, store), said = job_and_store, []
    store.write("tensorboard", b"a file in the folder's place")
    if fault == signal.SIGSTOP:
        monkeypatch.setattr(mirror, "SILENT_SECONDS", 0)
    before = set(psutil.Process().children())
    with mirror.mirrored("tensorboard", store, "space", said.append, TimeLimit(None)) as tracker:
        (client,) = set(psutil.Process().children()) - before
        if fault:
            os.kill(client.pid, fault)
        tracker.began(job)
        for step in range(3000):  # more than a pipe holds
            tracker.reported(job, {"step": step, "val_top1": 0.5})
        tracker.ended(job, None)
    (note,) = (line for line in said if "incomplete" in line)
    assert message in note and "No run is lost" in note
    wait_for(lambda: not client.is_running())


def test_a_missing_client_is_one_message(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert sweep.main(["--space", str(write_space(tmp_path) / "space.yaml"), "--log", "wandb"]) == 2
    assert "pip install wandb" in capsys.readouterr().err


def test_fractional_steps_keep_their_order_in_trackers_of_whole_steps():
    steps = WholeSteps()
    placed = [steps.place(step, {}) for step in (0, 0.5, 0.5, 1, 1.5)]
    assert placed == [(0, {}), (1, {"step": 0.5}), (1, {"step": 0.5}), (2, {"step": 1}), (3, {"step": 1.5})]
