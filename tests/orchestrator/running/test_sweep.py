"""The real command on real Ray, with its faults."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import psutil
import pytest
import safetensors.torch
import torch

from orchestrator import status, sweep
from tests.orchestrator.fixtures import SEARCH, Project, numbers, simulate, wait_for, write_space

ISOLATED = str(Path(__file__).parents[2] / "isolated")
needs_namespaces = pytest.mark.skipif(
    sys.platform != "linux" or subprocess.run([ISOLATED, "true"], capture_output=True).returncode != 0,
    reason="needs Linux namespaces and iproute2",
)


def assert_as_undisturbed(project, tmp_path):
    shutil.copy(project.folder / "space.yaml", write_space(tmp_path / "calm"))
    simulate(tmp_path / "calm")
    for table in ("results", "curves"):
        pd.testing.assert_frame_equal(numbers(project.out, table), numbers(tmp_path / "calm/out", table))


def on_a_terminal(project, *arguments):
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "orchestrator", "sweep", "--space", "space.yaml", "--out", "out", *arguments]
    env = {**project.env, "TERM": "xterm"}
    process = subprocess.Popen(command, cwd=project.folder, env=env, stdout=writer, stderr=writer)
    os.close(writer)
    return process, reader


def test_a_sweep_fills_every_slot_and_then_has_nothing_to_do(tmp_path, capsys):
    project = Project(tmp_path / "project", seeds=12, fixed={"sleep": 0.05}, tune=SEARCH)
    release = project.hold_final_runs()
    first = project.start()
    wait_for(lambda: len({event["pid"] for event in project.events("start")}) >= min(2, len(os.sched_getaffinity(0))))
    assert "Another sweep is writing" in project.sweep(status=2)
    release()
    printed = project.finish(first)
    for expected in (
        "2 cells × 12 seeds",
        "The best cell",
        "a=1, against 0",
        "out/results.parquet",
        "out/report/index.html",
    ):
        assert expected in printed
    assert "\x1b" not in printed and "RunTrial" not in printed and "RunTrial" in (project.out / "ray.log").read_text()
    starts = project.events("start")
    assert len(starts) == 36 and {event["threads"] for event in starts} == {"1"}
    assert "0 to do" in project.sweep() and len(project.events("start")) == 36
    assert_as_undisturbed(project, tmp_path)
    assert status.main([str(project.out)]) == 0 and capsys.readouterr().out.startswith("Finished")


@pytest.mark.slow
def test_signals_to_the_driver_lose_and_repeat_nothing(tmp_path, capsys):
    project = Project(tmp_path / "project", seeds=20, fixed={"sleep": 0.1}, tune={**SEARCH, "parallel": 2})
    process = project.start()
    wait_for((project.out / "ray.log").exists)
    wait_for(psutil.Process(process.pid).children)
    process.send_signal(signal.SIGINT)  # while Ray starts
    assert "Traceback" not in project.finish(process, 130)

    for number, expected in ((signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)):
        finished = {path: path.stat().st_mtime_ns for path in project.out.glob("runs/*")}
        process = project.start("--checkpoint-every", "0")
        wait_for(lambda finished=finished: len(project.stored()) >= len(finished) + 5)
        # Ray's two idle agents take a minute to notice that they are alone.
        family = [p for p in psutil.Process(process.pid).children(recursive=True) if "Agent" not in title(p)]
        assert status.main([str(project.out)]) == 0 and capsys.readouterr().out.startswith("Running")
        wait_for(lambda: list(project.out.glob("checkpoints/*")))
        process.send_signal(number)
        assert "Traceback" not in project.finish(process, expected)
        wait_for(lambda family=family: not any(map(alive, family)), 60)
        assert {path: path.stat().st_mtime_ns for path in finished} == finished
        if number != signal.SIGKILL:
            assert sorted(numbers(project.out).run_id) == project.stored()
    project.sweep()
    assert any(event["step"] > 0 for event in project.events("start")), "some run should have resumed"
    assert not list(project.out.glob("checkpoints/*"))
    assert_as_undisturbed(project, tmp_path)


def title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_faults_of_a_run_become_rows_and_only_a_dead_process_is_retried(tmp_path, capsys):
    modes = ["chatty", "raises", "exits", "nan", "hangs", "dies", "garbled"]
    project = Project(tmp_path, seeds=1, factors={"mode": modes})
    (long := tmp_path / ("t" * 60)).mkdir()
    project.env["TMPDIR"] = str(long)
    printed = project.sweep("--timeout", "15", status=1)
    results = numbers(project.out).set_index("mode")
    assert list(results.status) == ["ok", "failed", "failed", "diverged", "failed", "failed", "failed"]
    errors = {"raises": "ValueError: broken", "hangs": "TimeoutError", "dies": "died 3 times", "garbled": r"r: \xff"}
    for mode, error in errors.items():
        assert error in results.error[mode] and error in printed
    assert sorted(event["mode"] for event in project.events("start")) == sorted([*modes, "dies", "dies"])
    assert status.main([str(project.out)]) == 0 and "1 × failed: ValueError: broken" in capsys.readouterr().out

    def log(mode):
        return (project.out / f"logs/{results.run_id[mode]}.log").read_bytes()

    lines = b"".join(b"%d\n" % line for line in range(100_000))
    assert log("chatty") == lines + b"child \xff\nA notice for the terminal.\nfrom C"
    assert printed.count("A notice for the terminal.") == 1
    assert log("hangs") == b"stuck\n" and log("dies").count(b"last words") == 3 and b"toy.py" in log("raises")
    curves = numbers(project.out, "curves")
    assert list(curves.step[curves.run_id == results.run_id["hangs"]]) == [0.5]
    assert_no_children(project, 4)
    assert not list(long.glob("fewsweep-*"))


@pytest.mark.slow
def test_a_timeout_ends_a_run_that_waits_for_its_own_processes_and_frees_the_only_slot(tmp_path):
    project = Project(tmp_path, seeds=1, factors={"mode": ["waits for a pool", "waits for a loader", "fine"]})
    with (tmp_path / "toy.py").open("a") as file:
        file.write("train.warm_up = lambda: __import__('torch')\n")
    project.sweep("--timeout", "5", "--cpus-per-trial", str(len(os.sched_getaffinity(0))), status=1)
    results = numbers(project.out)
    assert list(results.status) == ["failed", "failed", "ok"] and results.error[:2].str.startswith("Timeout").all()
    assert_no_children(project, 2)


@pytest.mark.slow
def test_a_ray_that_misses_its_start_up_limit_is_tried_again_and_then_named(tmp_path):
    project = Project(tmp_path, seeds=1)
    project.env["RAY_gcs_server_port_wait_time_s"] = "0"
    printed = project.sweep(status=1)
    assert "Ray did not start in 3 tries" in printed and "Traceback" not in printed and not project.stored()


@pytest.mark.slow
@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs AVX2")
def test_the_notice_that_training_is_slower_without_gcc_reaches_the_terminal_once(tmp_path):
    fixed = {"width": 8, "steps": 2, "score_draws": 1, "score_queries": 1, "reports": 1}
    project = Project(tmp_path, objective="learners.objective:few_shot", factors={"learner": ["pn"]}, fixed=fixed)
    (tools := tmp_path / "bin").mkdir()
    (tools / "bash").symlink_to(shutil.which("bash"))
    project.env |= {"PATH": f"{tools}:{Path(sys.executable).parent}", "FEWSWEEP_CACHE": str(tmp_path / "cache")}
    assert project.sweep().count("slower operations, since gcc could not build conv4.c") == 1


def assert_no_children(project, events):
    pids = [pid for event in project.events("children") for pid in event["pids"]]
    assert len(pids) == 2 * events
    wait_for(lambda: not any(alive(process) for process in psutil.process_iter() if process.pid in pids), 30)


@pytest.mark.slow
@pytest.mark.parametrize(("number", "expected"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_sweep_leaves_no_process_and_the_next_removes_its_folders(
    tmp_path, capsys, monkeypatch, number, expected
):
    project = Project(tmp_path, seeds=1, factors={"mode": ["hangs"]})
    project.env["TMPDIR"] = temporary = tempfile.mkdtemp(dir="/tmp")  # short enough for Ray's own folder too
    process = project.start("--grace", "2")
    shown = "final replicate 0  step 0.5, val_top1 0.25  mode=hangs"
    assert any(shown in line for line in process.stdout)
    wait_for(lambda: status.main([str(project.out)]) == 0 and shown in capsys.readouterr().out)
    process.send_signal(number)
    project.finish(process, expected)
    assert_no_children(project, 1)
    assert [path.read_text() for path in project.out.glob("logs/*")] == ["stuck\n"]
    assert bool(list(Path(temporary).glob("fewsweep-*"))) == (number == signal.SIGKILL)
    simulate(write_space(tmp_path, seeds=1))
    monkeypatch.setattr(tempfile, "tempdir", temporary)
    monkeypatch.syspath_prepend(tmp_path)
    assert sweep.main(["--space", str(tmp_path / "space.yaml"), "--out", str(project.out)]) == 0
    assert not list(Path(temporary).glob("fewsweep-*"))
    shutil.rmtree(temporary)


@pytest.mark.slow
def test_max_hours_stops_cleanly_and_the_same_command_goes_on(tmp_path):
    project = Project(tmp_path / "project")
    release = project.hold_final_runs()
    printed = project.sweep("--max-hours", "0.002")
    assert "Stopped for --max-hours 0.002, with 4 runs to do" in printed and "Traceback" not in printed
    assert not (project.out / "heartbeat.json").exists() and (project.out / "report/index.html").exists()
    release()
    assert "Stopped" not in project.sweep("--max-hours", "1")
    assert_as_undisturbed(project, tmp_path)


@pytest.mark.slow
def test_a_sweep_whose_first_runs_all_fail_alike_stops(tmp_path, shared_ray):
    project = Project(tmp_path, shared_ray, seeds=10, fixed={"mode": "raises"})
    printed = project.sweep(status=1)
    assert "all failed alike" in printed and "toy.py" in printed and 5 <= len(project.stored()) < 20
    (tmp_path / ".mended").mkdir()
    project.sweep("--retry-failed")
    assert list(numbers(project.out).status) == ["ok"] * 20


@pytest.mark.slow
def test_a_sweep_whose_first_final_runs_all_fail_alike_stops_after_its_tuning(tmp_path, shared_ray):
    factors = {"mode": ["fine", "raises"]}  # the second's study fails, so its level never gets a final run
    project = Project(tmp_path, shared_ray, factors=factors, seeds=40, tune=SEARCH, metric={"report": "test_top_1"})
    printed = project.sweep(status=1)
    assert "final runs all failed alike" in printed and "returned no test_top_1" in printed
    assert 5 <= (numbers(project.out).phase == "final").sum() < 40


@pytest.mark.slow
def test_a_sweep_confined_to_one_core_has_one_slot(tmp_path):
    project = Project(tmp_path, seeds=1)
    confined = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    assert "Slots   1 on this machine" in project.finish(project.start("--estimate", prefix=confined))


@pytest.mark.slow
def test_a_sweep_outlives_the_pipe_that_it_prints_to(tmp_path, shared_ray):
    project = Project(tmp_path, shared_ray, seeds=1)
    process = project.start()
    assert any(line.startswith("Output") for line in process.stdout)
    process.stdout.close()
    assert process.wait(300) == 0
    assert list(numbers(project.out).status) == ["ok"] * 2 and (project.out / "report/index.html").exists()


@pytest.mark.slow
def test_a_sweep_outlives_its_terminal(tmp_path):
    project = Project(tmp_path, seeds=1, factors={"mode": ["fine", "nan"]})
    release = project.hold_final_runs()
    process, terminal = on_a_terminal(project)
    wait_for(lambda: b"running" in os.read(terminal, 1 << 16))
    os.close(terminal)
    release()
    assert process.wait(300) == 1, "for the diverged run, whose message finds no terminal"
    assert list(numbers(project.out).status) == ["ok", "diverged"] and (project.out / "report/index.html").exists()


@pytest.mark.slow
def test_a_worker_that_cannot_start_stops_the_sweep_and_fails_no_run(tmp_path, shared_ray):
    project = Project(tmp_path, shared_ray)
    with (tmp_path / "toy.py").open("a") as file:
        file.write("train.warm_up = lambda: os.environ['CUDA_VISIBLE_DEVICES'] == '' and 1 / 0\n")
    assert "cannot start: ZeroDivisionError" in project.sweep("--gpus-per-trial", "0", status=1)
    assert not project.stored()


@pytest.mark.slow
def test_a_request_that_no_node_can_meet_fails_at_once(tmp_path, shared_ray):
    project = Project(tmp_path, shared_ray)
    assert "which no node has" in project.sweep("--gpus-per-trial", "64", status=2)


@pytest.mark.slow
def test_threads_match_the_cpu_share_and_a_terminal_gets_a_bar(tmp_path):
    project = Project(tmp_path, seeds=1, tune={**SEARCH, "trials": 2})
    release = project.hold_final_runs()
    process, terminal = on_a_terminal(project, "--cpus-per-trial", str(cpus := len(os.sched_getaffinity(0))))
    shown = bytearray()
    wait_for(lambda: shown.extend(os.read(terminal, 1 << 16)) or re.search(rb"about \d+ s left", shown))
    release()
    subprocess.run(["cat"], stdin=terminal, capture_output=True)
    os.close(terminal)
    assert process.wait() == 0 and "━".encode() in shown
    assert {event["threads"] for event in project.events("start")} == {str(cpus)}


@pytest.mark.slow
def test_an_estimate_stores_nothing(tmp_path, shared_ray):
    project = Project(tmp_path, shared_ray, seeds=1800, fixed={"sleep": 0.25})
    hours = float(re.search(r"Estimate: ([\d.]+) CPU-hours", project.sweep("--estimate"))[1])
    assert hours >= 1 and not project.out.exists()


@pytest.mark.slow
def test_an_estimate_counts_a_shared_training_once(tmp_path, shared_ray):
    project = Project(tmp_path, shared_ray, seeds=5, factors={"a": [0, 1], "b": [0, 1, 2]})
    with (tmp_path / "toy.py").open("a") as file:
        file.write("train.scoring_settings = ['b']\n")
        file.write("train.estimate, train.estimate_scoring = lambda *_: 3600, lambda *_: 360\n")
    assert f"Estimate: {10 * 1 + 20 * 0.1:.2f} CPU-hours" in project.sweep("--estimate")


@pytest.mark.slow
def test_a_killed_few_shot_run_resumes_bit_for_bit(tmp_path):
    fixed = {"width": 8, "steps": 60, "n_estimate": 8, "n_tasks": 2, "score_draws": 1, "score_queries": 2, "reports": 3}
    fixed |= {"localizer": "few_shot", "batch_folding": True, "covariance_pooling": True, "learner": "r2d2"}
    space = {"objective": "learners.objective:few_shot", "factors": {"confusable": [True]}, "seeds": 1, "fixed": fixed}
    project = Project(tmp_path / "project", **space)
    process = project.start("--checkpoint-every", "0.05")
    wait_for(lambda: list(project.out.glob("checkpoints/*")))
    (worker,) = (p for p in psutil.Process(process.pid).children(recursive=True) if "objective_process" in title(p))
    worker.kill()
    assert not project.stored()
    assert "synthetic" in project.finish(process)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert_as_undisturbed(project, tmp_path)
    finally:
        torch.set_num_threads(threads)
    weights = [safetensors.torch.load_file(path) for path in tmp_path.glob("*/out/files/*/weights.safetensors")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not list(project.out.glob("checkpoints/*"))


@needs_namespaces
@pytest.mark.slow
def test_a_full_disk_stops_the_sweep_and_fails_no_run(tmp_path):
    project = Project(tmp_path / "project", seeds=8, fixed={"ballast": 100_000})
    script = """mkdir out && mount -t tmpfs -o size=900k tmpfs out
        "$@"; echo "status $?"; mount -o remount,size=50m out && "$@" && cp -r out kept"""
    printed = project.finish(project.start(prefix=[ISOLATED, "bash", "-c", script, "-"]))
    assert "No space left on device" in printed and "status 1" in printed and "Traceback" not in printed
    assert re.search(r"final [1-9]/16 done", printed), "the second command should find finished runs"
    project.out = project.folder / "kept"
    assert_as_undisturbed(project, tmp_path)


@pytest.mark.slow
@needs_namespaces
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_private_ray_touches_only_loopback_and_not_the_home_folder(tmp_path):
    """Ray finds an outer address and a default route, both on the loopback device, and none of its variables set."""
    (home := tmp_path / "home").mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "AWS_"))}
    project = Project(tmp_path, env={**env, "HOME": str(home)}, seeds=4, fixed={"sleep": 0.6})
    script = """ip address add 192.0.2.1/32 dev lo && ip route add default dev lo src 192.0.2.1 &&
        strace -f -qq --seccomp-bpf -e trace=bind,listen,connect,sendto,sendmsg,sendmmsg -yy -o calls "$@" """
    project.finish(project.start(prefix=[ISOLATED, "bash", "-c", script, "-"]))
    calls = (tmp_path / "calls").read_text().splitlines()
    listening = [found[1] for line in calls if (found := re.search(r"listen\(\d+<TCP(?:v6)?:\[(.*):\d+\]>", line))]
    reached = [
        (found[1], "htons(53)" in line)
        for line in calls
        if "bind(" not in line and (found := re.search(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', line))
    ]
    loopback = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert listening and {address.strip("[]") for address in listening} <= loopback
    assert reached and set(reached) <= {(address, False) for address in loopback}
    assert [path for path in home.rglob("*") if "ray" in path.name.lower()] == []
    assert json.loads((project.out / "sweep.json").read_text())["places"]
