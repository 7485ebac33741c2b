"""What planning makes of the few-shot objective's hooks, with real runs on tiny images."""

import pandas as pd
import pytest

from learners import InputError as LearnersError
from learners._running.experiment import Experiment
from learners.objective import few_shot
from orchestrator import InputError, analysis, report
from orchestrator._sweeping.precomputing import precomputed
from tests.learners.fixtures import TINY
from tests.learners.networks.test_frozen import saved_model
from tests.orchestrator.fixtures import simulate, sweep_in, write_space
from tests.released.photographs import write_photographs
from tests.released.test_first_release import RELEASED

FIXED = {name: value for name, value in TINY.items() if name != "score_shots"} | {"image_size": 16, "way": 4}
SHOTS = {"score_shots": [1, 5]}


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    """A third of the classes have 4 images, and the others 9 or 12."""
    return write_photographs(tmp_path_factory.mktemp("data") / "photos")


def space(folder, data, factors, fixed=(), **more):
    fixed = {**FIXED, "val_fraction": 0.3, "test_fraction": 0.3, **dict(fixed)}
    fixed = {name: value for name, value in fixed.items() if name not in factors}
    data = list(map(str, data)) if isinstance(data, list) else str(data)
    return write_space(folder, objective="learners.objective:few_shot", data=data, factors=factors, fixed=fixed, **more)


def classes_by_cell(folder):
    found = analysis.load(folder / "out")
    return [set(found.table("classes", runs.run_id)["class"]) for _, runs in found.finals.groupby("cell")]


def page(folder):
    assert report.main([str(folder / "out")]) == 0
    return (folder / "out/report/index.html").read_text()


def test_compared_cells_take_the_same_episodes(tmp_path, photographs, monkeypatch):
    tests, test = [], Experiment._test
    monkeypatch.setattr(Experiment, "_test", lambda self: tests.append(self.tasks.test) or test(self))
    simulate(space(tmp_path, photographs, SHOTS, {"protocol": "episodic", "score_way": 2, "score_draws": 6}, seeds=1))
    for one, five in zip(*tests, strict=True):
        assert one.queries.tolist() == five.queries.tolist()
        assert len(one.references) == 2 and set(one.references) < set(five.references)


def test_an_unaligned_folder_gets_a_caveat_and_is_only_scored_again(tmp_path, photographs, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.delattr(type(few_shot), "align")
        before = simulate(space(tmp_path, photographs, SHOTS))
    one, five = classes_by_cell(tmp_path)
    assert one > five
    assert f"Only some cells could score {'; '.join(sorted(one - five))}." in page(tmp_path)

    monkeypatch.setattr("learners._training.episodic.Trainer._learn", lambda _: pytest.fail("trained again"))
    added = simulate(tmp_path)
    assert [(job.settings["score_shots"], job.settings["reserved_shots"]) for job in added] == [(1, 5)] * 2
    assert len(before) == 4 and classes_by_cell(tmp_path) == [five, five]
    shown = page(tmp_path)
    assert "tested on different classes" not in shown and all(f"{name} (4)" in shown for name in one - five)


@pytest.mark.parametrize(
    ("factors", "reserved"),
    [
        ({"score_shots": [1, 3]}, [None, None]),
        ({"score_shots": [1, 4, 8]}, [8, None, None]),
        ({"protocol": ["all_way", "long_tail"], "score_shots": [1]}, [4, None]),
    ],
    ids=str,
)
def test_only_a_cell_that_would_score_other_classes_gets_a_new_id(tmp_path, photographs, factors, reserved):
    plan = sweep_in(space(tmp_path, photographs, factors)).plan
    assert [plan.final(cell, None, {}, 0).settings.get("reserved_shots") for cell in plan.cells] == reserved


def test_learners_lose_the_cells_that_they_do_not_combine_with(tmp_path, photographs):
    factors = {"learner": ["pn", "tim", "dn4"], "batch_folding": [False, True], "covariance_pooling": [False, True]}
    plan = sweep_in(space(tmp_path, photographs, factors)).plan
    assert len(plan.cells) == 8
    assert plan.notes[0].startswith("2 cells with learner=tim,batch_folding=true are left out, since learner=tim")
    assert "learner=dn4 compares whole feature maps, so it takes no pooling" in plan.notes[1]
    assert plan.warnings == ["learner=tim acts only in scoring. Episodes train its network as they train pmn's."]
    with pytest.raises(InputError, match="No cell can run, since learner=tim"):
        sweep_in(tmp_path, "--only", "learner=tim", "batch_folding=true")
    with pytest.raises(LearnersError, match="do not go together"):
        few_shot.resolve({"learner": "tim", "batch_folding": True}, plan.cells[0].data.facts)


def test_the_dataset_is_a_factor_with_effects_of_its_own(tmp_path, photographs):
    other = write_photographs(tmp_path / "others")
    for image in other.glob("*/0.png"):
        image.unlink()
    factors, fixed = {"covariance_pooling": [False, True]}, {"score_shots": 2}
    alone = simulate(space(tmp_path, photographs, factors, fixed))
    added = simulate(space(tmp_path, [photographs, other], factors, fixed))
    assert len(alone) == len(added) == 4 and {job.levels["dataset"] for job in added} == {"others"}

    found = analysis.load(tmp_path / "out")
    means = found.finals.pivot_table("test_top1", "dataset", "covariance_pooling")
    within = found.effects_by_condition.set_index("condition").estimate
    expected = (means[True] - means[False]).rename(lambda name: f"dataset={name}")
    pd.testing.assert_series_equal(within.sort_index(), expected.sort_index(), check_names=False)
    assert found.cells.best.sum() == 2


def test_the_first_releases_folder_of_unequal_tests_gets_the_caveat():
    (caveat,) = few_shot.caveats(analysis.load(RELEASED / "shots"))
    assert caveat.startswith("The cells were tested on different classes")


def test_features_are_computed_before_the_runs_for_every_split_and_travel_with_the_data(tmp_path, photographs):
    frozen = saved_model(tmp_path / "vit.safetensors")[1] | {"steps": 0, "score_shots": 2}
    request = sweep_in(space(tmp_path, photographs, {"pooling": ["own", "average"]}, frozen, repeat=["split"]))
    ((_, plain),) = request.context().datasets.values()
    ((_, bundle),) = precomputed(request.plan, request.context(), lambda *_: None, False).datasets.values()
    added = [bundle.root / name for name in bundle.names[len(plain.names) :]]
    assert [file.name for file in added] == ["mean.done", "mean.f32", "own.done", "own.f32"] and bundle.key != plain.key
    flags = added[0].read_bytes()
    assert len(simulate(tmp_path)) == 4 and added[0].read_bytes() == flags and 0 in flags
