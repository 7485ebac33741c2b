"""Images [N, channels, side, side] to feature maps [N, width, h, w]."""

from learners._backbones.conv4 import Conv4, Conv4Flat
from learners._backbones.resnet import ResnetTop

BACKBONES: dict[str, type[Conv4 | ResnetTop]] = {"conv4": Conv4, "conv4_flat": Conv4Flat, "resnet50": ResnetTop}
