"""What timm publishes about a model, without building it."""

from __future__ import annotations

import difflib
from functools import cache
from typing import Any

from fewsweep_io.errors import InputError

_PLAIN_TRANSFORMERS = ("vision_transformer", "deit", "beit", "eva")  # timm resamples their position embeddings


@cache
def configuration(name: str, needs_weights: bool = False) -> Any:
    import timm

    if not timm.is_model(name):
        close = difflib.get_close_matches(name, timm.list_models(), n=1)
        raise InputError(f"timm has no model {name!r}. " + (f"Did you mean {close[0]}?" if close else "See its list."))
    try:
        found = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise InputError(f"backbone=timm:{name} is not allowed. {error}") from None
    if needs_weights and not found.has_weights:
        raise InputError(
            f"timm has no weights for {name}. Give your own with weights=FILE, choose another model, or set "
            "pretrained and frozen to false."
        )
    return found


def takes_other_sizes(name: str) -> bool:
    """Whether its weights suit smaller images. Windows of attention, or layers across positions, tie them to one."""
    from timm.models import is_model_in_modules

    return not configuration(name).fixed_input_size or is_model_in_modules(name, _PLAIN_TRANSFORMERS)
