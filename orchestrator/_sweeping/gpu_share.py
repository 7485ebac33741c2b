"""How much of a GPU a run asks for, where there is one."""

from __future__ import annotations

from fewsweep_io.errors import InputError
from orchestrator._planning.importing import checked_call
from orchestrator._planning.plan import Plan


def wanted_gpus(plan: Plan, given: float | None) -> float:
    """A whole one by default. Several runs of an unknown program can exhaust it, or disturb each other's timings."""
    if given is not None:
        return given
    if (hook := plan.objective.hooks.gpu_share) is None:
        return 1
    shares = [checked_call(hook, dict(settings)) for data in plan.datasets for settings in plan.resolved_on(data)]
    for share in shares:
        if not isinstance(share, int | float) or not (0.01 <= share <= 1 or (share >= 0 and share % 1 == 0)):
            raise InputError(
                f"The objective's gpu_share returned {share!r}, but must return 0, a fraction from 0.01 to 1, or a "
                "whole number."
            )
    return max(shares, default=1)
