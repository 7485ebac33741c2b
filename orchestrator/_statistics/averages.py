"""The mean over several cells with its spread, and which of several such means is best."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator._statistics.best import ties
from orchestrator._statistics.contrasts import Code, Weights
from orchestrator._statistics.estimates import estimate
from orchestrator._statistics.failures import Failures
from orchestrator._statistics.means import Mean, critical, mean_of
from orchestrator._statistics.runs import RunTable
from orchestrator._statistics.scales import Scale
from orchestrator._statistics.verdicts import replicates


@dataclass(frozen=True)
class Average(Mean):
    """`n` is the fewest runs that one of its cells has."""

    sd: float  # of the mean of one run from each cell


def _equally(codes: Sequence[Code]) -> Weights:
    return dict.fromkeys(codes, 1 / len(codes))


def averages(table: RunTable, scale: Scale, groups: Sequence[Sequence[Code]]) -> list[Average]:
    """Each cell of a group counts equally."""

    def of_cell(code: Code) -> Average:
        values = [run.metrics[scale.metric] or 0 for run in table.by_cell[code]]
        mean = mean_of(values, scale)
        return Average(**vars(mean), sd=np.nan if np.isnan(mean.ci_low) else float(np.std(values, ddof=1)))

    of_several = iter(_of_several(table, scale, [codes for codes in groups if len(codes) > 1]))
    return [next(of_several) if len(codes) > 1 else of_cell(codes[0]) for codes in groups]


def _of_several(table: RunTable, scale: Scale, groups: Sequence[Sequence[Code]]) -> list[Average]:
    if not groups:
        return []
    found = estimate(table.pairing, table.values(scale.metric), list(map(_equally, groups)))
    counts = np.array([min(len(table.by_cell[code]) for code in codes) for codes in groups])
    error = np.where(counts > 1, found.error, np.nan)
    half, sd = critical(found.freedom) * error, error * np.sqrt(replicates(table, found))
    low, high = np.clip([found.value - half, found.value + half], scale.low, scale.high)
    return list(map(Average, counts.tolist(), found.value.tolist(), low.tolist(), high.tolist(), sd.tolist()))


def leaders(table: RunTable, scale: Scale, groups: Sequence[Sequence[Code]], means: Sequence[float]) -> list[bool]:
    """For each group, whether it has the best of `means`, or cannot be told from that one.

    A group that fails far more often than another is neither, since its finished runs may be the lucky ones.
    """
    failures = [Failures.of(table, codes) for codes in groups]
    least = min(failures, key=lambda own: own.share)
    rivals = [index for index, own in enumerate(failures) if not own.far_above(least)]
    best = max(rivals, key=lambda index: scale.sign * means[index])
    others = [index for index in rivals if means[index] != means[best]]
    leads = [{**_equally(groups[best]), **{code: -w for code, w in _equally(groups[i]).items()}} for i in others]
    tied = dict.fromkeys(rivals, True) | dict(zip(others, map(bool, ties(table, scale, leads)), strict=True))
    return [tied.get(index, False) for index in range(len(groups))]
