"""Effects as a reader thinks of them: a part whose removal costs points is one that helps."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from orchestrator._report.names import Names
from orchestrator._statistics.effects import Effect
from orchestrator._statistics.verdicts import BETTER, CLAIMS, NO_VERDICT, WORSE
from orchestrator.analysis import Analysis

DEPENDS = "depends"
_OPPOSITE = {BETTER: WORSE, WORSE: BETTER}


def turned(names: Names, effect: Effect) -> Effect:
    """The effect of having a part, where the level takes that part away."""
    effect = replace(effect, parts=tuple(turned(names, part) for part in effect.parts))
    if sum(names.removed(*part) is not None for part in effect.term) % 2 == 0:
        return effect
    return replace(
        effect,
        estimate=-effect.estimate,
        ci_low=-effect.ci_high,
        ci_high=-effect.ci_low,
        verdict=_OPPOSITE.get(effect.verdict, effect.verdict),
        failures=effect.reference_failures,
        reference_failures=effect.failures,
    )


@dataclass(frozen=True)
class Idea:
    """One level's main effect, turned."""

    effect: Effect
    parts: tuple[Effect, ...]
    """Where its average would mislead: the effect in each condition, or at each level of another factor."""
    is_rival: bool
    """Whether it is a variant that is another method, and no part of the first one."""

    @property
    def verdict(self) -> str:
        verdicts = {part.verdict for part in self.parts or [self.effect]}
        return verdicts.pop() if len(verdicts) == 1 else DEPENDS


def ideas(analysis: Analysis) -> list[Idea]:
    """The largest first, and rivals last."""
    design, names, judged, found = analysis.design, Names(analysis), analysis.judged, []
    by_condition = defaultdict(list)
    for effect in judged.by_condition:
        if effect.has_runs:
            by_condition[effect.term].append(turned(names, effect))
    varying = {(part,) for e in judged.interactions if e.differs and design.on_condition(e.term) for part in e.term}
    for main in judged.mains:
        if not main.has_runs or main.verdict == NO_VERDICT or design.on_condition(main.term):
            continue
        effect, within = turned(names, main), by_condition[main.term]
        verdicts = {part.verdict for part in within}
        differs = verdicts.issuperset(CLAIMS) or (main.term in varying and len(verdicts) > 1)
        parts = () if design.cut_short(main.term) else tuple(within) if differs else effect.parts
        found.append(Idea(effect, parts, design.is_variant(main.term[0][0]) and not names.removed(*main.term[0])))
    return sorted(found, key=lambda idea: (idea.is_rival, -_size(idea)))


def _size(idea: Idea) -> float:
    return abs(idea.effect.estimate) if idea.effect.contrast.weights else math.inf
