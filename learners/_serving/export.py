"""From the files that a run saved to those of a model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from fewsweep_io.errors import InputError
from learners._config.settings import Settings, parse
from learners._networks.frozen import frozen_layers
from learners._running import formats
from learners._serving.model_files import Card, Preprocessing, packed


def stem_tensors(s: Settings) -> dict[str, Tensor]:
    """Those of the frozen layers, which a run does not save. With them, a model needs no download."""
    stem = frozen_layers(s).state_dict() if s.freezes_stem else {}
    return {f"stem.{name}": tensor for name, tensor in stem.items()}


def exported(files: Mapping[str, bytes], run: Mapping[str, Any]) -> dict[str, bytes]:
    s = parse(run["settings"])
    if s.trains_on_references:
        raise InputError(
            f"learner={s.learner} was trained on the test classes themselves, and cannot take new ones. "
            "Name a run of another learner with --run."
        )
    if s.has_oracle:
        raise InputError(
            f"localizer={s.localizer} needs the true box of every image, so it cannot classify new ones. "
            "Name a run of another localizer with --run."
        )
    stored = files[formats.WEIGHTS]
    try:
        tensors = safetensors.torch.load(stored)
    except SafetensorError:
        raise InputError(
            f"files/{run.get('run_id')}/{formats.WEIGHTS} is damaged. Copy it again, or name another run with --run."
        ) from None
    metadata = json.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])["__metadata__"]
    # Weights without `channels` have Conv-4, whose input shows it, or ResNet-50 on a dataset whose name does.
    named_grey = s.freezes_stem and run["data_name"] in ("glyphs (synthetic)", "omniglot")
    grey = int(metadata.get("channels", 1 if named_grey else len(tensors["pixel_mean"]))) == 1
    assert s.image_size is not None
    origin = {name: value for name, value in run.items() if name != "settings"}
    card = Card(
        settings=run["settings"], preprocessing=Preprocessing.of(run["data_name"], grey, s.image_size), run=origin
    )
    code = {f"code/{name}": source.encode() for name, source in json.loads(files.get(formats.CODE, "{}")).items()}
    return {**packed(card, tensors | stem_tensors(s)), **code}
