"""The contract of a learner. Shapes: T tasks, R references, Q queries, D features."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Classifier = Callable[[Tensor], Tensor]
"""Queries [T, Q, D] to logits [T, Q, way]."""


@dataclass(frozen=True)
class References:
    features: Tensor  # [T, R, D]
    labels: Tensor  # [R]
    present: Tensor  # [T, R]; an absent reference must have no effect
    way: int

    def class_sums(self, values: Tensor) -> Tensor:
        """`values` [T, R, D] summed over each class's present references: [T, way, D]."""
        sums = values.new_zeros(len(values), self.way, values.shape[2])
        return sums.index_add(1, self.labels, values * self.present[..., None])

    def counts(self) -> Tensor:
        """[T, way, 1]"""
        return self.class_sums(torch.ones_like(self.features[..., :1]))

    def own_class(self, count: int) -> Tensor:
        """[count, way], true at the class of each of the first `count` references."""
        return self.labels[:count, None] == torch.arange(self.way, device=self.labels.device)


class Learner(nn.Module, ABC):
    """Logits are multiplied by a learned positive scalar, which starts at `initial_scale`."""

    initial_scale = 1.0

    def __init__(self) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.tensor(math.log(self.initial_scale)))

    @property
    def scale(self) -> Tensor:
        return self.log_scale.exp()

    @abstractmethod
    def fit(self, references: References) -> Classifier: ...

    @abstractmethod
    def fold(self, references: References, count: int) -> Tensor:
        """Logits [T, count, way] of the first `count` references, each against all the others."""
