"""The verdicts in plain sentences: what was studied, what helps, what hurts, what is open, and what to run next."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator._report import caveats, method, winners
from orchestrator._report.names import Names
from orchestrator._report.units import Units, counted, listing, runs_text
from orchestrator._statistics.contrasts import Term
from orchestrator._statistics.curves import CLOSING
from orchestrator._statistics.effects import Effect
from orchestrator._statistics.verdicts import (
    BETTER,
    CLAIMS,
    MOST_SEEDS,
    NEGLIGIBLE,
    TOO_MANY_FAILURES,
    TOO_SHORT,
    UNDECIDED,
    WORSE,
)
from orchestrator.analysis import Analysis

STUDIED, HELPS, HURTS, DEPENDS = "What was studied", "What helps", "What hurts", "What depends on something else"
SMALL, OPEN, BEST, NEXT = "What makes no difference", "What is still open", "The best cell", "What to run next"
FAILS = "What fails"
_HEADINGS = {BETTER: HELPS, WORSE: HURTS, NEGLIGIBLE: SMALL, UNDECIDED: OPEN, TOO_SHORT: OPEN, TOO_MANY_FAILURES: FAILS}
_VERBS = {
    BETTER: "helps",
    WORSE: "hurts",
    NEGLIGIBLE: "is negligible",
    UNDECIDED: "is undecided",
    TOO_SHORT: "needs longer runs",
    TOO_MANY_FAILURES: "has too many failures for a verdict",
}
_MOST_LISTED = 12


def findings(analysis: Analysis) -> dict[str, list[str]]:
    """Sentences under their headings. A heading with nothing to say is left out."""
    if analysis.winner is None:
        return {STUDIED: ["No final run has finished with a score."]}
    return _Findings(analysis).sections()


def settling_command(space: str) -> str:
    return f"python -m orchestrator.sweep --space {space}"


class _Findings:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.design, self.effects = analysis, analysis.design, analysis.judged
        self.names, self.units = Names(analysis), Units.reported(analysis)
        self.untested = method.untested(analysis)
        self.mains = [e for e in self.effects.mains if e.has_runs and not self.design.on_condition(e.term)]
        self.mains.sort(key=lambda e: (e.verdict != TOO_SHORT, -abs(e.estimate) if e.contrast.weights else -math.inf))

    def sections(self) -> dict[str, list[str]]:
        order = (STUDIED, FAILS, HELPS, HURTS, DEPENDS, SMALL, OPEN, BEST, NEXT)
        found: dict[str, list[str]] = {heading: [] for heading in order}
        if self.untested and self.mains:
            found[OPEN].append(f"{method.why_untested(self.analysis)}, so these differences may be luck.")
        for effect in self.mains:
            heading = (OPEN if self.untested else DEPENDS) if effect.parts else _HEADINGS[effect.verdict]
            sentence = self._split(effect.term, effect.parts) if effect.parts else self._average(effect)
            found[heading].append(method.joined(self._failures(effect), sentence))
        found[DEPENDS] += [*self._interactions(), *self._conditions()]
        found[OPEN] += self._not_compared()
        for lines in found.values():
            if len(lines) > _MOST_LISTED + 1:
                lines[_MOST_LISTED:] = [f"The table of effects has {len(lines) - _MOST_LISTED:,} more."]
        found |= {STUDIED: list(self._studied()), BEST: winners.sentences(self.analysis), NEXT: list(self._next())}
        return {heading: lines for heading, lines in found.items() if lines}

    def _studied(self) -> Iterator[str]:
        analysis, names = self.analysis, self.names
        varied = [factor for factor, size in enumerate(self.design.sizes) if size > 1]
        choices = [names.factor(factor) for factor in varied if not self.design.is_condition(factor)]
        conditions = [names.factor(factor) for factor in varied if self.design.is_condition(factor)]
        data = listing(list(dict.fromkeys(data.name for data in analysis.manifest.datasets)))
        question = f"This experiment asks how {names.metric} depends on {listing(choices or conditions) or 'nothing'}"
        if varied:
            yield f"{question}, on the data {data}." if data else f"{question}."
        yield (
            f"It compares {counted(len(analysis.runs.by_cell), 'cell')} with {method.runs_a_cell(analysis)} each. "
            "A cell is one combination of the choices, and its runs differ in their seed, which sets the random "
            "numbers."
        )
        if not self.untested and self.mains:
            yield "Each effect below is an average over the other choices. Its 95% interval stands in brackets."

    def _subject(self, term: Term) -> str:
        ((factor, level),) = term
        part = self.names.part(factor, level)
        return part if self.names.is_switch(factor) else f"{part}, against {self.names.level(factor, 0)},"

    def _failures(self, effect: Effect) -> str:
        own, other, ((factor, level),) = effect.failures, effect.reference_failures, effect.term
        if not (own.failed or other.failed):
            return ""
        reference = "without it" if self.names.is_switch(factor) else f"with {self.names.level(factor, 0)}"
        return (
            f"{self.names.part(factor, level)} fails in {runs_text(own)}, against {other.failed:,} of "
            f"{other.runs:,} {reference}."
        )

    def _average(self, effect: Effect) -> str:
        subject, change = self._subject(effect.term), self.units.change(effect)
        if self.design.cut_short(effect.term):
            return f"{subject} cannot be judged: these runs are too short for it, whatever they show."
        if effect.verdict == TOO_MANY_FAILURES:
            finished = (
                f"Among the runs that finished it changes {self.names.metric} by {change}, but those may be the "
                "lucky ones."
            )
            return method.joined("So it gets no verdict.", finished if effect.contrast.weights else "")
        if self.untested:
            return f"{subject} {self._standing(effect)}."
        if effect.verdict == TOO_SHORT:
            return (
                f"{subject} cannot be judged: the runs are too short. The difference is {change} when they end, but "
                "the level that trails is still closing the gap."
            )
        sentence = f"{subject} {_VERBS[effect.verdict]}: it changes {self.names.metric} by {change}."
        return f"{sentence} {self._way_to_decide(effect)}" if effect.verdict == UNDECIDED else sentence

    def _standing(self, effect: Effect) -> str:
        if not effect.estimate:
            return "is level"
        side = "ahead" if effect.estimate * self.analysis.scale.sign > 0 else "behind"
        return f"is {side} by {self.units.number(abs(effect.estimate))}{self.units.points}"

    def _way_to_decide(self, effect: Effect) -> str:
        if effect.needs_trials:
            return "Most of the doubt is in the tuning, so more trials would help, and not more seeds."
        if math.isnan(effect.seeds_needed):
            return f"It {'is the same in every seed' if effect.n > 1 else 'has too few runs'}, so its noise is unknown."
        if math.isinf(effect.seeds_needed):
            alone = " without more trials" if effect.tuning_share > 0.1 and abs(effect.estimate) > effect.error else ""
            cure = "" if self.analysis.scale.margin else " With a `margin` in the space, it could be shown negligible."
            return f"Even {MOST_SEEDS} seeds would probably not decide it{alone}.{cure}"
        closing = " The gap was also still closing when the runs ended." if effect.trend == CLOSING else ""
        return f"About {effect.seeds_needed:.0f} seeds would probably decide it.{closing}"

    def _split(self, term: Term, parts: Sequence[Effect]) -> str:
        """`A helps without B (…) and hurts with it (…).`"""
        clauses = []
        for index, effect in enumerate(parts):
            where = self.names.where(effect.within)
            if index and len(effect.within) == 1 and self.names.is_switch(effect.within[0][0]):
                where = "with it"
            if effect.verdict == TOO_MANY_FAILURES:
                other = effect.reference_failures
                clauses.append(
                    f"fails in {runs_text(effect.failures)} {where} (against {other.failed:,} of {other.runs:,})"
                )
            elif self.untested:
                clauses.append(f"{self._standing(effect)} {where}")
            else:
                clauses.append(f"{_VERBS[effect.verdict]} {where} ({self.units.change(effect)})")
        return f"{self._subject(term)} {listing(clauses)}."

    def _interactions(self) -> Iterator[str]:
        """Those that no main effect's sentence has stated."""
        stated = {(effect.term[0], effect.depends_on) for effect in self.mains}
        claims = [effect for effect in self.effects.interactions if effect.verdict in CLAIMS]
        for effect in sorted(claims, key=lambda effect: -abs(effect.estimate)):
            a, b = effect.term
            if (a, b[0]) not in stated and (b, a[0]) not in stated:
                yield (
                    f"Together, {self.names.part(*a)} and {self.names.part(*b)} do {effect.verdict} than the sum of "
                    f"what each does alone: {self.units.change(effect)}."
                )

    def _conditions(self) -> Iterator[str]:
        by_term, stated = defaultdict(list), {effect.term: effect.parts for effect in self.mains}
        for effect in self.effects.by_condition:
            if effect.has_runs and not self.design.cut_short(effect.term):
                by_term[effect.term].append(effect)
        for term, parts in by_term.items():
            told = [effect.within for effect in stated.get(term, ())] == [effect.within for effect in parts]
            if len(parts) > 1 and not told and not self.untested:
                yield f"By condition: {self._split(term, parts)}"

    def _not_compared(self) -> list[str]:
        if not (missing := [self.names.comparison(e.term) for e in self.effects.mains if not e.has_runs]):
            return []
        return [f"These have no estimate, since cells that they need have no results: {listing(missing, 6, '; ')}."]

    def _next(self) -> Iterator[str]:
        analysis, names = self.analysis, self.names
        if caveats.unfinished(analysis):
            yield "Finish the sweep: the same command does the runs that are missing."
        if any(effect.verdict == TOO_MANY_FAILURES for effect in self.mains) and not analysis.manifest.imported:
            yield "Mend what makes runs fail, and add --retry-failed to the same command."
        for name, space in self.design.too_short.items():
            yield f"To settle {names.of(name)}, run: {settling_command(space)}"
        if short := [e.term for e in self.mains if e.verdict == TOO_SHORT and not self.design.cut_short(e.term)]:
            yield f"To settle {listing([names.comparison(term) for term in short], separator='; ')}, train for longer."
        if untuned := [names.comparison(effect.term) for effect in self.mains if effect.needs_trials]:
            tune, which = analysis.space.tune, listing(untuned, separator="; ")
            more = "give the grid more points" if tune.sampler == "grid" else f"add --trials {2 * tune.trials}"
            yield f"To settle {which}, {more}. The trials so far are kept, and the final runs are done again."
        undecided = [effect for effect in self.mains if effect.verdict == UNDECIDED and not effect.needs_trials]
        if not any(effect.n < 2 or math.isfinite(effect.seeds_needed) for effect in undecided):
            return
        if analysis.manifest.imported:
            yield "To decide what is open, run every cell with more seeds. Fix their number before you look again."
        elif auto := analysis.space.auto_seeds:
            if not caveats.unfinished(analysis):
                yield (
                    f"The sweep stopped at {analysis.manifest.seeds} seeds, since its limit of {auto.max} is too few "
                    "for what is open. To go on, raise `max` under `seeds` in the space."
                )
        else:
            yield (
                "To decide what is open, add --seeds auto to the same command. It keeps these runs, and adds seeds "
                "until each effect is decided."
            )
