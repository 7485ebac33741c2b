from dataclasses import fields

import pytest

from learners.objective import few_shot
from orchestrator import sweep
from orchestrator.hooks import Hooks
from tests.orchestrator.fixtures import numbers, simulate, write_space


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


def test_a_declared_version_is_no_change_until_the_code_is_edited_again(tmp_path):
    source, declared = write_space(tmp_path) / "toy.py", tmp_path / "equal.txt"

    def changed(edit=""):
        source.write_text(source.read_text() + edit)
        simulate(tmp_path)
        return set(numbers(tmp_path / "out").query("replicate == 0").code_changed)

    declared.touch()
    assert changed() == {False}
    assert changed(f"\ntrain.equal_versions = [open({str(declared)!r}).read().split()]\n") == {True}
    simulate(tmp_path, "--seeds", "3")
    declared.write_text(" ".join(set(numbers(tmp_path / "out").code_version)))
    assert changed() == {False}
    assert changed("# edited\n") == {True}
