"""Which cells a plan has, on which data, and what it refuses."""

import json
import shutil
import sys
from pathlib import Path

import optuna
import pytest

from orchestrator import InputError
from orchestrator._storage.snapshot import Snapshot
from tests.orchestrator.fixtures import SEARCH, numbers, simulate, sweep_in, write_space
from tests.orchestrator.planning.hooked import with_hooks
from tests.released.photographs import write_photographs

ALIGN = """
train.scoring_settings = ["shots", "smallest"]
def align(cells, facts):
    most = max(cell["shots"] for cell in cells)
    return [{} if cell["shots"] == most else {"smallest": most} for cell in cells], ["small classes are left out"]
"""


def ids(jobs):
    return {job.place.run_id for job in jobs}


def manifest(folder):
    return Snapshot.load(str(folder / "out")).manifest


def test_alignment_repeats_only_the_final_runs_whose_test_changes_and_ignores_only(tmp_path):
    space = {"factors": {"shots": [1, 5]}, "tune": SEARCH}
    before = simulate(with_hooks(tmp_path, ALIGN, **space))
    with_hooks(tmp_path, f"{ALIGN}\ntrain.align = align", **space)
    added = simulate(tmp_path, "--only", "shots=1", "--unchanged", "all")
    assert [(job.place.phase, job.settings["smallest"]) for job in added] == [("final", 5)] * 2
    assert {job.training for job in added} <= {job.training for job in before} and simulate(tmp_path) == []
    stored = manifest(tmp_path)
    assert (stored.meanings.conditions, stored.notes) == (["shots"], ["small classes are left out"])


def test_incompatible_cells_are_dropped_with_their_reason(tmp_path):
    hook = "train.incompatible = lambda s: 'b=p needs a=1' if (s['a'], s['b']) == (0, 'p') else None"
    factors = {"a": [0, 1], "b": ["p", "q"], "c": [0, 1]}
    plan = sweep_in(with_hooks(tmp_path, hook, factors=factors, tune={**SEARCH, "per": ["a"]})).plan
    assert len(plan.cells) == 6 and plan.notes == ["2 cells with a=0,b=p are left out, since b=p needs a=1"]
    assert plan.studies[0].cell.name == "a=0,b=q,c=0"
    with pytest.raises(InputError, match="No cell can run, since b=p needs a=1"):
        sweep_in(tmp_path, "--only", "a=0", "b=p")
    with pytest.raises(InputError, match="fractional design needs every one"):
        sweep_in(write_space(tmp_path, factors={**factors, "d": [0, 1]}, design="fractional"))


def test_check_sees_the_wanted_cells_and_every_choice_and_may_warn_or_refuse(tmp_path):
    hook = """
def check(settings):
    if settings["a"] == 1:
        raise ValueError("a=1 would be scored wrongly")
    yield f"{settings['part']} is slow"
train.check = check"""
    with_hooks(tmp_path, hook, factors={"a": [0, 1, 2]}, tune={"params": {"part": {"choices": ["p", "q"]}}})
    assert sweep_in(tmp_path, "--only", "a=0,2").plan.warnings == ["p is slow", "q is slow"]
    with pytest.raises(InputError, match="a=1 would be scored wrongly"):
        sweep_in(tmp_path)


def test_labels_and_ranges_are_merged_and_the_space_wins(tmp_path):
    hooks = """
train.labels = {"a": {"name": "A", "meaning": "theirs", "levels": {0: "off", 1: "on"}}, "x": "Rate"}
train.ranges = {"val_top1": (0, float("inf")), "test_top1": (0, 1)}"""
    labels = {"a": {"name": "Mine", "levels": {"1": {"meaning": "all of it"}}}}
    simulate(with_hooks(tmp_path, hooks, labels=labels, metric={"range": [0, 100]}), stop_after=0)
    levels = {"0": {"name": "off", "meaning": ""}, "1": {"name": "on", "meaning": "all of it"}}
    assert manifest(tmp_path).meanings.model_dump()["labels"] == {
        "a": {"name": "Mine", "meaning": "theirs", "levels": levels},
        "x": {"name": "Rate", "meaning": "", "levels": {}},
    }
    assert manifest(tmp_path).meanings.ranges == {"val_top1": [0, None], "test_top1": [0, 100]}


def test_labels_of_another_form_stop_nothing(tmp_path):
    plan = sweep_in(with_hooks(tmp_path, "train.labels = ['cat', 'dog']")).plan
    assert len(plan.cells) == 2 and len(plan.warnings) == 1


def test_datasets_are_a_condition_with_their_own_studies_and_the_ids_of_single_sweeps(tmp_path):
    paths = [str(tmp_path / name) for name in ("one.txt", "two.txt")]
    for number, path in enumerate(paths):
        (tmp_path / path).write_text(str(number))
    space = {"tune": {**SEARCH, "per": []}, "most_changes": 1}
    alone = simulate(write_space(tmp_path, **space), "--data", paths[1])
    added = simulate(tmp_path, "--data", paths[0], "--data", paths[1])
    assert len(added) == len(alone) and {job.levels["dataset"] for job in added} == {"one.txt"}
    results = numbers(tmp_path / "out")
    assert list(results.groupby("dataset").data_sum.mean()) == [0, 1] and manifest(tmp_path).meanings.conditions == [
        "dataset"
    ]
    assert simulate(write_space(tmp_path, data=["one.txt", "two.txt"], **space)) == []
    assert simulate(tmp_path, "--data", paths[0]) == []
    (tmp_path / "copy.txt").mkdir()
    (tmp_path / "copy.txt/one.txt").write_text("0")
    with pytest.raises(InputError, match="hold the same data"):
        sweep_in(tmp_path, "--data", paths[0], "--data", str(tmp_path / "copy.txt/one.txt"))


