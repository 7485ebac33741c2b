"""The tables of real trainings: which cells, parameter values and seeds each one holds."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

EVIDENCE = Path(__file__).parents[2] / "docs" / "evidence"
REPORTS = 8  # points of each validation curve
SWITCH = [False, True]


@dataclass(frozen=True)
class Problem:
    name: str
    factors: dict[str, list[Any]]
    axes: dict[str, list[Any]]
    """The values of each parameter at which there are trainings."""
    seeds: int
    fixed: dict[str, Any] = field(default_factory=dict)
    needs: dict[str, str] = field(default_factory=dict)
    """Parameters that exist only where a switch is on."""

    @property
    def path(self) -> Path:
        return EVIDENCE / f"tuning-{self.name}.parquet"

    def cells(self) -> list[dict[str, Any]]:
        return product(self.factors)

    def axes_of(self, levels: dict[str, Any]) -> dict[str, list[Any]]:
        return {name: axis for name, axis in self.axes.items() if name not in self.needs or levels[self.needs[name]]}


def product(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _geometric(low: float, ratio: float, count: int) -> list[float]:
    return [low * ratio**index for index in range(count)]


PROBLEMS = {
    problem.name: problem
    for problem in (
        Problem(
            "many-cells",
            {
                "optimiser": ["sgd", "momentum", "adam"],
                "activation": ["relu", "tanh"],
                "normalise": SWITCH,
                "dropout": [0.0, 0.3],
                "smoothing": [0.0, 0.2],
                "cosine": SWITCH,
            },
            {"lr": _geometric(2e-4, 2, 17)},
            seeds=6,
        ),
        Problem(
            "three-parameters",
            {"optimiser": ["momentum", "adam"], "activation": ["relu", "tanh"], "normalise": SWITCH, "cosine": SWITCH},
            {"lr": _geometric(5e-4, 2, 13), "weight_decay": _geometric(1e-4, 5, 5), "dropout": [0.0, 0.2, 0.4, 0.6]},
            seeds=5,
        ),
        Problem(
            "five-parameters",
            {"normalise": SWITCH, "cosine": SWITCH},
            {
                "lr": _geometric(4e-3, 2, 10),
                "weight_decay": _geometric(3e-4, 6, 4),
                "dropout": [0.0, 0.3, 0.6],
                "momentum": [0.35, 0.65, 0.95],
                "activation": ["relu", "tanh", "sigmoid"],
            },
            seeds=5,
            fixed={"optimiser": "momentum"},
        ),
        Problem(
            "few-shot",
            {"batch_folding": SWITCH, "confusable": SWITCH, "learner": ["pn", "pmn"]},
            {
                "lr": _geometric(1e-3, 4, 5),
                "n_distractors": [1, 3, 9],
                "n_tasks": [1, 3, 9],
                "rho": [0.3, 0.9],
                "m_steps": [1, 2],
            },
            seeds=3,
            fixed={
                "backbone": "conv4_flat",
                "width": 16,
                "image_size": 16,
                "max_train_classes": 64,
                "shots": 2,
                "queries": 2,
                "way": 10,
                "n_estimate": 10,
                "steps": 36,
                "lr_schedule": "cosine",
                "val_fraction": 0.02,
                "score_shots": 2,
                "score_queries": 6,
                "score_draws": 1,
                "reports": 4,
            },
            needs=dict.fromkeys(("n_distractors", "n_tasks", "rho", "m_steps"), "confusable"),
        ),
    )
}
