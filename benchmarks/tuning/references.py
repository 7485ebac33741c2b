"""Optuna's default search, in each cell by itself."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import optuna

from benchmarks.tuning.tables import Cell
from orchestrator._search.optuna_terms import Terms
from search_spaces import Metric


def optuna_shortfalls(cells: Sequence[Cell], number: int, counts: Sequence[int]) -> np.ndarray:
    """The mean shortfall of the best trial after so many. All trials have one seed, as with `sampler: tpe`."""
    found = []
    for index, cell in enumerate(cells):
        sampler = optuna.samplers.TPESampler(seed=1000 * number + index)
        study, terms = optuna.create_study(direction="maximize", sampler=sampler), Terms(cell.params, Metric())
        for _ in range(max(counts)):
            score = cell.run((trial := study.ask(terms.distributions)).params, number)[-2]
            study.tell(trial, 0 if math.isnan(score) else score)
        best = (max(study.trials[:count], key=lambda trial: trial.value) for count in counts)
        found.append([cell.shortfall(trial.params) for trial in best])
    return np.mean(found, 0)
