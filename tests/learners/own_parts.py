"""One part of each kind, as a user would write it."""

import torch
from torch import nn

from learners.parts import Backbone, Learner, Localizer, Pooling


class Prototypes(Learner):
    """The built-in pn without its closed form, after a learned weighting of the features."""

    def __init__(self, dimensions, power=1):
        super().__init__()
        self.weights, self.power = nn.Parameter(torch.ones(dimensions)), power

    def fit(self, references):
        means = references.class_sums(references.features) / references.counts()
        return lambda queries: (
            -self.scale * ((queries[:, :, None] - means[:, None]) * self.weights**self.power).square().sum(3)
        )


class SoftMaximum(Pooling):
    def __init__(self, beta: float = 2.0):
        super().__init__()
        self.beta = beta

    def forward(self, maps, mask):
        return (self.beta * (maps if mask is None else maps * mask[..., None])).logsumexp(1) / self.beta


class Foreground(Localizer):
    needs_boxes = True

    def centres(self, maps, box_masks):
        return ((maps * box_masks[..., None]).sum((0, 1)) / (box_masks.sum() + 0.01))[None]

    def forward(self, maps, centres):
        return torch.sigmoid(self.sharpness * (maps * centres[:, None]).sum(2))


class Patches(Backbone):
    stride = 4

    def __init__(self, channels, width, dropout=0.1, ceiling=float("inf")):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, 2 * width, 4, 4), nn.Dropout(dropout), nn.BatchNorm2d(2 * width)
        )
        self.first, self.ceiling = self.layers[0], ceiling  # one layer under two names

    def forward(self, images):
        return self.layers(images).clamp_max(self.ceiling)
