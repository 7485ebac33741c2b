"""A batch of tasks, and the drawing of images from classes."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Episode:
    """T tasks of N slots each. The first `n_queries` slots are the queries.

    The references are the other slots or, when `folded`, all of them. A slot that a small class
    cannot fill repeats one of its images and is not `present`: neither a query nor a reference.
    """

    images: Tensor  # [T, N] image ids
    present: Tensor  # [T, N]
    labels: Tensor  # [N] in 0..way-1, the same in every task
    classes: Tensor  # [T, way] the training class behind each label
    n_queries: int
    folded: bool
    n_set_aside: int = 0  # the last so many slots are neither: they show the localizer their boxes

    @property
    def way(self) -> int:
        return self.classes.shape[1]

    @property
    def queries(self) -> slice:
        return slice(0, self.n_queries)

    @property
    def references(self) -> slice:
        return slice(0 if self.folded else self.n_queries, len(self.labels) - self.n_set_aside)


class ClassPool:
    """K classes, each a run of consecutive image ids."""

    def __init__(self, starts: Tensor, sizes: Tensor) -> None:
        self.starts, self.sizes = starts, sizes
        self.device = sizes.device
        self._largest = int(sizes.max())

    def __len__(self) -> int:
        return len(self.sizes)

    def draw_classes(self, count: int, rng: torch.Generator) -> Tensor:
        return torch.rand(len(self), generator=rng, device=self.device).topk(count).indices

    def draw_images(self, classes: Tensor, count: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """Ids and presence [..., count], without replacement. Absent slots come last."""
        sizes = self.sizes[classes][..., None]
        positions = torch.arange(max(self._largest, count), device=self.device)
        keys = torch.rand((*classes.shape, len(positions)), generator=rng, device=self.device)
        chosen = keys.masked_fill(positions >= sizes, -1).topk(count).indices
        return self.starts[classes][..., None] + chosen % sizes, chosen < sizes
