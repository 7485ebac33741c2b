"""What every localizer shares. Maps are [N, P, C]: images, positions, channels."""

from __future__ import annotations

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

EPSILON = 0.01


def region_means(maps: Tensor, mask: Tensor) -> Tensor:
    """Σ m f / (Σ m + ε) for the foreground `mask` [N, P], and the same with 1 − m: [N, 2, C]."""
    weights = torch.stack([mask, 1 - mask], 1)
    return weights @ maps / (weights.sum(2, keepdim=True) + EPSILON)


class Localizer(nn.Module, ABC):
    needs_boxes = False

    def __init__(self, width: int, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness

    @abstractmethod
    def centres(self, maps: Tensor, box_masks: Tensor) -> Tensor:
        """One pair μ_fg, μ_bg [1, 2, C] for all images, given boxed references and their masks [N, P]."""

    def folded_centres(self, maps: Tensor, box_masks: Tensor, readable: Tensor, copies: Tensor) -> Tensor:
        """A pair for each image [N or 1, 2, C] that does not depend on that image's box.

        Only boxes that are `readable` [N] may be used. `copies` [N] has one value in 0..N-1 per distinct image.
        """
        return self.centres(maps, box_masks)

    def forward(self, maps: Tensor, centres: Tensor) -> Tensor:
        """m_p = softmax over {fg, bg} of −s ‖f_p − μ‖², as [N, P]. The ‖f_p‖² of the two terms cancel."""
        foreground, background = centres[:, :1], centres[:, 1:]
        offset = (background.square() - foreground.square()).sum(2)
        return torch.sigmoid(self.sharpness * (2 * (maps * (foreground - background)).sum(2) + offset))
