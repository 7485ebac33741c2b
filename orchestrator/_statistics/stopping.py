"""When `--seeds auto` has enough runs."""

from __future__ import annotations

import math

from scipy import special

from orchestrator._statistics.effects import Effect, effects
from orchestrator._statistics.means import ALPHA, critical
from orchestrator._statistics.runs import RunTable
from orchestrator._statistics.scales import Scale
from orchestrator._statistics.sequential import Look
from orchestrator._statistics.verdicts import TOO_MANY_FAILURES, UNDECIDED

_LEAST_HOPE = 0.2


def settled(table: RunTable, scale: Scale) -> bool:
    """Whether no main effect is left that the remaining replicates could well decide."""
    open_ = [effect for effect in effects(table, scale).mains if _is_open(effect, table.look)]
    return all(_hope(effect, table.look, scale.margin, ALPHA / len(open_)) < _LEAST_HOPE for effect in open_)


def _is_open(effect: Effect, look: Look) -> bool:
    """More runs cannot help an effect whose cells all fail, or one that is the same in every run."""
    if effect.verdict == TOO_MANY_FAILURES:
        own, other = effect.failures, effect.reference_failures
        return not (own.surely_above(other) or other.surely_above(own))
    return effect.verdict == UNDECIDED and not math.isnan(effect.estimate if effect.n < look.first else effect.p_value)


def _hope(effect: Effect, look: Look, margin: float | None, alpha: float) -> float:
    """The predictive chance of a verdict at the last look: given the runs so far, and no opinion on the true effect."""
    if effect.verdict != UNDECIDED or math.isnan(effect.error):
        return 1
    freedom, size, luck = effect.degrees_of_freedom, abs(effect.estimate), effect.tuning_share
    done = luck + (1 - luck) * look.now / look.last  # the share of the variance that would be left
    last_freedom = freedom * (look.last - 1) / max(1, look.now - 1)
    half = float(critical(last_freedom, look.single(alpha, look.last))) * effect.error * math.sqrt(done)
    drift = effect.error * math.sqrt(max(1e-9, 1 - done))

    def beyond(bound: float) -> float:
        return float(special.stdtr(freedom, (size - bound) / drift) + special.stdtr(freedom, (-size - bound) / drift))

    return beyond(half) + 1 - beyond(max(0, (margin or 0) - half))
