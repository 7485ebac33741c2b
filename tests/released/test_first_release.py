"""What the first release stored, in 1/, opens, extends, reports and predicts."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from learners import predict
from orchestrator import analysis, export, report, status
from orchestrator._statistics.effects import effects as judged
from orchestrator._statistics.frames import effects_frame
from tests.orchestrator.fixtures import simulate, sweep_in
from tests.released.photographs import write_photographs

RELEASED = Path(__file__).with_name("1")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photographs(tmp_path_factory.mktemp("released") / "photos")


@pytest.fixture
def tuned(tmp_path):
    shutil.copy(RELEASED / "tuned.yaml", tmp_path / "space.yaml")
    return shutil.copytree(RELEASED / "tuned", tmp_path / "out")


def predicted(model, photos, to):
    arguments = [model, "--reference", photos, "--query", photos / "class01", "--top", 2, "--out", to]
    assert predict.main(list(map(str, arguments))) == 0
    return pd.read_csv(to)


def test_its_folder_opens_whole_and_is_reported(tuned):
    stored, effects = pd.read_parquet(tuned / "results.parquet"), pd.read_parquet(tuned / "effects.parquet")
    found = analysis.load(tuned)
    pd.testing.assert_frame_equal(found.results[stored.columns], stored)
    pd.testing.assert_frame_equal(found.curves, pd.read_parquet(tuned / "curves.parquet"))
    assert {*effects.columns} - {*found.effects.columns} == {"pooled_ci_low", "pooled_ci_high"} & {*effects.columns}
    assert [*found.effects.estimate, *found.effects.ci_low] == pytest.approx(
        [*effects.estimate, *effects.paired_ci_low.clip(-1)]
    )
    assert status.main([str(tuned)]) == report.main([str(tuned)]) == 0


def test_its_folder_is_extended_with_no_run_repeated(tuned, photos):
    before = {path.name: path.read_bytes() for path in (tuned / "runs").iterdir()}
    done = simulate(tuned.parent, "--data", str(photos), "--seeds", "3")
    assert [(job.place.phase, job.place.seed) for job in done] == [("final", 2)] * 2
    assert all((tuned / "runs" / name).read_bytes() == data for name, data in before.items())
    results = pd.read_parquet(tuned / "results.parquet")
    assert len(results) == len(before) + 2
    assert not results.code_changed.any()


def test_its_model_and_a_new_export_predict_as_it_did(tuned, photos, tmp_path):
    assert export.main([str(tuned), "--to", str(tmp_path / "model")]) == 0
    expected = pd.read_csv(RELEASED / "predictions.csv")
    for model in (RELEASED / "model", tmp_path / "model"):
        pd.testing.assert_frame_equal(
            predicted(model, photos, tmp_path / f"{model.parent.name}.csv"), expected, atol=1e-4
        )


def test_a_scoring_factor_in_its_folder_has_no_best_level():
    assert "conditions" not in json.loads((RELEASED / "shots/sweep.json").read_text())
    found = analysis.load(RELEASED / "shots")
    assert found.best == "score_shots=1" and found.cells.best.all()


@pytest.fixture
def command(tmp_path):
    """A `command:` folder of 7777a95, beside its program."""
    return shutil.copytree(RELEASED / "command", tmp_path / "project")


def test_a_commands_folder_opens_whole_with_its_verdict(command):
    stored, effects = (pd.read_parquet(command / f"out/{name}.parquet") for name in ("results", "effects"))
    found, columns = (
        analysis.load(command / "out"),
        ["estimate", "ci_low", "ci_high", "p_adjusted", "verdict", "method"],
    )
    pd.testing.assert_frame_equal(found.results[stored.columns], stored)
    as_then = judged(replace(found.runs, luck=None), found.scale).mains
    pd.testing.assert_frame_equal(effects_frame(found.design, found.metric, as_then)[columns], effects[columns])
    (now,), (then,) = found.effects.itertuples(), effects.itertuples()
    assert now.verdict == then.verdict and now.ci_low < then.ci_low, "the interval now covers the luck of tuning"
    assert export.main([str(command / "out"), "--to", str(command / "best")]) == 0
    assert (command / "best/model.txt").exists()


def test_a_commands_folder_gains_a_seed_a_switch_and_a_metric_with_no_run_repeated(command):
    stored, space = pd.read_parquet(command / "out/results.parquet"), command / "space.yaml"
    assert [(job.place.phase, job.place.seed) for job in simulate(command, "--seeds", "4")] == [("final", 3)] * 2
    text = space.read_text().replace("{wide?--wide}", "{wide?--wide} {twice?--wide}")
    text = text.replace("metrics: {", r"metrics: {loss: 'loss: (\S+)', ")
    space.write_text(text.replace("  wide: [false, true]", "  wide: [false, true]\n  twice: [false]"))
    assert simulate(command) == []
    results = pd.read_parquet(command / "out/results.parquet")
    columns = ["run_id", "lr", "val_acc", "test_acc"]
    pd.testing.assert_frame_equal(results[columns], stored[columns])
    assert list(results.loss.dropna()) == pytest.approx(list(1 - results.val_acc.dropna()))


def test_a_commands_folder_is_checked_if_its_program_has_changed(command):
    with (command / "fit.py").open("a") as file:
        file.write("print('done')\n")
    assert len(simulate(command)) == 2 and len(analysis.load(command / "out").finals) == 6


def test_a_commands_folder_is_checked_if_a_module_that_it_imports_is_newer_than_its_runs(command):
    (command / "random.py").write_text("from _random import Random as Base\nclass Random(Base): gauss = lambda *_: 0")
    assert sweep_in(command).open(writing=False).queue.repeats
