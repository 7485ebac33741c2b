"""How much each tuned parameter mattered, and whether its range was wide enough."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from orchestrator._storage.records import Record
from search_spaces import Param, spelled

_NEAR_BOUND = 0.05  # of the range, in its own scale
_TRIAL_COLUMNS = ["study", "trial", "parameter", "value", "position", "bound", "score", "best"]


def trials(runs: Sequence[Record], params: Mapping[str, Mapping[str, Param]], select: str, sign: int) -> pd.DataFrame:
    """A row per finished trial and parameter. `position` is 0 at `low`, 1 at `high`, and NaN for a choice."""
    finished = [run for run in runs if run.score(select) is not None]
    ranked = sorted(finished, key=lambda run: (sign * (run.score(select) or 0), -(run.trial or 0)))
    best = {run.study: run for run in ranked}
    rows = [
        (
            run.study,
            run.trial,
            name,
            value,
            *_place(param, value),
            run.metrics[select],
            best[run.study] is run,
        )
        for run in finished
        for name, param in params[run.study or ""].items()
        for value in [run.params.get(name)]
        if name in run.params
    ]
    return pd.DataFrame(rows, columns=_TRIAL_COLUMNS, dtype=object).astype(
        {"position": float, "score": float, "best": bool}
    )


def _place(param: Param, value: Any) -> tuple[float, str]:
    if param.choices is not None or param.low == param.high:
        return math.nan, ""
    scale = math.log if param.log else float
    position = (scale(value) - scale(param.low)) / (scale(param.high) - scale(param.low))
    return position, "low" if position <= _NEAR_BOUND else "high" if position >= 1 - _NEAR_BOUND else ""


def sensitivity(table: pd.DataFrame) -> pd.DataFrame:
    """`explained` is the adjusted share of the scores' variance within studies that a parabola in the parameter
    (or a mean per choice) accounts for."""
    rows = []
    for name, group in table.groupby("parameter", sort=False):
        bounds, studies = group.loc[group["best"], "bound"], group["study"].nunique()
        rows.append((name, studies, len(group), _explained(group), (bounds == "low").sum(), (bounds == "high").sum()))
    return pd.DataFrame(rows, columns=["parameter", "studies", "trials", "explained", "best_at_low", "best_at_high"])


def _explained(group: pd.DataFrame) -> float:
    if group["position"].isna().any():
        design = pd.get_dummies(group["value"].map(spelled), drop_first=True, dtype=float)
    else:
        powers = (1, 2)[: group["position"].nunique() - 1]
        design = pd.DataFrame({power: group["position"] ** power for power in powers})
    score = group["score"] - group["score"].groupby(group["study"]).transform("mean")
    freedom = len(group) - group["study"].nunique()
    if design.empty or freedom - design.shape[1] < 2 or np.allclose(score, 0, atol=1e-12):
        return math.nan
    design = (design - design.groupby(group["study"]).transform("mean")).to_numpy()
    coefficients, _, rank, _ = np.linalg.lstsq(design, score.to_numpy())
    unexplained = ((score - design @ coefficients) ** 2).sum() / (freedom - rank)
    return max(0.0, 1 - unexplained / ((score**2).sum() / freedom))
