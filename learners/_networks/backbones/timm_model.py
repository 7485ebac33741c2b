"""Any model of timm, up to its last feature map or its own vector."""

from __future__ import annotations

import math
import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from fewsweep_io.errors import InputError
from learners._config.settings import Settings
from learners._networks.backbones import weights
from learners._networks.backbones.backbone import Backbone, map_shape
from learners._networks.backbones.head import linear_head
from learners._networks.backbones.timm_facts import configuration


def timm_net(s: Settings, channels: int, pretrained: bool) -> Any:
    """The model without its classifier, for images of `s.image_size`."""
    import timm

    name, options = s.timm_name, s.options("backbone")
    assert name is not None
    if configuration(name).fixed_input_size:
        options = {"img_size": s.image_size, **options}

    def created(**source: Any) -> Any:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, in_chans=channels, **options, **source)

    def loaded(path: Path) -> Any:
        return created(pretrained_cfg_overlay={"file": str(path), "custom_load": path.suffix == ".npz"})

    if not pretrained:
        return created()
    if (path := weights.weights_file(s)) is None:
        configuration(name, True)
        try:
            return created()
        except OSError as error:
            raise weights.unavailable(name) from error
    if path != weights.own_file(s):
        return loaded(path) if configuration(name).hf_hub_id else created()  # which unpacks a URL's file its own way
    try:
        net, again = loaded(path), loaded(path)
    except (RuntimeError, KeyError, AttributeError, EOFError, pickle.UnpicklingError, SafetensorError) as error:
        raise _wrong_file(name, " ".join(str(error).split())[:200]) from None
    # timm passes over the tensors that a file lacks. Those keep their random start, which differs between two loads.
    for key, tensor in again.state_dict().items():
        if not torch.equal(tensor, net.state_dict()[key]):
            raise _wrong_file(name, f"it has no {key}")
    return net


def _wrong_file(name: str, cause: str) -> InputError:
    return InputError(f"The file that `weights` names does not hold the weights of {name}: {cause}.")


def as_map(net: Any, features: Any) -> Tensor | None:
    """What `forward_features` gave, as maps [N, C, h, h]. None for a model that ends in class tokens alone."""
    if not isinstance(features, Tensor) or features.ndim < 3:
        return None
    if features.ndim == 3:  # class and register tokens come first
        side = math.isqrt(features.shape[1] - getattr(net, "num_prefix_tokens", 0))
        if side == 0 or (side == 1 and not hasattr(net, "num_prefix_tokens")):
            return None
        return features[:, -(side**2) :].mT.unflatten(2, (side, side))
    if features.shape[1] == features.shape[2] and features.shape[3] == net.num_features != features.shape[1]:
        return features.permute(0, 3, 1, 2)
    return features


def no_map(s: Settings) -> InputError:
    return InputError(
        f"backbone={s.backbone} ends in class tokens, and gives no feature map to pool or localize. "
        "Set pooling=own to use its own vector, or choose another model."
    )


class TimmModel(Backbone):
    """A transformer's map is its patch tokens. Under pooling=own, the model's own vector stands as a 1×1 map."""

    def __init__(self, s: Settings, channels: int) -> None:
        super().__init__()
        assert s.image_size is not None
        self._s, self._own = s, s.pooling_spec.reads_own_vector
        self.net = timm_net(s, channels, s.pretrained)
        self.projection: nn.Module = nn.Identity()
        if s.covariance_pooling:  # the covariance of 2,048 channels would have two million entries
            self.projection = linear_head(map_shape(self, channels, s.image_size)[0], s.width)

    def forward(self, images: Tensor) -> Tensor:
        features = self.net.forward_features(images)
        if self._own:
            return self.net.forward_head(features)[..., None, None]
        if (maps := as_map(self.net, features)) is None:
            raise no_map(self._s)
        return self.projection(maps)
