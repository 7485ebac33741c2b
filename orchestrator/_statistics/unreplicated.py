"""The noise of a contrast whose cells have one run each.

A model of the main effects and two-way interactions is fitted to the contrast's own cells. What it leaves is noise,
plus the interactions of three or more factors. Real ones make the error too large, and so the test cautious.
"""

from __future__ import annotations

import itertools

import numpy as np

from orchestrator._statistics.pairing import Pairing

_ENOUGH_FREEDOM, _LEAST_FREEDOM = 5, 3  # with less than enough, two-way interactions count as noise too
_MOST_ENTRIES = 30_000_000  # of a model's matrix

_Fit = tuple[np.ndarray, int]  # residuals, scaled to the size of the noise, and their degrees of freedom


class Unreplicated:
    def __init__(self, pairing: Pairing, means: np.ndarray) -> None:
        self._pairing, self._means = pairing, means
        self._fits: dict[tuple[bytes, int], _Fit | None] = {}

    def error(self, rows: np.ndarray, weights: np.ndarray, as_independent: bool = False) -> tuple[float, int] | None:
        """The variance and its degrees of freedom, or None if the cells are too few.

        Cells that share a seed share its luck, which no model of them can see. So each model gets cells with different
        seeds only, and the residuals of one seed are added up before they are squared.
        """
        codes = self._pairing.codes[rows]
        blocks = np.arange(len(rows)) if as_independent else self._pairing.first_block[rows]
        _, first, block = np.unique(blocks, return_index=True, return_inverse=True)
        within_block = (codes != codes[first[block]]).any(0)
        model = np.unique(codes[:, within_block], axis=0, return_inverse=True)[1].ravel()
        members = [model == index for index in range(model.max() + 1)] if len(first) > 1 else []
        is_main_effect = any(not set(column[weights > 0]) & set(column[weights < 0]) for column in codes.T)
        for order, least in ((2, _ENOUGH_FREEDOM), (1, _LEAST_FREEDOM)) if is_main_effect else ((2, 1),):
            fits = [fit for member in members if (fit := self._fit(rows[member], order)) and fit[1] >= least]
            if fits and len(fits) == len(members):
                residuals = np.empty(len(rows))
                for member, (of_model, _) in zip(members, fits, strict=True):
                    residuals[member] = of_model
                return float((np.bincount(block, weights * residuals) ** 2).sum()), min(left for _, left in fits)
        return None

    def _fit(self, rows: np.ndarray, order: int) -> _Fit | None:
        if (key := (rows.tobytes(), order)) not in self._fits:
            self._fits[key] = _residuals(self._pairing.codes[rows], self._means[rows], order)
        return self._fits[key]


def _residuals(codes: np.ndarray, values: np.ndarray, order: int) -> _Fit | None:
    mains = [column[:, None] == np.unique(column)[1:] for column in codes.T]
    pairs = list(itertools.combinations(mains, 2)) if order == 2 else []
    width = 1 + sum(main.shape[1] for main in mains) + sum(a.shape[1] * b.shape[1] for a, b in pairs)
    if width * len(values) > _MOST_ENTRIES or not np.isfinite(values).all():
        return None
    products = [(a[:, :, None] & b[:, None]).reshape(len(values), -1) for a, b in pairs]
    design = np.hstack([np.ones((len(values), 1)), *mains, *products])
    coefficients, _, rank, _ = np.linalg.lstsq(design, values)
    freedom = len(values) - int(rank)
    return ((values - design @ coefficients) * np.sqrt(len(values) / freedom), freedom) if freedom else None
