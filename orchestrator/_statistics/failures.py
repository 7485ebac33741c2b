"""When failed runs forbid a verdict. The runs that finish are often the lucky ones, so they flatter their level."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from scipy import stats

from orchestrator._statistics.contrasts import Code, Weights
from orchestrator._statistics.means import ALPHA
from orchestrator._statistics.runs import RunTable

_TOO_OFTEN = 0.2  # a share of the runs, beyond the other side's
BAD_RUN = 3  # standard deviations below its cell's mean: what a failed run is taken to have scored, when in doubt


@dataclass(frozen=True)
class Failures:
    failed: int = 0
    runs: int = 0  # that have ended, the failed ones included

    @classmethod
    def of(cls, table: RunTable, codes: Iterable[Code]) -> Failures:
        counts = [(table.failed.get(code, 0), len(table.by_cell.get(code, ()))) for code in codes]
        return cls(sum(failed for failed, _ in counts), sum(map(sum, counts)))

    @property
    def share(self) -> float:
        return self.failed / self.runs if self.runs else 0

    def far_above(self, other: Failures) -> bool:
        return self.share - other.share >= _TOO_OFTEN - 1e-9

    def surely_above(self, other: Failures) -> bool:
        """By Fisher's exact test."""
        if self.share <= other.share:
            return False
        p = stats.hypergeom.sf(self.failed - 1, self.runs + other.runs, self.failed + other.failed, self.runs)
        return bool(p < ALPHA / 2)

    def exceeds(self, other: Failures) -> bool:
        return self.far_above(other) or self.surely_above(other)


def sides(table: RunTable, weights: Weights) -> tuple[Failures, Failures]:
    """Of the cells that a contrast adds, and of those that it subtracts."""
    added = Failures.of(table, (code for code, weight in weights.items() if weight > 0))
    return added, Failures.of(table, (code for code, weight in weights.items() if weight < 0))


def imbalance(table: RunTable, weights: Weights) -> float:
    """By how much a contrast would fall, had every failed run scored 1 less than its cell's mean."""
    return sum(weight * Failures.of(table, [code]).share for code, weight in weights.items() if code in table.failed)
