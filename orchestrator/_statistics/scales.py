"""What a metric's numbers mean: which way is better, their range, and what difference is too small to matter."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from orchestrator._storage.manifest import Meanings
from search_spaces import Space

_SIGNS = {"max": 1, "min": -1, None: None}
_ACCURACY = r"top_?\d+|acc|accuracy"
_SHARE = rf"{_ACCURACY}|f1|auc|auroc|iou|miou|dice|precision|recall"
_COST = r"loss|errors?|err|mse|mae|rmse|perplexity|ppl|wer|cer|seconds|latency"


@dataclass(frozen=True)
class Scale:
    metric: str
    sign: int = 1
    """1 where higher is better, and -1 where lower is."""
    low: float = -math.inf
    high: float = math.inf
    margin: float | None = None
    sign_assumed: bool = False
    """Whether `sign` is only borrowed from the metric that selects."""


def _words(metric: str) -> str:
    """`val/Top-1` and `valAcc` as `val_top_1` and `val_acc`."""
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", metric)).lower()


def _names(pattern: str, metric: str) -> bool:
    return bool(re.search(rf"(^|_)({pattern})(_|$)", _words(metric)))


def is_accuracy(metric: str) -> bool:
    return _names(_ACCURACY, metric)


def _quantity(metric: str) -> str:
    return re.sub(r"(^|_)(train|val|valid|validation|dev|eval|test)(?=_|$)", "", _words(metric)).strip("_")


def mode_by_name(metric: str) -> str | None:
    """`min` for a loss and `max` for an accuracy. None if the name does not tell."""
    if _names("neg|negative|minus", metric):
        return None
    if _names(_COST, metric):
        return "min"
    return "max" if _names(_SHARE, metric) else None


def known_sign(space: Space, metric: str) -> int | None:
    """Which way is better, by the space or by the metric's name. None if neither tells."""
    declared = space.metric
    if metric == declared.report and declared.report_mode:
        return _SIGNS[declared.report_mode]
    return _SIGNS[declared.mode if _quantity(metric) == _quantity(declared.select) else mode_by_name(metric)]


def _range_by_name(metric: str, values: list[float]) -> tuple[float, float]:
    if values and min(values) >= 0:
        if _names(_COST, metric):
            return 0, math.inf
        if _names(_SHARE, metric) and max(values) <= 100:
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

    sign = _SIGNS[mode] or known_sign(space, metric)
    borrowed = 1 if space.metric.mode == "max" else -1
    return Scale(metric, sign or borrowed, low, high, margin, sign_assumed=sign is None)
