"""Second-order pooling (Wertheimer and Hariharan, 2019)."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from learners._networks.localizers.localizer import EPSILON
from learners._networks.poolings.pooling import Pooling


class CovariancePooling(Pooling):
    """C = mean_p f fᵀ, and then a signed root.

    With a mask, `regions` puts the foreground's Σ m f fᵀ / (Σ m + ε) beside the background's, which has 1 − m.
    The paper takes Σ m (1 − m) f fᵀ / √((Σ m + ε)(Σ (1 − m) + ε)), which ignores where the mask is sure.

    C is symmetric, so its upper triangle with the off-diagonal entries × √2 has the same inner products.
    """

    triangle: Tensor
    off_diagonal: Tensor

    def __init__(self, width: int, masked_covariance: str | None = "regions") -> None:
        super().__init__()
        self._by_region = masked_covariance == "regions"  # None in a model that is older than the setting
        rows, columns = torch.triu_indices(width, width)
        self.register_buffer("triangle", rows * width + columns, persistent=False)
        self.register_buffer("off_diagonal", rows != columns, persistent=False)

    def forward(self, maps: Tensor, mask: Tensor | None) -> Tensor:
        if mask is None:
            return self._vectors(maps / maps.shape[1], maps)
        areas = [region.sum(1, keepdim=True) + EPSILON for region in (mask, 1 - mask)]
        if not self._by_region:
            return self._vectors(maps * (mask * (1 - mask) * (areas[0] * areas[1]).rsqrt())[..., None], maps)
        halves = [self._vectors(maps * share[..., None], maps) for share in (mask / areas[0], (1 - mask) / areas[1])]
        return torch.cat(halves, 1) / math.sqrt(2)  # so that distances keep their size

    def _vectors(self, weighted: Tensor, maps: Tensor) -> Tensor:
        entries = (weighted.mT @ maps).flatten(1).index_select(1, self.triangle)
        roots = entries * (entries.abs() + 1e-5).rsqrt()  # sign(x) √|x| has no gradient at 0
        return roots * (1 + (math.sqrt(2) - 1) * self.off_diagonal.to(roots.dtype))
