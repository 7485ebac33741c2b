"""Drawing the classes that are set against a target."""

from __future__ import annotations

import torch
from torch import Tensor

_BELOW_ANY_LOG = -200.0  # the logarithm of the smallest float32 is −103


class Distractors:
    """Uniform ones, which are the control. A subclass weights them by what it has `learned`."""

    def __init__(self, classes: int, device: torch.device) -> None:
        self.classes = classes
        self.learned = torch.zeros(0, device=device)

    def weights(self, targets: Tensor) -> Tensor:
        """[T, K], in proportion to the probabilities."""
        return torch.ones(len(targets), self.classes, device=targets.device)

    def draw(self, targets: Tensor, count: int, rng: torch.Generator) -> Tensor:
        """[T, count] without replacement. When a target's positive weights run out, the rest are drawn uniformly."""
        return self._keys(targets, rng).scatter(1, targets[:, None], -torch.inf).topk(count).indices

    def draw_distinct(self, targets: Tensor, count: int, rng: torch.Generator) -> Tensor:
        """The same, among the classes that are no target and that no earlier target has drawn."""
        keys, drawn = self._keys(targets, rng).index_fill(1, targets, -torch.inf), []
        for row in keys:
            drawn.append(row.topk(count).indices)
            keys.index_fill_(1, drawn[-1], -torch.inf)
        return torch.stack(drawn)

    def _keys(self, targets: Tensor, rng: torch.Generator) -> Tensor:
        """Whose largest are a weighted sample without replacement (Gumbel top-k)."""
        weights = self.weights(targets)
        uniform = torch.rand(weights.shape, generator=rng, device=weights.device).clamp_min(1e-20)
        return torch.where(weights > 0, weights.log() - (-uniform.log()).log(), _BELOW_ANY_LOG + uniform)