def test_a_renamed_data_file_and_a_moved_project_repeat_no_run(tmp_path):
    folder = write_space(tmp_path / "project", tune=SEARCH)
    (data := tmp_path / "first.txt").write_text("1 2")
    done = simulate(folder, "--data", str(data))
    for number in range(2):
        folder, data = folder.rename(tmp_path / f"moved{number}"), data.rename(tmp_path / f"renamed{number}.txt")
        done += (added := simulate(folder, "--data", str(data), "--seeds", str(3 + number)))
        assert {job.place.replicate for job in added} == {2 + number}
    assert set(numbers(folder / "out").run_id) == ids(done)
    data.write_text("1 3")
    assert len(simulate(folder, "--data", str(data))) == 16


def test_the_first_releases_trials_win_over_those_that_would_be_drawn_now(tmp_path):
    released = Path(__file__).parents[2] / "released/1"
    shutil.copytree(released / "tuned", tmp_path / "out")
    shutil.copy(released / "tuned.yaml", tmp_path / "space.yaml")
    data = ["--data", str(write_photographs(tmp_path / "photographs"))]
    for more, left in (([], (0, 0)), (["--seeds", "3"], (0, 2)), (["--trials", "4"], (2, 4))):
        counts = sweep_in(tmp_path, *data, *more).open(writing=False).queue.planner.counts()
        assert tuple(planned - done for done, planned in counts.values()) == left


def test_a_full_design_reuses_the_runs_and_studies_of_a_fraction(tmp_path):
    space = {"factors": {name: [0, 1] for name in "abcd"}, "seeds": 1, "tune": {**SEARCH, "trials": 2, "per": ["a"]}}
    fraction = simulate(write_space(tmp_path, design="fractional", **space))
    finals = numbers(tmp_path / "out").query("phase == 'final'")
    assert len(finals) == 8 and (finals[list("abcd")].sum(axis=1) % 2 == 0).all()
    rest = simulate(write_space(tmp_path, **space))
    assert len(rest) == 8 and ids(fraction + rest) == set(numbers(tmp_path / "out").run_id)
    simulate(write_space(tmp_path, design="fractional", **space))
    assert len(numbers(tmp_path / "out")) == len(fraction)


@pytest.mark.parametrize("choices", [[1, True], [False, 0.0], [[64], [64, 64]], [[1], [True]]], ids=str)
def test_tpe_tells_all_choices_apart(tmp_path, choices):
    def train(settings, run):
        return dict.fromkeys(["val_top1", "test_top1"], json.dumps(settings["c"]) == json.dumps(choices[1]))

    params = {"c": {"choices": choices}, "x": {"low": 0.0, "high": 1.0}}
    tune = {"trials": 14, "startup_trials": 6, "params": params}
    simulate(write_space(tmp_path, factors={"a": [0]}, tune=tune), train=train)
    results = numbers(tmp_path / "out")
    assert results.val_top1[results.trial >= 6].mean() > 0.6 and results.test_top1.iloc[-1] == 1
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(f"{tmp_path}/out/studies.log"))
    assert optuna.load_study(study_name="a=0", storage=storage).best_params["c"] == json.dumps(choices[1])


def test_a_module_that_parses_arguments_on_import_does_not_get_the_sweeps(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["sweep", "--space", "space.yaml"])
    source = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--lr'{})\nparser.parse_args()"
    assert sweep_in(with_hooks(tmp_path, source.format(""))).plan.cells and sys.argv[1] == "--space"
    with pytest.raises(InputError, match=r"exits \(.*toy.py, line \d+\).*parses the command line.*`command:`"):
        sweep_in(with_hooks(tmp_path, source.format(", required=True")))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def train(config): ...", r"takes \(config\)"),
        ("def train(settings, run, *, device): ...", r"takes \(settings, run, device\)"),
        ("def train(run, settings): ...", "wrong order"),
        ("async def train(settings, run): ...", "is async"),
        ("def train(settings, run): yield", "yields"),
        ("train.resolve = lambda settings: settings", "TypeError.*positional argument"),
        ("def resolve(s, facts): s['lost']\ntrain.resolve = resolve", r"resolve failed: KeyError: 'lost' \(.*toy.py"),
        ("train.resolve = lambda s, facts: None", "must return a dict of settings"),
        ("train.resolve = lambda s, facts: {'f': print}", "cannot be stored"),
        ("train.prepare = lambda data, s: {}", "a dict with a fingerprint"),
        ("train.adapt = lambda *_: {'x': {'low': 2, 'high': 1}}", "bad parameter.*range is empty"),
        ("train.align = lambda cells, facts: ([], [])", "a dict for each cell"),
        ("train.align = lambda cells, facts: ([{'x': 1}] * 2, [])", "scoring_settings"),
    ],
)
def test_an_objective_that_no_run_could_use_is_refused_in_planning(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        sweep_in(with_hooks(tmp_path, source, tune=SEARCH))


def test_a_hook_that_changes_its_arguments_changes_no_other_cell(tmp_path):
    hook = "train.resolve = lambda s, facts: s['layers'].append(10) or s"
    jobs = simulate(with_hooks(tmp_path, hook, fixed={"layers": [64]}))
    assert [job.settings["layers"] for job in jobs] == [[64, 10]] * 4


def test_a_huge_grid_is_refused_without_being_listed(tmp_path):
    params = {f"p{index}": {"low": 0.0, "high": 1.0, "points": 1000} for index in range(50)}
    with pytest.raises(InputError, match="at least 1,000,000 points"):
        sweep_in(write_space(tmp_path, tune={"sampler": "grid", "params": params}))
