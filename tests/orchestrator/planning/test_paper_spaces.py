"""The built-in spaces of the papers' tables, and what the orchestrator does for them."""

import json

import pandas as pd
import pytest

import search_spaces
from learners._data.catalogue import Catalogue
from learners._training.episodic import Trainer
from orchestrator import analysis, report, sweep
from search_spaces._space.arguments import with_arguments
from tests.orchestrator.fixtures import numbers, simulate, write_space
from tests.orchestrator.planning.test_planner import few_shot_plan

CELLS = {
    "inat-main": 10,
    "inat-annotations": 8,
    "inat-supercategory": 8,
    "inat-resnet": 6,
    "mini-imagenet": 8,
    "inat-ablation": 12,
    "confusable-omniglot": 12,
    "confusable-fungi": 12,
    "confusable-imagenet": 8,
    "confusable-steps": 5,
}


def paper_plan(monkeypatch, name, *assignments):
    names = tuple(map(str, range(3000)))
    groups = ("Aves", "Insecta", "Aves", "Arachnida") * 750
    facts = Catalogue("paper", "large", 64, 3, True, names, groups, (50,) * 3000, ("",) * 3000)
    plan = few_shot_plan(monkeypatch, with_arguments(search_spaces.load(name, "full"), assignments, None, None), facts)
    return plan, {cell.name: plan.final(cell, None, {}, 0) for cell in plan.cells}


@pytest.mark.parametrize("name", CELLS)
def test_a_full_budget_has_one_distinct_cell_for_each_published_row(monkeypatch, name):
    plan, jobs = paper_plan(monkeypatch, name)
    references = {factor: levels[0] for factor, levels in plan.space.factors.items()}
    published = [references | result.cell for result in plan.space.published.results]
    assert sorted(map(repr, published)) == sorted(repr(job.levels) for job in jobs.values())
    assert len({job.place.run_id for job in jobs.values()}) == CELLS[name] and not plan.studies


def test_the_papers_settings_reach_the_runs(monkeypatch):
    _, jobs = paper_plan(monkeypatch, "confusable-omniglot")
    settings = jobs["learner=r2d2,confusable=true,confusion=soft"].settings
    assert [settings[name] for name in ("lr", "n_distractors", "n_tasks", "n_estimate", "rho")] == [
        5e-5,
        40,
        23,
        500,
        0.9,
    ]
    assert {job.settings["lr"] for job in paper_plan(monkeypatch, "confusable-omniglot", "lr=0.5")[1].values()} == {0.5}
    assert {
        job.settings["shots"] == job.settings["score_shots"]
        for job in paper_plan(monkeypatch, "mini-imagenet")[1].values()
    } == {True}
    assert len({job.training for job in paper_plan(monkeypatch, "inat-annotations")[1].values()}) == 3
    assert len(paper_plan(monkeypatch, "confusable-sensitivity")[1]) == 16


def test_the_spaces_are_listed_and_a_full_budget_asks_for_its_data(capsys):
    with pytest.raises(SystemExit):
        sweep.main(["--list"])
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert listed == set(search_spaces.built_in()) > {*CELLS, "confusable", "confusable-plus", "omniglot-best"}
    assert sweep.main(["--space", "inat-main", "--budget", "full"]) == 2
    assert "train_2017_bboxes.json" in capsys.readouterr().err


def test_cells_that_differ_in_scoring_share_a_training_and_get_the_numbers_of_their_own(tmp_path, monkeypatch):
    steps, learn = [], Trainer._learn
    monkeypatch.setattr(Trainer, "_learn", lambda self: steps.append(learn(self)))
    fixed = {
        "localizer": "few_shot",
        "width": 4,
        "steps": 4,
        "score_draws": 1,
        "score_queries": 1,
        "reports": 2,
        "way": 4,
    }
    space = {"objective": "learners.objective:few_shot", "seeds": 1, "fixed": fixed}
    shared = write_space(tmp_path / "shared", factors={"box_fraction": [0.2, 0.6, 1.0]}, **space)
    simulate(shared, "--only", "box_fraction=0.2,0.6", slots=3)
    simulate(shared)
    assert len(steps) == 4 and numbers(shared / "out").val_loss.nunique() == 3
    simulate(alone := write_space(tmp_path / "alone", factors={"box_fraction": [1.0]}, **space))
    for table, rows in (("results", 1), ("curves", 3)):
        pd.testing.assert_frame_equal(
            numbers(shared / "out", table)[-rows:].reset_index(drop=True), numbers(alone / "out", table)
        )


@pytest.mark.parametrize(("data", "shown"), [("paper.txt", True), ("other.txt", False)])
def test_published_figures_stand_beside_ours_only_on_the_papers_data(tmp_path, data, shown):
    results = [{"metrics": {"test_top1": 0.6}}, {"cell": {"a": 1.0}, "metrics": {"test_top1": 0.8, "absent": 3}}]
    write_space(tmp_path, published={"source": "Someone", "data": "paper.txt", "results": results}, budgets={"cpu": {}})
    (tmp_path / data).write_text(json.dumps(1))
    simulate(tmp_path, "--data", str(tmp_path / data), "--set", "steps=2", "--budget", "cpu")
    assert report.main([str(tmp_path / "out")]) == 0
    assert ("Beside the paper" in (tmp_path / "out/report/index.html").read_text()) == shown
    if shown:
        table = (tmp_path / "out/report/tables/published.md").read_text()
        assert "--set steps=2, so it may be another task" in table and "at the budget cpu" in table
        found = analysis.load(tmp_path / "out")
        assert list(found.published.n) == [2, 2, 0] and list(found.published.published) == [0.6, 0.8, 3]
        assert list(found.published.ci_low[:2]) == pytest.approx(list(found.cells.ci_low))
