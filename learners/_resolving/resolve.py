"""Fit a run's settings to a dataset, before anything trains."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fewsweep_io.errors import InputError
from learners._config.settings import neutral_values, parse
from learners._data.catalogue import Catalogue
from learners._data.split import split_classes
from learners._networks import plugins, shapes
from learners._resolving.checks import check
from learners._resolving.conflicts import conflict
from learners._resolving.defaults import filled_in


def resolve(values: Mapping[str, Any], catalogue: Catalogue) -> dict[str, Any]:
    """The settings that apply to this run, with every default filled in. Resolving them again changes nothing.

    `values` that lack only settings with a neutral value were resolved before those existed. They get that value, so
    that a stored run stays the same run.
    """
    resolved, neutral = _resolved(values, catalogue), neutral_values()
    lacking = resolved.keys() - values.keys()
    if lacking <= neutral.keys() and any(resolved[name] != neutral[name] for name in lacking):
        return _resolved({**values, **{name: neutral[name] for name in lacking}}, catalogue)
    return resolved


def _resolved(values: Mapping[str, Any], catalogue: Catalogue) -> dict[str, Any]:
    options = plugins.resolve(parse(values))
    given = parse({**values, **options})
    if reason := conflict(given):
        raise InputError(f"These settings do not go together: {reason}.")
    feature_map = shapes.feature_map(given, catalogue.image_size, catalogue.channels)
    split = split_classes(catalogue, given)
    s = filled_in(given, catalogue, split, feature_map)
    check(s, catalogue, split, feature_map)
    return {name: value for name, value in s.model_dump(exclude_none=True).items() if s.applies(name)} | options
