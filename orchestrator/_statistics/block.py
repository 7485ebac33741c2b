"""The complete cells × seeds table that comparisons are made in, and contrasts within it."""

from __future__ import annotations

import itertools
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import multipletests

Code = tuple[int, ...]
"""A cell as the index of each factor's level; 0 is the reference."""
Weights = Mapping[Code, float]

CONFIDENCE = 0.95
ALPHA = 0.05
PAIRED_FROM = 5
_MAX_DESIGN_ENTRIES = 30_000_000


@dataclass(frozen=True)
class Observation:
    code: Code
    seed: int
    run_id: str
    metrics: Mapping[str, float]
    wanted: bool = True  # not left out by --only


@dataclass(frozen=True)
class Block:
    codes: list[Code]
    seeds: list[int]
    observations: list[list[Observation]]  # by cell and seed
    metric: str

    @classmethod
    def largest(cls, observations: Sequence[Observation], metric: str) -> Block:
        """Drop the rarest seeds or the cells that lack them, whichever keeps more comparisons of wanted cells."""
        by_cell: dict[Code, dict[int, Observation]] = {}
        for observation in sorted(observations, key=lambda observation: observation.code):
            by_cell.setdefault(observation.code, {})[observation.seed] = observation
        frequency = Counter(observation.seed for observation in observations)
        order = sorted(frequency, key=lambda seed: (-frequency[seed], seed))
        codes, best = list(by_cell), (0, 0, 0, list(by_cell))
        for count, seed in enumerate(order, 1):
            if codes := [code for code in codes if seed in by_cell[code]]:
                wanted = sum(by_cell[code][seed].wanted for code in codes)
                best = max(best, (max(0, wanted - 1) * count, (len(codes) - 1) * count, count, codes))
        seeds, codes = sorted(order[: best[2]]), best[3]
        return cls(codes, seeds, [[by_cell[code][seed] for seed in seeds] for code in codes], metric)

    def of(self, metric: str) -> Block:
        return replace(self, metric=metric)

    @cached_property
    def values(self) -> np.ndarray:
        table = [[observation.metrics[self.metric] for observation in row] for row in self.observations]
        return np.array(table, float).reshape(len(self.codes), len(self.seeds))

    @cached_property
    def means(self) -> dict[Code, float]:
        return {code: float(row.mean()) for code, row in zip(self.codes, self.values, strict=True)}

    @cached_property
    def rows(self) -> dict[Code, int]:
        """Each cell's row. Cells that share their runs get the same one: they are one observation, not several."""
        first: dict[str, int] = {}
        return {code: first.setdefault(self.observations[row][0].run_id, row) for row, code in enumerate(self.codes)}

    @property
    def method(self) -> str:
        return "paired t" if len(self.seeds) >= PAIRED_FROM else "blocked" if len(self.seeds) > 1 else "screening"

    def estimates(self, weights: Sequence[Weights], paired: bool = False) -> tuple[np.ndarray, np.ndarray, float]:
        """Each weighted sum of cells, its standard error, and the degrees of freedom. Empty weights give NaN.

        `paired` takes the paired test even where there are few seeds, but at least two.
        """
        matrix = sparse.dok_array((len(weights), len(self.codes)))
        for index, of_cell in enumerate(weights):
            for code, weight in of_cell.items():
                matrix[index, self.rows[code]] += weight
        matrix = matrix.tocsr()
        by_seed = matrix @ self.values
        estimate = np.where([bool(of_cell) for of_cell in weights], by_seed.sum(1) / max(1, len(self.seeds)), np.nan)
        freedom: float
        if paired or self.method == "paired t":
            error, freedom = np.sqrt(by_seed.var(1, ddof=1) / len(self.seeds)), len(self.seeds) - 1
        else:
            variance, freedom = self._residual
            error = np.sqrt(variance * matrix.power(2).sum(1) / max(1, len(self.seeds)))
        # Without variation, rounding error would be tested against rounding error.
        return estimate, np.where(error > 1e-12 * np.abs(self.values).max(initial=0), error, np.nan), freedom

    def contrasts(self, weights: Sequence[Weights], paired: bool = False) -> pd.DataFrame:
        estimate, error, freedom = self.estimates(weights, paired)
        half = stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * error
        p_value = 2 * stats.t.sf(np.abs(estimate) / error, freedom)
        return pd.DataFrame(
            {
                "estimate": estimate,
                "ci_low": estimate - half,
                "ci_high": estimate + half,
                "p_value": np.nan if self.method == "screening" else p_value,
            },
            dtype=float,
        )

    @cached_property
    def _residual(self) -> tuple[float, float]:
        """The variance of one run, and its degrees of freedom."""
        rows = sorted(set(self.rows.values()))
        values, seeds = self.values[rows], len(self.seeds)
        if len(rows) < 2:
            return np.nan, np.nan
        if self.method == "blocked":
            # Centring absorbs the cells' own terms, which would make the design matrix square in the cells.
            fit = least_squares(
                (values - values.mean(1, keepdims=True)).ravel(), np.tile(np.eye(seeds), (len(rows), 1))
            )
            freedom = (len(rows) - 1) * (seeds - 1)
            return fit.ssr / freedom, freedom
        codes = np.array([self.codes[row] for row in rows])
        levels = [np.unique(column)[1:] for column in codes.T]
        sizes = [len(found) for found in levels if len(found)]
        width = 1 + sum(sizes) + sum(a * b for a, b in itertools.combinations(sizes, 2))
        if len(sizes) < 3 or width * len(rows) > _MAX_DESIGN_ENTRIES:
            return np.nan, np.nan
        mains = [column[:, None] == found for column, found in zip(codes.T, levels, strict=True)]
        pairs = [(a[:, :, None] & b[:, None]).reshape(len(rows), -1) for a, b in itertools.combinations(mains, 2)]
        design = np.hstack([np.ones((len(rows), 1)), *mains, *pairs])
        if (freedom := len(rows) - np.linalg.matrix_rank(design)) < 1:
            return np.nan, np.nan
        return least_squares(values[:, 0], design).ssr / freedom, freedom


def least_squares(values: Any, design: Any) -> Any:
    """Only the residual is used, and that is well defined even where missing cells make the design singular."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
        return OLS(values, design).fit()


def margin(deviation: Any, count: Any) -> Any:
    """Half the width of the t interval of a mean of `count` seeds."""
    return stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * deviation / np.sqrt(count)


def holm(p_values: pd.Series) -> pd.Series:
    tested = p_values.dropna()
    adjusted = multipletests(tested, method="holm")[1] if len(tested) else []
    return pd.Series(adjusted, tested.index, float).reindex(p_values.index)


def difference(code: Code, baseline: Code) -> Weights:
    return {code: 1, baseline: -1} if code != baseline else {code: 0}
