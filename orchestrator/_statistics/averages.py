"""The mean over several cells, with its interval."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from orchestrator._statistics.contrasts import Code
from orchestrator._statistics.estimates import estimate
from orchestrator._statistics.means import Mean, critical, mean_of
from orchestrator._statistics.runs import RunTable
from orchestrator._statistics.scales import Scale


def averages(table: RunTable, scale: Scale, groups: Sequence[Sequence[Code]]) -> list[Mean]:
    """Each cell of a group counts equally. `n` is the fewest runs that one of them has."""
    if all(len(codes) == 1 for codes in groups):
        return [mean_of([run.metrics[scale.metric] or 0 for run in table.by_cell[code]], scale) for (code,) in groups]
    found = estimate(table.pairing, table.values(scale.metric), [dict.fromkeys(c, 1 / len(c)) for c in groups])
    counts = np.array([min(len(table.by_cell[code]) for code in codes) for codes in groups])
    half = np.where(counts > 1, critical(found.freedom) * found.error, np.nan)
    low, high = np.clip([found.value - half, found.value + half], scale.low, scale.high)
    return list(map(Mean, counts.tolist(), found.value.tolist(), low.tolist(), high.tolist()))
