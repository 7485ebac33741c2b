"""The seed that each run is given. Run ids hold it, so these definitions never change."""

from __future__ import annotations

from typing import Any

from orchestrator._storage.ids import digest

TUNING_SEED = 1_000_000  # a trial's seed is this plus its study's
_PRIME = 2**31 - 1  # every seed lies below it, so it fits a signed 32-bit integer
_STRIDE = 1_327_217_885  # large, since programs often use seed + 1, seed + 2 … for their workers


def own_seed(computation: Any, replicate: int) -> int:
    """From what a final run computes, and from nothing else in the space. No two replicates get the same."""
    return (int(digest(computation), 16) + _STRIDE * replicate) % _PRIME
