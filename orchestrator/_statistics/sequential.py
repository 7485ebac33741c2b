"""The price of looking again after each replicate.

A study that stops at its first p < 0.05 is wrong far more often than 5% of the time. So every look asks for a smaller
p: in proportion to the square of the runs so far, which keeps most of the 5% for the late looks that small effects
need. How much smaller is found by simulating studies with no effect.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

_POWER = 2
_STUDIES = 200_000
_LEVELS = np.geomspace(1e-4, 0.5, 12)  # of the last look. Below these, too few simulated studies would count
_FAR_TAIL = 1e-7  # from here down, Bonferroni's bound


@dataclass(frozen=True)
class Look:
    """One of the tests at `first` to `last` replicates. The default is a single look, which costs nothing."""

    first: int = 2
    now: int = 2
    last: int = 2

    @property
    def repeated(self) -> bool:
        return self.last > self.first

    def overall(self, p: np.ndarray) -> np.ndarray:
        """The chance, with no effect, that some look finds evidence as strong as this p-value is now."""
        if not self.repeated:
            return p
        level, overall = _calibration(self.first, self.last)
        return np.exp(np.interp(np.log(np.maximum(p, 1e-300) / _weight(self.now, self.last)), level, overall))

    def single(self, alpha: float, replicates: np.ndarray | int | None = None) -> np.ndarray:
        """The p-value to beat now, or with so many `replicates`, so that all looks err with the chance `alpha`."""
        if not self.repeated:
            return np.array(alpha)
        level, overall = _calibration(self.first, self.last)
        weight = _weight(self.now if replicates is None else replicates, self.last)
        return weight * np.exp(np.interp(np.log(alpha), overall, level))


def _weight(replicates: np.ndarray | int, last: int) -> np.ndarray:
    return np.minimum(1, replicates / last) ** _POWER


@cache
def _calibration(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the last look's level, and of the chance that any look beats its own."""
    # NumPy never changes RandomState's stream, so every machine stops a sweep at the same replicate.
    rng = np.random.RandomState(0)
    total, squares, reached = np.zeros(_STUDIES), np.zeros(_STUDIES), np.zeros(_STUDIES, int)
    for count in range(1, last + 1):
        draw = rng.standard_normal(_STUDIES)
        total, squares = total + draw, squares + draw**2
        if count >= max(2, first):
            t = np.abs(total) * np.sqrt((count - 1) / (count * squares - total**2))
            bounds = -special.stdtrit(count - 1, _LEVELS[::-1] * _weight(count, last) / 2)
            reached = np.maximum(reached, np.searchsorted(bounds, t))
    shares = [(reached >= len(_LEVELS) - index).mean() for index in range(len(_LEVELS))]
    bound = _weight(np.arange(first, last + 1), last).sum()
    return np.log([1e-300, _FAR_TAIL, *_LEVELS, 1]), np.log([1e-300 * bound, _FAR_TAIL * bound, *shares, 1])
