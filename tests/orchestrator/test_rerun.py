"""`fewsweep rerun`, as a process with a terminal's input."""

import json
import re
import subprocess
import sys

import pytest

from tests.orchestrator.fixtures import simulate
from tests.orchestrator.running.command.test_command import program

STUDY = """import random
def train(settings, run):
    noise = random.Random(run.seed).random() + len(run.data.read_text())
    open("scribble", "w").write("x")
    run.save_file("model", b"1"), run.save_checkpoint(b"1"), run.report(1, score=noise)
    return {"score": noise / settings["a"]}
"""


def rerun(folder, *arguments, typed="", status=0):
    words = [sys.executable, "-B", "-m", "orchestrator", "rerun", str(folder / "out"), *arguments]
    done = subprocess.run(words, cwd=folder.parent, input=typed, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def study(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "divider.py").write_text(STUDY)
    (folder / "table.txt").write_text("abc")
    space = {"objective": "divider:train", "factors": {"a": [2, 0]}, "seeds": 1, "data": "table.txt"}
    (folder / "space.yaml").write_text(json.dumps(space | {"metric": {"select": "score", "mode": "max"}}))
    sys.modules.pop("divider", None)
    ids = {job.settings["a"]: job.place.run_id for job in simulate(folder, isolated=True)}
    return folder, (ids[2], ids[0])


def test_a_function_gives_the_stored_number_and_changes_no_file(study):
    folder, (good, _) = study
    before = files(folder)
    printed = rerun(folder, good[:6])
    now, stored = re.search(r"^score +(\S+) +(\S+)$", printed, re.MULTILINE).groups()
    assert now == stored and 1.5 < float(now) < 2 and "step 1  score 3." in printed
    assert files(folder) == before

    (folder / "table.txt").rename(folder / "moved.txt")
    assert "does not exist" in rerun(folder, good, status=2)
    assert "!" not in rerun(folder, good, "--data", str(folder / "moved.txt"))
    assert "The data is not what this run had" in rerun(folder, good, "--data", str(folder / "space.yaml"))
    assert "matches 0 runs" in rerun(folder, "xyz", status=2)


def test_the_debugger_opens_in_the_users_own_file_and_a_fix_shows(study):
    folder, (_, bad) = study
    printed = rerun(folder, bad, "--pdb", typed="p settings\nc\n", status=1)
    assert f"> {folder}/divider.py(6)train()" in printed and "(Pdb) {'a': 0}" in printed
    (folder / "divider.py").write_text(STUDY.replace('settings["a"]', "1"))
    assert re.search(r"status +ok +failed", rerun(folder, bad))


def test_a_program_reads_the_input_and_works_in_a_copy(tmp_path):
    folder = program(tmp_path / "project", 'read typed; echo "acc: 0.$1$typed"; echo x > scribble')
    (job,) = simulate(folder)
    assert re.search(r"acc +0.17 +0.1\n", rerun(folder, job.place.run_id, typed="7\n"))
    assert not (folder / "scribble").exists()
    assert "Put breakpoint()" in rerun(folder, job.place.run_id, "--pdb", status=2)


def test_a_large_file_of_the_users_is_never_overwritten(tmp_path):
    folder = program(tmp_path / "project", "echo acc: 1")
    (job,) = simulate(folder)
    (folder / "precious.dat").write_bytes(content := b"x" * (20 << 20))
    (folder / "fit.sh").write_text("echo gone > precious.dat; echo acc: 1")
    assert "The run writes to precious.dat" in rerun(folder, job.place.run_id, status=2)
    assert (folder / "precious.dat").read_bytes() == content


def test_a_run_of_the_few_shot_trainer_is_repeated_exactly(tmp_path):
    (folder := tmp_path / "project").mkdir()
    fixed = {"steps": 3, "width": 8, "way": 5, "score_images": 100, "score_draws": 1, "reports": 1}
    (folder / "space.yaml").write_text(json.dumps({"factors": {"learner": ["pn"]}, "seeds": 1, "fixed": fixed}))
    (job,) = simulate(folder)
    now, stored = re.search(r"^test_top1 +(\S+) +(\S+)$", rerun(folder, job.place.run_id), re.MULTILINE).groups()
    assert now == stored
