"""The seed that each run is given. Run ids hold it, so these definitions never change."""

from __future__ import annotations

from typing import Any

from orchestrator._storage.ids import digest
from search_spaces import Tune

_TUNING_SEED, _TUNING_SEEDS = 1_000_000, 4
_PRIME = 2**31 - 1  # every seed lies below it, so it fits a signed 32-bit integer
_STRIDE = 1_327_217_885  # large, since programs often use seed + 1, seed + 2 … for their workers


def own_seed(computation: Any, replicate: int) -> int:
    """From what a final run computes, and from nothing else in the space. No two replicates get the same."""
    return (int(digest(computation), 16) + _STRIDE * replicate) % _PRIME


def trial_seed(tune: Tune, number: int) -> int:
    """The model's trials take a few seeds in turn. It can then tell a seed's luck from what the parameters do."""
    return _TUNING_SEED * (1 + (number % _TUNING_SEEDS if tune.sampler == "gp" else 0)) + tune.seed
