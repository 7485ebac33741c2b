from dataclasses import fields

import pytest

from learners.objective import few_shot
from orchestrator import sweep
from orchestrator.hooks import Hooks
from tests.orchestrator.fixtures import simulate, write_space


def objective(**attributes):
    def train(settings, run):
        return {}

    vars(train).update(attributes)
    return train


def test_attributes_of_a_plain_function_are_its_hooks():
    hooks, warnings = Hooks.of(objective(revision=2, scoring_settings="beam", data_settings=["a", "b"], warm_up=print))
    assert hooks == Hooks(revision=2, scoring_settings=("beam",), data_settings=("a", "b"), warm_up=print)
    assert not warnings


@pytest.mark.parametrize("hook", [hook.name for hook in fields(Hooks)])
def test_a_hook_with_a_letter_missing_or_in_capitals_is_named(hook):
    for typo in (hook[:2] + hook[3:], hook.upper()):
        hooks, (warning,) = Hooks.of(objective(**{typo: 1}))
        assert hooks == Hooks() and typo in warning and f"Did you mean {hook}?" in warning


def test_unrelated_attributes_draw_no_warning_and_a_hook_that_is_no_function_does():
    assert not Hooks.of(objective(cache={}, calls=0, _revision=1))[1] and not Hooks.of(few_shot)[1]
    hooks, (warning,) = Hooks.of(objective(export=True))
    assert hooks.export is None and "must be a function" in warning


def test_a_sweep_warns_of_a_misspelt_hook(tmp_path, capsys):
    with (write_space(tmp_path) / "toy.py").open("a") as file:
        file.write("\ntrain.revison = 2\n")
    simulate(tmp_path, stop_after=0)
    assert sweep.main(["--space", str(tmp_path / "space.yaml"), "--out", str(tmp_path / "out"), "--dry-run"]) == 0
    assert "revison is no hook, and is ignored. Did you mean revision?" in capsys.readouterr().out
