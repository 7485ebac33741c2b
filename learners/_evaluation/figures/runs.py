"""Choose the runs that a figure shows."""

from __future__ import annotations

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

Drawn = tuple[str, Figure] | None
"""A caption and its figure, or None where there is nothing to show."""

WIDTH = 6.75  # inches: a two-column page


def leading_run(analysis: Any, among: pd.Series) -> pd.Series | None:
    """The first run of the cell that is best on validation classes, among some of the final runs."""
    runs = analysis.finals[among]
    if runs.empty:
        return None
    cell = runs.groupby("cell", sort=False)["val_top1"].mean().idxmax()
    return runs[runs["cell"] == cell].sort_values("replicate").iloc[0]


def described(run: pd.Series) -> str:
    return f"{run['cell'].replace(',', ', ')}, replicate {run['replicate']}"
