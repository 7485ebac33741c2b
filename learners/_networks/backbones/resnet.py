"""The ResNet-50 network of Wertheimer and Hariharan (2019): two stages from ImageNet, and two new layers."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from fewsweep_io.errors import InputError
from learners._config.registry import BACKBONES
from learners._networks.backbones.backbone import Backbone, Stem
from learners._networks.backbones.head import conv_head

WEIGHTS = "resnet50.a1_in1k"


class ResnetStem(Stem):
    """Pixels in 0..255, grey or RGB, through the second stage and a 2×2 max-pool: 224 px gives 14×14×512."""

    channels = 512
    mean: Tensor
    std: Tensor

    def __init__(self, pretrained: bool = True) -> None:
        import timm

        super().__init__()
        with torch.random.fork_rng(devices=[]):
            try:
                net = timm.create_model(WEIGHTS, pretrained=pretrained)
            except OSError as error:
                raise InputError(
                    f"The weights of {WEIGHTS} are not on this machine, and could not be downloaded. Run `hf download "
                    f"timm/{WEIGHTS}` on a machine with a network, and copy its ~/.cache/huggingface here."
                ) from error
        stages = (net.get_submodule(name) for name in ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2"))
        self.layers = nn.Sequential(*stages, nn.MaxPool2d(2)).to(memory_format=torch.channels_last)
        config = timm.data.resolve_model_data_config(net)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(config[name])[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(((pixels - self.mean) / self.std).contiguous(memory_format=torch.channels_last))


class ResnetTop(nn.Sequential, Backbone):
    """What is trained on the stem's features."""

    stride = BACKBONES["resnet50"].stride

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(*conv_head(channels, width))
