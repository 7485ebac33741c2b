"""Distractors from each class's latest prototype, in memory that is linear in the classes."""

from __future__ import annotations

import torch
from torch import Tensor

from learners._episodes.distractors import Distractors
from learners._episodes.episode import Episode


class Prototypes(Distractors):
    """`learned` [K, D] holds the mean vector of each class's images, from the last time that it was seen.

    Class j is drawn against i by a softmax of −‖p_i − p_j‖² / (temperature · σ_i), where σ_i is the standard
    deviation of those distances over j. One temperature then suits every learner and pooling.
    """

    def __init__(self, classes: int, dimensions: int, temperature: float, device: torch.device) -> None:
        super().__init__(classes, device)
        self.learned, self.temperature = torch.zeros(classes, dimensions, device=device), temperature

    @torch.no_grad()
    def observe(self, episode: Episode, vectors: Tensor) -> None:
        """`vectors` [T, N, D] are those of the episode's slots."""
        classes, present = episode.classes[:, episode.labels].flatten(), episode.present.flatten().to(vectors.dtype)
        shares = present / present.new_zeros(self.classes).index_add(0, classes, present)[classes]
        self.learned.index_fill_(0, episode.classes.flatten(), 0)
        self.learned.index_add_(0, classes, vectors.flatten(0, 1) * shares[:, None])

    def weights(self, targets: Tensor) -> Tensor:
        # Without the target's own length, which is the same along a row.
        closeness = 2 * self.learned[targets] @ self.learned.T - torch.linalg.vector_norm(self.learned, dim=1).square()
        logits = closeness / (self.temperature * closeness.std(1, keepdim=True)).clamp_min(1e-20)
        return logits.scatter(1, targets[:, None], -torch.inf).softmax(1)
