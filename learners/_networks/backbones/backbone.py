"""The contract of a backbone."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from fewsweep_io.errors import InputError


class Backbone(nn.Module):
    """`forward` takes normalised images [N, channels, side, side] to square feature maps [N, C, h, h].

    The constructor receives `channels` and `width`, if it has parameters of those names.
    """

    stride: int | None = None
    """Pixels from one position of the map to the next, by which boxes are aligned. None: the map spans the image."""
    flat: bool = False
    """Whether average pooling without a localizer keeps the positions apart."""


class Stem(nn.Module):
    """Pretrained layers before a backbone. `forward` takes pixels in 0..255 [N, channels, side, side] to maps.

    The constructor takes `pretrained`, which is false where stored weights will be loaded.
    """

    channels: int
    """Of its maps."""

    def features(self, pixels: Tensor) -> Tensor:
        """uint8 [N, side, side, channels] to what the model reads, [N, h, h, C]."""
        return self(pixels.permute(0, 3, 1, 2).float()).permute(0, 2, 3, 1)


@torch.no_grad()
def map_shape(backbone: Backbone, channels: int, side: int) -> tuple[int, int]:
    """The channels and the side of its maps."""
    training = backbone.training
    shape = backbone.eval()(torch.zeros(2, channels, side, side)).shape
    backbone.train(training)
    if len(shape) != 4 or shape[0] != 2 or shape[2] != shape[3]:
        raise InputError(f"{type(backbone).__name__} gives {list(shape)} for 2 images, not maps [2, C, h, h].")
    return shape[1], shape[2]
