"""`orchestrator.sweep.run`."""

import numpy as np
import pytest

import search_spaces
from orchestrator import InputError, sweep
from orchestrator._sweeping.from_python import arguments
from orchestrator._sweeping.options import parser

STUDY = "def train(settings, run):\n    return {'score': settings['a'] * settings['scale'] + run.seed % 5 / 100}\n"
SPACE = {"objective": "scaled:train", "factors": {"a": np.arange(3)}, "metric": {"select": "score", "mode": "max"}}


def test_a_dict_is_swept_and_its_analysis_returned(tmp_path, monkeypatch, shared_ray, capsys):
    monkeypatch.chdir(tmp_path)
    for name, value in shared_ray.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "scaled.py").write_text(STUDY)
    flags = {"out": tmp_path / "results/first", "seeds": 3, "set": {"scale": 10}, "only": {"a": [0, 2]}}
    found = sweep.run(SPACE, **flags)
    assert len(found.finals) == 6 and found.effects["estimate"].dropna().tolist() == [pytest.approx(20, abs=0.05)]
    assert "final 0/6 done" in capsys.readouterr().out
    assert len(sweep.run("first.yaml", **flags).finals) == 6 and "0 to do" in capsys.readouterr().out


def test_keywords_mean_what_their_flags_do():
    space = search_spaces.validate({"factors": {"opt": ["a,b", "c"], "size": [[1, 2], [3]]}}, "test")
    values = {"text": "1", "rate": 1e-5, "on": True, "none": None, "list": [1, "x"]}
    flags = {"set": values, "only": {"opt": "a,b", "size": [[1, 2]]}, "data": ["x", "-y"], "retry_failed": False}
    flags |= {"slurm": {"time": "1:00", "exclusive": True}, "max_hours": 2, "use_busy_gpus": True, "timeout": None}
    options = parser().parse_args(["--space=s", *arguments(flags)])
    assert search_spaces.with_arguments(space, options.set, None, None).fixed == values
    assert search_spaces.selection(space, options.only) == {"opt": ["a,b"], "size": [[1, 2]]}
    assert (options.data, options.slurm, options.max_hours) == (["x", "-y"], ["time=1:00", "exclusive"], 2)
    assert options.use_busy_gpus and not options.retry_failed and options.timeout is None


@pytest.mark.parametrize(
    ("space", "flags", "message"),
    [
        (SPACE, {}, "has no name"),
        (SPACE, {"out": "mine"}, "which exists"),
        (SPACE | {"objective": print}, {"out": "x"}, "name a function as"),
        ("confusable", {"seed": 3}, "seeds"),
        ("confusable", {"dry_run": True}, "gives no results"),
        ("confusable", {"seeds": "many"}, "whole number, or auto"),
        ("confusible", {}, "confusable"),
    ],
)
def test_bad_input_raises_and_overwrites_nothing(tmp_path, monkeypatch, space, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("my own")
    with pytest.raises(InputError, match=message):
        sweep.run(space, **flags)
    assert (tmp_path / "mine.yaml").read_text() == "my own"
