"""A short space with comments. A line that is only a guess says EDIT."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator._planning.starters.reading import Option
from orchestrator._storage.columns import FIXED_COLUMNS

_MOST_FACTORS = 3
_FACTORS = "factors:  # the choices to compare; the first level of each is its baseline level"
_SEEDS = "seeds: 5  # runs of each cell; `auto` adds seeds until every effect is decided"
_LEARNING_RATES = ("lr", "learning_rate")


def for_images(folder: str) -> list[str]:
    return [
        f"data: {_yaml(folder)}",
        _FACTORS,
        "  learner: [pn, r2d2]",
        "  batch_folding: [false, true]",
        *_tuning("lr", 3e-3),
        "fixed:  # `fewsweep train --help` lists every setting",
        "  way: 3  # classes in a training episode; raise it if you have many",
        "  shots: 1  # labelled images per class in training",
        "  queries: 2",
        "  score_shots: 2  # and in the test",
        "  train_images: 50000  # the length of a run",
        _SEEDS,
    ]


def for_function(objective: str, settings: Sequence[str]) -> list[str]:
    rate = next((name for name in settings if name in _LEARNING_RATES), None)
    factor, *fixed = [name for name in settings if name != rate] or ["method"]
    return [
        f"objective: {objective}  # called as (settings, run); returns a dict of metrics",
        "metric: {select: val_top1, report: test_top1, mode: max}  # EDIT: one that tunes, and one to publish",
        _FACTORS,
        f"  {_yaml(factor)}: [a, b]  # EDIT",
        *(_tuning(rate, 1e-3) if rate else []),
        *(["fixed:  # EDIT: give each a value, or move it to the factors"] if fixed else []),
        *(f"  {_yaml(name)}: null" for name in fixed),
        _SEEDS,
    ]


@dataclass
class _Draft:
    words: list[str] = field(default_factory=list)
    factors: list[str] = field(default_factory=list)
    tuning: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)

    def add(self, option: Option) -> None:
        name = f"{option.name}_option" if option.name.lower() in FIXED_COLUMNS else option.name
        flag = f"{option.flag} " if option.flag.startswith("-") else ""
        has_room = len(self.factors) < _MOST_FACTORS
        if option.name.lower().removeprefix("random_") in ("seed", "state", "manual_seed", "manualseed"):
            self.words.append(f"{flag}{{seed}}")
        elif name in _LEARNING_RATES and not self.tuning:
            self.words.append(f"{flag}{{{name}}}")
            is_rate = isinstance(option.default, int | float) and 0 < option.default < 1e6
            self.tuning = _tuning(name, option.default if is_rate else 1e-3)
        elif has_room and option.action in ("store_true", "store_false"):
            self.words.append(f"{{{name}?{option.flag}}}")
            self.factors.append(f"  {_yaml(name)}: [false, true]")
        elif has_room and option.choices and all(isinstance(c, str | int | float) for c in option.choices):
            levels = sorted(dict.fromkeys(option.choices), key=lambda choice: choice != option.default)
            self.words.append(f"{flag}{{{name}}}")
            self.factors.append(f"  {_yaml(name)}: [{', '.join(map(_yaml, levels))}]")
        elif option.required:
            self.words.append(f"{flag}{{{name}}}")
            self.fixed.append(f"  {_yaml(name)}: EDIT")


def for_script(program: Sequence[str], options: Sequence[Option], labels: Sequence[str], hydra: bool) -> list[str]:
    draft = _Draft()
    for option in options:
        draft.add(option)
    if not draft.factors:
        draft.words.append("method={method}" if hydra else "--method {method}")
        draft.factors.append("  method: [a, b]  # EDIT, here and in the command")
    if hydra:
        draft.words += ["seed={seed}", "hydra.run.dir={folder:json}"]
    elif not options:
        draft.words.append("--seed {seed}")
    command = " ".join([shlex.join(program).replace("{", "{{").replace("}", "}}"), *draft.words])
    return [
        "# {name} stands for a setting, and {seed} for the run's seed. {name?--flag} passes --flag where name is true.",
        f"command: {command if re.fullmatch(_PLAIN_COMMAND, command) else _yaml(command)}",
        *(["# files: [conf]  # EDIT: the folder of the configuration, so that other nodes get it"] if hydra else []),
        *_metrics(labels),
        _FACTORS,
        *draft.factors,
        *draft.tuning,
        *(["fixed:  # the script requires these", *draft.fixed] if draft.fixed else []),
        _SEEDS,
    ]


_PLAIN_COMMAND = r"[\w.](?:[\w ./={}?-]|:(?=\w))*"


def _metrics(labels: Sequence[str]) -> list[str]:
    patterns = {re.sub(r"\W+", "_", label.lower()).strip("_"): label for label in labels or ["val acc:"]}
    patterns = {"error_rate" if name in FIXED_COLUMNS else name: label for name, label in patterns.items()}
    ranked = sorted(patterns, key=lambda name: (not name.startswith(("val", "dev", "eval")), _is_loss(name)))
    select = next((name for name in ranked if not name.startswith("test")), ranked[0])
    tests = (name for name in patterns if name.startswith("test") and _is_loss(name) == _is_loss(select))
    report, mode = next(tests, select), "min" if _is_loss(select) else "max"
    guess = "" if labels else "  # EDIT"
    return [
        "metrics:  # patterns over the output; every match is a point of the curve, and the last is the result",
        *(rf"  {name}: '{patterns[name]}\s*([-+.\w]+)'{guess}" for name in dict.fromkeys([select, report])),
        f"metric: {{select: {select}, report: {report}, mode: {mode}}}  # select tunes; report is published",
    ]


def _is_loss(name: str) -> bool:
    return re.search("loss|error|mse|mae|ppl|perplexity", name) is not None


def _tuning(name: str, usual: float) -> list[str]:
    low, high = (float(f"{value:.3g}") for value in (usual / 10, usual * 10))
    return [
        "tune:  # each cell gets its own best value, so that the comparison is fair",
        "  trials: 10",
        "  startup_trials: 5",
        f"  params: {{{name}: {{low: {low}, high: {high}, log: true}}}}",
    ]


def _yaml(value: Any) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"(?i)(?!(true|false|null)$)[a-z/][\w./-]*", value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)
