"""What timm publishes about a model, without building it."""

from __future__ import annotations

import difflib
from functools import cache
from typing import Any

from fewsweep_io.errors import InputError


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
