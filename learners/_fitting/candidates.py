"""The learners that `fit` chooses among."""

from __future__ import annotations

from learners._config.registry import LEARNERS
from learners._config.specs import ClassifierSpec
from learners._networks.learners.learner import Learner

DEFAULT = "simpleshot"
_SUPERSEDED = "r2d2"  # by mahalanobis, which has its whitening and favours large classes far less


def candidates() -> dict[str, Learner]:
    """Untrained, and the default first. Each labels an image by itself, from one vector for each reference."""
    specs = {DEFAULT: LEARNERS[DEFAULT], **LEARNERS}
    return {
        name: spec.kind().eval()
        for name, spec in specs.items()
        if name != _SUPERSEDED and not (isinstance(spec, ClassifierSpec) or spec.needs_maps or spec.needs_all_queries)
    }
