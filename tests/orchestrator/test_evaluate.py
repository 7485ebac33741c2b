"""`fewsweep evaluate` on real Ray, over a sweep whose models are numbers that the test knows."""

import subprocess
import sys

import pandas as pd
import pytest

from orchestrator import analysis, evaluate, report
from tests.orchestrator.fixtures import simulate
from tests.orchestrator.running.command.test_command import program

TRAIN = """mkdir $3/deep; echo $(($1 * 100 + $2 % 7)) > $3/deep/model; echo '{"acc": 0.99, "new": -1}' > $3/scores.json
echo "acc: 0.$1$2" """
TEST = """echo $1 >> {journal}; [ "$2" = "$(cat {journal}.fails 2>/dev/null)" ] && exit 3
echo "score: $(($(cat $1/deep/model) + $(cat $4))) told: $2 seed: $3"; echo spoilt > $1/deep/model; echo x > $1/made"""
COMMAND = ["--command", "sh test.sh {folder} {a} {seed} {data}", "--data", "shift.txt"]
PATTERNS = ["--metrics", r"shifted_acc=score: (\S+)", r"told=told: (\S+)", r"its_seed=seed: (\S+)"]


class Trained:
    def __init__(self, tmp_path, env=None):
        self.env, self.journal = env, tmp_path / "journal"
        self.folder = program(tmp_path / "project", TRAIN, "{a} {seed} {folder}", factors={"a": [1, 2]}, seeds=2)
        simulate(self.folder)
        (self.folder / "test.sh").write_text(TEST.format(journal=self.journal))
        (self.folder / "shift.txt").write_text("1000")
        self.out = self.folder / "out"

    def evaluate(self, *arguments, status=0):
        words = [sys.executable, "-m", "orchestrator", "evaluate", "out", *arguments]
        done = subprocess.run(words, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    @property
    def calls(self):
        return len(self.journal.read_text().split())

    @property
    def results(self):
        return pd.read_parquet(self.out / "results.parquet").query("phase == 'final'")


def test_metrics_join_their_runs_and_only_what_is_missing_is_done(tmp_path, shared_ray):
    trained = Trained(tmp_path, shared_ray)
    before = {path: path.read_bytes() for name in ("files", "runs") for path in (trained.out / name).rglob("*.*")}
    before |= {path: path.read_bytes() for path in trained.out.glob("files/*/deep/model")}
    assert "Added    shifted_acc, told, its_seed to 4 runs" in trained.evaluate(*COMMAND, *PATTERNS)
    runs = trained.results
    assert list(runs["shifted_acc"]) == list(runs["a"] * 100 + runs["seed"] % 7 + 1000)
    assert list(runs["told"]) == list(runs["a"]) and list(runs["its_seed"]) == list(runs["seed"])
    assert all(path.read_bytes() == content for path, content in before.items())
    assert {path.name for path in trained.out.glob("evaluations/*/files/**/*") if path.is_file()} == {"made"}
    assert analysis.load(trained.out, "shifted_acc").effects["estimate"][0] == pytest.approx(100, abs=7)

    simulate(trained.folder, "--seeds", "3")
    assert trained.results["shifted_acc"].isna().sum() == 2
    assert "Repeat its `fewsweep evaluate`" in str(analysis.load(trained.out).snapshot.warnings("shifted_acc"))
    trained.evaluate(*COMMAND, *PATTERNS)
    assert trained.calls == 6 and trained.results["shifted_acc"].notna().all()

    trained.evaluate(*COMMAND, "--metrics", r"acc=score: (\S+)", "--prefix", "other_")
    assert trained.calls == 6 and list(trained.results["other_acc"] // 100) == list(trained.results["a"] + 10)


def test_a_failed_evaluation_counts_against_its_level(tmp_path, shared_ray, capsys):
    trained = Trained(tmp_path, shared_ray)
    trained.journal.with_suffix(".fails").write_text("2")
    assert "2 × failed" in trained.evaluate(*COMMAND, *PATTERNS, status=1)
    assert dict(analysis.load(trained.out, "shifted_acc").runs.failed) == {(1,): 2}
    assert not analysis.load(trained.out).runs.failed
    assert report.main([str(trained.out), "--metric", "shifted_acc"]) == 0
    assert "The evaluation of shifted_acc failed for 2 of 4" in " ".join(capsys.readouterr().out.split())
    trained.journal.with_suffix(".fails").unlink()
    trained.evaluate(*COMMAND, *PATTERNS, "--retry-failed")
    assert trained.calls == 6 and trained.results["shifted_acc"].notna().all()


def test_the_trainings_own_metrics_file_never_passes_for_a_result(tmp_path, shared_ray):
    trained = Trained(tmp_path, shared_ray)
    file = ["--metrics", "{folder}/scores.json", "--metric", "new"]
    assert "nothing is added" in trained.evaluate("--command", "ls {folder}", *file, status=1)
    (trained.folder / "write.sh").write_text(
        """echo "{\\"new\\": $(cat $1/deep/model), \\"acc\\": 1}" > $1/scores.json"""
    )
    writing = ["--command", "sh write.sh {folder}", *file]
    assert "has a column acc already" in trained.evaluate(*writing, status=2)
    trained.evaluate(*writing, "--prefix", "x_")
    assert list(trained.results["x_new"] // 100) == list(trained.results["a"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--command", "sh test.sh", *PATTERNS], "must use {folder}"),
        (["--command", "sh test.sh {folder} {b}", *PATTERNS], "setting"),
        (["--command", "sh tset.sh {folder}", *PATTERNS], "there is no tset.sh"),
        (["--command", "sh test.sh {folder} {data}", *PATTERNS], "Give the path with --data"),
        ([*COMMAND, "--metrics", r"ACC=score: (\S+)"], "has a column ACC already"),
        ([*COMMAND, "--metrics", "json"], "--metric acc"),
        ([*COMMAND, "--metrics", "x=score"], "one pair of parentheses"),
        ([*COMMAND, "--metrics", "json", r"x=(\d)"], "patterns with a name each"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(tmp_path, monkeypatch, capsys, arguments, message):
    trained = Trained(tmp_path)
    monkeypatch.chdir(trained.folder)
    assert evaluate.main(["out", *arguments]) == 2
    assert message in capsys.readouterr().err and not (trained.out / "evaluations").exists()


def test_runs_without_files_cannot_be_evaluated(tmp_path, capsys):
    simulate(folder := program(tmp_path / "project", "echo acc: 1"))
    assert evaluate.main([str(folder / "out"), "--command", "ls {folder}", *PATTERNS]) == 2
    assert "has files" in capsys.readouterr().err
