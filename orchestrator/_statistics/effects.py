"""Main effects, two-way interactions, and main effects within each condition."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from orchestrator._statistics.contrasts import MISSING, Code, Contrast, Term, Weights, difference, terms
from orchestrator._statistics.curves import Curves
from orchestrator._statistics.design import Condition, Design
from orchestrator._statistics.estimates import SCREENING
from orchestrator._statistics.runs import RunTable
from orchestrator._statistics.scales import Scale
from orchestrator._statistics.verdicts import NO_VERDICT, TOO_MANY_FAILURES, TOO_SHORT, Hypothesis, Judgement, judge

# A whole study may claim something false 5% of the time. Its families of tests divide that in these proportions.
_MAINS, _INTERACTIONS, _WITHIN_CONDITIONS = 4, 1, 3


@dataclass(frozen=True)
class Effect(Judgement):
    term: Term
    contrast: Contrast
    within: Condition = ()
    """The factors that are held at one level, instead of being averaged over."""
    parts: tuple[Effect, ...] = ()
    """Where an interaction dominates a main effect: that effect at each level of the other factor."""

    @property
    def depends_on(self) -> int | None:
        return self.parts[0].within[0][0] if self.parts else None

    def possible(self, design: Design) -> int:
        """How many settings of the other factors it could average over."""
        return design.possible([factor for factor, _ in (*self.term, *self.within)])

    @property
    def has_runs(self) -> bool:
        """Finished or failed ones, on both sides."""
        return bool(self.contrast.weights) or self.verdict == TOO_MANY_FAILURES


@dataclass(frozen=True)
class Effects:
    mains: list[Effect]
    interactions: list[Effect]
    by_condition: list[Effect]


@dataclass(frozen=True)
class _Question:
    term: Term
    contrast: Contrast
    attempted: Weights | None = None
    within: Condition = ()


def effects(table: RunTable, scale: Scale, curves: Curves | None = None) -> Effects:
    design = table.design
    averaged = _questions(table, terms(design.sizes), lambda code: [()]) or [
        _Question(term, MISSING) for term in terms(design.sizes)
    ]
    choices = [q.term for q in averaged if len(q.term) == 1 and not design.on_condition(q.term)]
    families = {
        _MAINS: [question for question in averaged if len(question.term) == 1],
        _INTERACTIONS: [question for question in averaged if len(question.term) == 2],
        _WITHIN_CONDITIONS: _questions(table, choices, lambda code: filter(None, [design.condition(code)])),
    }
    tested = {weight for weight, family in families.items() if any(question.contrast.weights for question in family)}
    shares = {weight: weight / sum({weight, *tested}) for weight in families}
    mains, interactions, by_condition = (_judged(table, scale, families[w], shares[w], curves) for w in families)

    # Each partner was picked from all the other factors, so the correction allows for them all.
    partners = _partners(mains, interactions)
    split = _questions(table, partners, lambda code: [(part,) for part in enumerate(code)])
    for index, main in enumerate(mains):
        if (partner := partners.get(main.term)) is not None:
            family = [question for question in split if question.term == main.term and question.contrast.weights]
            parts = _judged(table, scale, family, shares[_MAINS], curves)
            mains[index] = replace(main, parts=tuple(part for part in parts if part.within[0][0] == partner))
    return Effects(mains, interactions, by_condition)


def between(table: RunTable, scale: Scale, a: Code, b: Code, curves: Curves | None = None) -> Effect:
    """Cell a minus cell b, as a test by itself."""
    term = tuple((factor, level) for factor, level in enumerate(a) if level != b[factor])
    contrast = Contrast(difference(a, b), 1) if a in table.by_cell and b in table.by_cell else MISSING
    return _judged(table, scale, [_Question(term, contrast, difference(a, b))], 1, curves)[0]


def _questions(
    table: RunTable, wanted: Iterable[Term], slices: Callable[[Code], Iterable[Condition]]
) -> list[_Question]:
    """Each term within each slice of the cells. `slices` says which ones a cell belongs to."""
    wanted, members = list(wanted), defaultdict(list)
    for code in sorted({*table.by_cell, *table.failed}) if wanted else ():
        for held in slices(code):
            members[held].append(code)
    orders, found = sorted({len(term) for term in wanted}), {}
    for held, codes in sorted(members.items()):
        scored = [code for code in codes if code in table.by_cell]
        contrasts = table.design.contrasts(scored, orders)
        found[held] = contrasts, contrasts if scored == codes else table.design.contrasts(codes, orders)
    return [
        _Question(term, contrasts.get(term, MISSING), attempted.get(term, MISSING).weights, held)
        for term in wanted
        for held, (contrasts, attempted) in found.items()
    ]


def _judged(
    table: RunTable, scale: Scale, family: Sequence[_Question], share: float, curves: Curves | None
) -> list[Effect]:
    """That one dataset is easier than another is no finding, so it gets no test and costs the others nothing."""
    design = table.design

    def hypothesis(question: _Question) -> Hypothesis:
        too_short = design.cut_short(question.term) and question.contrast.weights
        withheld = NO_VERDICT if design.on_condition(question.term) else TOO_SHORT if too_short else None
        return Hypothesis(question.contrast.weights, question.attempted, withheld)

    def is_tested(question: _Question) -> bool:
        return not all(design.is_condition(factor) for factor, _ in question.term)

    tests = iter(judge(table, scale, [hypothesis(q) for q in family if is_tested(q)], share, curves))
    others = iter(judge(table, scale, [hypothesis(q) for q in family if not is_tested(q)]))
    untested = dict.fromkeys(("p_value", "p_holm", "p_adjusted"), math.nan)
    return [
        Effect(
            **vars(next(tests)) if is_tested(q) else vars(next(others)) | untested,
            term=q.term,
            contrast=q.contrast,
            within=q.within,
        )
        for q in family
    ]


def _partners(mains: Sequence[Effect], interactions: Sequence[Effect]) -> dict[Term, int]:
    """For each main effect that an interaction dominates, the interaction's other factor.

    An interaction dominates where it is at least as large as the main effect. With two levels, the effect is then at
    least three times as large at one as at the other, or has the opposite sign.
    """
    by_term, found = {main.term: main for main in mains}, {}
    seen = [
        effect for effect in interactions if effect.verdict != TOO_SHORT and (effect.ci_low > 0 or effect.ci_high < 0)
    ]
    for effect in sorted(seen, key=lambda effect: abs(effect.estimate)):
        for own, other in (effect.term, effect.term[::-1]):
            main = by_term[(own,)]
            stated = effect.differs or main.differs or effect.method == SCREENING
            judged = main.verdict not in (TOO_SHORT, TOO_MANY_FAILURES, NO_VERDICT)
            if stated and judged and not abs(effect.estimate) < abs(main.estimate):
                found[main.term] = other[0]
    return found
