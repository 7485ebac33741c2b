"""What a metric's numbers mean: which way is better, their range, and what difference is too small to matter."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from orchestrator._storage.manifest import Meanings
from search_spaces import Space, is_share, mode_by_name

_SIGNS = {"max": 1, "min": -1, None: 0}


@dataclass(frozen=True)
class Scale:
    metric: str
    sign: int = 1
    """1 where higher is better, -1 where lower is, and 0 where that is not known."""
    low: float = -math.inf
    high: float = math.inf
    margin: float | None = None


def _range_by_name(metric: str, values: list[float]) -> tuple[float, float]:
    if values and min(values) >= 0:
        if mode_by_name(metric) == "min":
            return 0, math.inf
        if is_share(metric) and max(values) <= 100:
            return 0, 1 if max(values) <= 1 else 100
    return -math.inf, math.inf


def scale(space: Space, meanings: Meanings, metric: str, seen: np.ndarray, mode: str | None = None) -> Scale:
    """`seen` holds the runs' values. `mode` overrules the direction."""
    values, reported = seen[~np.isnan(seen)].tolist(), metric == space.metric.report
    stated = (reported and space.metric.range) or meanings.ranges.get(metric)
    low, high = stated or (None, None)
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if not stated or not all(low <= value <= high for value in values):
        low, high = _range_by_name(metric, values)

    own = [space.auto_seeds.margin if space.auto_seeds else None, space.margin] if reported else []
    margin = next((size for size in (*own, meanings.margins.get(metric)) if size is not None), None)

    return Scale(metric, _SIGNS[mode or space.metric.mode_of(metric)], low, high, margin)
