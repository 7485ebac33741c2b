"""Runs do not touch each other, or the user's files."""

import os
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator._planning import project
from orchestrator._planning.environment import interpreter
from orchestrator._storage.store import Store
from tests.orchestrator.fixtures import numbers, real_worker, simulate, sweep_in
from tests.orchestrator.planning.hooked import with_hooks
from tests.orchestrator.running.command.test_command import program


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "out" not in path.parts}


def test_two_runs_at_once_read_back_their_own_model_and_the_users_files_stay(tmp_path):
    script = """echo $1 > model.pt; echo $1 >> saved/best.pt; rm notes; touch {0}/$1
    until [ -e {0}/1 ] && [ -e {0}/2 ]; do sleep 0.05; done
    echo acc: $(cat model.pt saved/best.pt ../beside | tr -d '\\n')"""
    (meeting := tmp_path / "meeting").mkdir()
    folder = program(tmp_path / "project", script.format(meeting), factors={"a": [1, 2]})
    (folder / "saved").mkdir()
    for name in ("model.pt", "saved/best.pt", "notes", "../beside"):
        (folder / name).write_text("9")
    before, sweep = tree(folder), sweep_in(folder).open(writing=True)
    sweep.save_plan()
    jobs = sorted([sweep.queue.take(), sweep.queue.take()], key=lambda job: job.levels["a"])
    with real_worker(sweep) as first, real_worker(sweep) as second, ThreadPoolExecutor() as pool:
        records = list(pool.map(lambda work, job: work(job), [first, second], jobs))
        assert [record.metrics["acc"] for record in records] == [1919, 2929]
        assert first(jobs[1]).metrics["acc"] == 2929, "the next run finds the copy as the project has it"
    assert tree(folder) == before and sorted(records[0].saved) == ["model.pt", "saved/best.pt"]


def test_large_data_is_not_copied_and_a_large_file_is_not_written_through(tmp_path):
    script = "echo $1 > table.bin; [ -L big.bin ] && [ -L images ] && echo acc: $(cat table.bin)$(ls images | wc -l)"
    folder = program(tmp_path, script, seeds=2)
    (folder / "images").mkdir()
    for index in range(project.MANY_FILES + 1):
        (folder / f"images/{index}.png").touch()
    for name, size in (("big.bin", 10 << 30), ("table.bin", 2 << 20)):
        (folder / name).touch()
        os.truncate(folder / name, size)
    simulate(folder)
    assert list(numbers(folder / "out").acc) == [11001] * 2 and (folder / "table.bin").stat().st_size == 2 << 20


@pytest.mark.parametrize(("place", "kilobytes"), [("../data", 1), ("MNIST", 9000)])
def test_a_download_is_handed_on_and_a_cache_that_depends_on_a_level_only_within_it(tmp_path, place, kilobytes):
    script = f"""[ -e {place} ] || {{ echo >> {tmp_path}/fetched; mkdir {place}
    head -c {kilobytes}k /dev/zero > {place}/x; }}
    [ -e data.txt ] || echo $1 > data.txt; [ -e {place}/split ] || echo $(($2 % 2)) > {place}/split; echo > model.pt
    [ $(cat {place}/split) = $(($2 % 2)) ] && [ -s {place}/x ] && echo acc: $(cat data.txt)"""
    folder = program(tmp_path / "project", script, factors={"a": [1, 5]}, seeds=4)
    simulate(folder)
    assert list(numbers(folder / "out").acc) == [1] * 4 + [5] * 4
    assert len((tmp_path / "fetched").read_text()) == 2 and not (folder / place).exists()
    assert len(list(folder.glob("out/files/*/model.pt"))) == 8


def test_what_is_handed_on_goes_with_the_command_and_reaches_no_cell_that_would_make_another(tmp_path):
    script = "[ -e data.txt ] || echo $(($1 + $2 * $3)) > data.txt; echo acc: $(cat data.txt)"
    for base in (10, 50):
        simulate(program(tmp_path, script, f"{base} {{a}} {{b}} {{seed}}", factors={"a": [0, 1], "b": [0, 1]}, seeds=3))
        assert list(numbers(tmp_path / "out").acc) == [base] * 9 + [base + 1] * 3


def test_a_named_neighbour_an_output_beside_many_files_and_the_sweeps_own_folder_are_private(tmp_path):
    places = ["../models/model.txt", "exp/best.pt", "out/ckpt.pt"]
    script = f"mkdir -p out; set {' '.join(places)}; for file; do echo 1 >> $file; done; echo acc: $(cat $@ | wc -l)"
    folder = program(tmp_path / "project", script)
    for name in (*places[:2], *(f"exp/samples/{index}" for index in range(project.MANY_FILES + 1))):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine\n")
    simulate(folder)
    simulate(folder, "--seeds", "3")
    assert list(numbers(folder / "out").acc) == [5] * 3 and {(folder / n).read_text() for n in places[:2]} == {"mine\n"}


def test_a_function_that_remembers_its_files_gets_a_fresh_process(tmp_path, monkeypatch):
    source = """
import functools
@functools.cache
def prepared():
    open("made.txt", "w").close()
    return "made.txt"
def train(settings, run):
    return dict.fromkeys(["val_top1", "test_top1"], len(open(prepared()).read()))"""
    monkeypatch.chdir(with_hooks(tmp_path, source, seeds=1))
    simulate(tmp_path, isolated=True)
    assert list(numbers("out").status) == ["ok"] * 2


def test_an_edit_during_a_sweep_changes_none_of_its_runs_and_the_copy_is_stored(tmp_path, monkeypatch):
    folder = tmp_path / "repository"
    (folder / "src/lib").mkdir(parents=True)
    (folder / "src/lib/__init__.py").write_text("SCORE = 1")
    for name in ("secrets.yaml", "api_keys.py", ".env.sh", "local.yaml", ".gitignore"):
        (folder / name).write_text("local.yaml")
    script = f"echo 'SCORE = 2' > {folder}/src/lib/__init__.py; python -c 'import lib; print(\"acc:\", lib.SCORE)'"
    program(folder / "studies", script, seeds=3)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m test"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)
    (tmp_path / "home").symlink_to(folder)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "home/src"))
    interpreter.cache_clear()
    simulate(folder / "studies")
    interpreter.cache_clear()
    out = folder / "studies/out"
    assert list(numbers(out).acc) == [1] * 3
    (version,) = Store(str(out)).code_versions().values()
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()
    assert version.git_commit == commit and f"pytest=={pytest.__version__}" in version.packages
    assert version.read == ["src/lib/__init__.py", "studies/fit.sh"]
    with zipfile.ZipFile(out / version.archive) as copy:
        assert copy.read("src/lib/__init__.py") == b"SCORE = 1" and len(copy.namelist()) == 2


def test_a_function_gets_a_working_directory_of_its_own_too(tmp_path, monkeypatch):
    source = """
def train(settings, run):
    with open("scores.txt", "a+") as file:
        file.write("1")
        file.seek(0)
        return dict.fromkeys(["val_top1", "test_top1"], int(file.read()))"""
    monkeypatch.chdir(with_hooks(tmp_path, source))
    (tmp_path / "scores.txt").write_text("7")
    simulate(tmp_path, isolated=True)
    assert set(numbers("out").val_top1) == {71} and (tmp_path / "scores.txt").read_text() == "7"
