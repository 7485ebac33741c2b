"""A stored table as an objective: a run is one of the real trainings at the nearest point of the table."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tuning.problems import PROBLEMS, product
from search_spaces import Param

_LOGARITHMIC = ("lr", "weight_decay", "n_distractors", "n_tasks")


@dataclass(frozen=True)
class Cell:
    levels: dict[str, Any]
    params: dict[str, Param]
    runs: np.ndarray
    """[the values of each parameter …, seeds, the validation curve and then the test score]. NaN where it diverged."""

    def run(self, values: Mapping[str, Any], seed: int) -> np.ndarray:
        return self.runs[self._index(values)][seed % self.runs.shape[-2]]

    def _index(self, values: Mapping[str, Any]) -> tuple[int, ...]:
        def nearest(param: Param, value: Any, count: int) -> int:
            if param.choices:
                return param.choices.index(value)
            scale = math.log if param.log else float
            return round((count - 1) * (scale(value) - scale(param.low)) / (scale(param.high) - scale(param.low)))

        return tuple(
            nearest(p, values[n], size) for (n, p), size in zip(self.params.items(), self.runs.shape, strict=False)
        )

    @cached_property
    def means(self) -> np.ndarray:
        """Of the last validation score. A run that diverges is as good as a guess."""
        return np.nan_to_num(self.runs[..., -2], nan=10).mean(-1)

    def shortfall(self, values: Mapping[str, Any] | None) -> float:
        return float(self.means.max() - (self.means.min() if values is None else self.means[self._index(values)]))

    def window(self, start: int, count: int) -> Cell:
        """So many of the learning rates, under the names of the lowest ones. That only moves the optimum."""
        lr = self.params["lr"]
        high = lr.low * (lr.high / lr.low) ** ((count - 1) / (len(self.runs) - 1))
        params = self.params | {"lr": lr.model_copy(update={"high": high})}
        return replace(self, params=params, runs=self.runs[start : start + count])

    def scrambled(self, rng: np.random.Generator) -> Cell:
        """With its optimum at a random place. Each axis is shifted, mirrored at its ends, and perhaps reversed."""
        runs = self.runs
        for axis, count in enumerate(runs.shape[:-2]):
            mirrored = np.concatenate([np.arange(count), np.arange(count - 2, 0, -1)])
            best = np.unravel_index(self.means.argmax(), self.means.shape)[axis]
            start = best - rng.integers(count)
            runs = runs.take(mirrored.take(np.arange(start, start + count), mode="wrap")[:: rng.choice([-1, 1])], axis)
        return replace(self, runs=runs)


def _param(name: str, values: Sequence[Any]) -> Param:
    if isinstance(values[0], str):
        return Param(choices=list(values))
    return Param(low=values[0], high=values[-1], log=name in _LOGARITHMIC)


@cache
def cells(name: str) -> list[Cell]:
    problem, found = PROBLEMS[name], []
    table = pd.read_parquet(problem.path)
    scores = [*(column for column in table if column.startswith("val_")), "test"]
    groups = table.groupby(list(problem.factors))
    for levels in problem.cells():
        axes = problem.axes_of(levels)
        order = [tuple(point.values()) for point in product({**axes, "seed": list(range(problem.seeds))})]
        runs = groups.get_group(tuple(levels.values())).set_index([*axes, "seed"]).loc[order, scores].to_numpy()
        shape = (*map(len, axes.values()), problem.seeds, len(scores))
        found.append(Cell(levels, {key: _param(key, values) for key, values in axes.items()}, runs.reshape(shape)))
    return found
