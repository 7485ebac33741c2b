"""Images [N, channels, side, side] to feature maps [N, C, h, h]."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from fewsweep_io.errors import InputError
from learners._config.settings import Settings
from learners._networks import plugins
from learners._networks.backbones.backbone import Backbone, map_shape
from learners._networks.backbones.encoder import Encoder, Kind, kind_for
from learners._networks.backbones.head import FrozenHead
from learners._networks.backbones.timm_facts import configuration
from learners._networks.backbones.timm_model import TimmModel, no_map

_shapes: dict[str, tuple[int, int, bool]] = {}
_encoded_shapes: dict[str, dict[Kind, tuple[int, ...]]] = {}


def build(s: Settings, channels: int) -> Backbone:
    """The layers that can be trained. `channels` are those of a frozen encoder's features, if there is one."""
    if s.frozen:
        return FrozenHead(s.head_layers, channels, s.width)
    if s.timm_name:
        return TimmModel(s, channels)
    return plugins.build("backbone", s, channels=channels, width=s.width)


def measured(s: Settings, channels: int) -> tuple[int, int, bool]:
    """The channels and side of a user's or timm's maps, and whether they stay flat, by trying the backbone once."""
    assert s.image_size is not None
    if s.frozen:
        side, _, width = encoded_shapes(s)[kind_for(s)]
        return width if s.head_layers == "none" else s.width, side, False
    own = s.pooling_spec.reads_own_vector
    key = repr((s.backbone, s.options("backbone"), s.width, s.covariance_pooling, own, s.image_size, channels))
    if key not in _shapes:
        with _explained(s, channels):
            backbone = build(s.model_copy(update={"pretrained": False}), channels)
            _shapes[key] = *map_shape(backbone, channels, s.image_size), backbone.flat
    return _shapes[key]


def encoded_shapes(s: Settings) -> dict[Kind, tuple[int, ...]]:
    """[h, h, C] of each kind of feature that the frozen encoder gives. It must give the kind that `s` needs."""
    assert s.image_size is not None
    key = repr((s.backbone, s.options("backbone"), s.image_size))
    if key not in _encoded_shapes:
        with _explained(s, 3):
            blank = torch.zeros(1, s.image_size, s.image_size, 3)
            found = Encoder(s, pretrained=False).encode(blank, ("own", "mean", "map"))
        _encoded_shapes[key] = {kind: tuple(values.shape[1:]) for kind, values in found.items()}
    if kind_for(s) not in _encoded_shapes[key]:
        raise no_map(s)
    return _encoded_shapes[key]


@contextlib.contextmanager
def _explained(s: Settings, channels: int) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, AssertionError, TypeError, ValueError, IndexError) as error:
        own = configuration(s.timm_name).input_size[-1] if s.timm_name else s.image_size
        cure = "Try another image_size." if own == s.image_size else f"Try its own size, image_size={own}."
        raise InputError(
            f"backbone={s.backbone} fails on images of {channels} × {s.image_size} × {s.image_size}: {error}. {cure}"
        ) from None
