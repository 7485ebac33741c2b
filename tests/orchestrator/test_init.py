import shutil
from pathlib import Path

import pytest

import search_spaces
from orchestrator import init
from tests.orchestrator.fixtures import numbers, simulate, sweep_in
from tests.released.photographs import write_photographs

EXAMPLES = Path(__file__).parents[2] / "examples"


def starter(target, folder):
    assert init.main([str(target), "--to", str(folder / "space.yaml")]) == 0
    assert len((folder / "space.yaml").read_text().splitlines()) <= 20
    return search_spaces.load(folder / "space.yaml")


def test_the_space_for_an_argparse_script_runs_as_it_is_written(tmp_path):
    space = starter(shutil.copy(EXAMPLES / "argparse_script/fit.py", tmp_path / "my fit.py"), tmp_path)
    assert space.factors == {"degree": [3, 7], "standardise": [False, True]} and list(space.tune.params) == ["lr"]
    assert (space.metric.select, space.metric.report, space.metric.mode) == ("val_loss", "test_loss", "min")
    simulate(tmp_path, "--trials", "0", "--seeds", "1", "--only", "degree=7", "standardise=true")
    assert numbers(tmp_path / "out").test_loss[0] < 0.03 and not sweep_in(tmp_path).plan.warnings


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("a.sh", "exit 1", "bash a.sh --method {method} --seed {seed}"),
        ("a.py", "@hydra.main()\ndef f(c): 1/0", "python a.py method={method} seed={seed} hydra.run.dir={folder:json}"),
        (
            "a.py",
            "p.add_argument('csv'); p.add_argument('-d', '--device', choices=['no', '1', 'null'], default='1')\n"
            "print('error: %.2f' % e)",
            "python a.py {csv} --device {device_option}",
        ),
    ],
)
def test_other_scripts_get_a_space_that_plans(tmp_path, name, text, command):
    (tmp_path / name).write_text(text)
    assert starter(tmp_path / name, tmp_path).command == command and sweep_in(tmp_path).plan.cells


def test_a_function_is_found_with_its_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "spirals.py", tmp_path)
    space = starter("spirals:train", tmp_path)
    assert space.objective == "spirals:train"
    assert {*space.factors, *space.fixed, *space.tune.params} == {"batch_norm", "optimiser", "lr", "epochs"}
    assert init.main(["spirals.py"]) == 0 and search_spaces.load("spirals.yaml") == space


def test_the_space_for_a_folder_of_images_plans(tmp_path):
    starter(write_photographs(tmp_path / "my birds"), tmp_path)
    assert len(sweep_in(tmp_path).plan.cells) == 4


@pytest.mark.parametrize(
    ("target", "message"),
    [("lost.py", "does not exist"), ("a.py:fit", "no function fit"), ("a.py", "exists already"), ("b.py", "not valid")],
)
def test_bad_input_gets_a_message_and_nothing_is_overwritten(tmp_path, monkeypatch, capsys, target, message):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.py": "", "a.yaml": "mine", "b.py": "def ("}.items():
        Path(name).write_text(text)
    assert init.main([target]) == 2 and message in capsys.readouterr().err and Path("a.yaml").read_text() == "mine"
