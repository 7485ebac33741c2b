"""The verdicts in plain sentences: what helps, what hurts, what is open, and what to run next."""

from __future__ import annotations

import math
from collections.abc import Iterator

from orchestrator._report import caveats, ideas, method, winners
from orchestrator._report.names import Names
from orchestrator._report.units import Units, listing, runs_text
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

FAILS, HELPS, HURTS, DEPENDS = "What fails", "What helps", "What hurts", "What depends on something else"
SMALL, OPEN, RIVALS = "What makes no difference", "What is still open", "How the variants compare"
BEST, NEXT = "The best cell", "What to run next"
NOTHING_YET = "No final run has finished with a score."
_HEADINGS = {
    BETTER: HELPS,
    WORSE: HURTS,
    ideas.DEPENDS: DEPENDS,
    NEGLIGIBLE: SMALL,
    UNDECIDED: OPEN,
    TOO_SHORT: OPEN,
    TOO_MANY_FAILURES: FAILS,
}
_RIVAL_VERBS = {BETTER: "is better", WORSE: "is worse"}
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
        return {OPEN: [NOTHING_YET]}
    return _Findings(analysis).sections()


def settling_command(space: str) -> str:
    return f"python -m orchestrator.sweep --space {space}"


class _Findings:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.design, self.effects = analysis, analysis.design, analysis.judged
        self.names, self.units = Names(analysis), Units.reported(analysis)
        self.untested = method.untested(analysis)
        self.ideas = ideas.ideas(analysis)
        self.mains = [idea.effect for idea in self.ideas]

    def sections(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {heading: [] for heading in (FAILS, HELPS, HURTS, DEPENDS, SMALL, OPEN, RIVALS)}
        if self.untested and self.mains:
            found[OPEN].append(f"{method.why_untested(self.analysis)}, so these differences may be luck.")
        for idea in self.ideas:
            heading = OPEN if self.untested and idea.parts else _HEADINGS[idea.verdict]
            heading = RIVALS if idea.is_rival and heading in (HELPS, HURTS, SMALL, DEPENDS) else heading
            sentence = self._split(idea) if idea.parts else self._average(idea)
            found[heading].append(method.joined(self._failures(idea.effect), sentence))
        found[DEPENDS] += self._interactions()
        found[OPEN] += self._not_compared()
        for lines in found.values():
            if len(lines) > _MOST_LISTED + 1:
                lines[_MOST_LISTED:] = [f"The table of effects has {len(lines) - _MOST_LISTED:,} more."]
        found |= {BEST: winners.sentences(self.analysis), NEXT: list(self._next())}
        return {heading: lines for heading, lines in found.items() if lines}

    def _subject(self, term: Term) -> str:
        ((factor, level),) = term
        name = self.names.idea(factor, level)
        return name if self.names.stands_alone(factor, level) else f"{name}, against {self.names.level(factor, 0)},"

    def _failures(self, effect: Effect) -> str:
        own, other, ((factor, level),) = effect.failures, effect.reference_failures, effect.term
        if effect.verdict != TOO_MANY_FAILURES and own.share <= other.share:
            return ""
        reference = "without it" if self.names.stands_alone(factor, level) else f"with {self.names.level(factor, 0)}"
        return (
            f"{self.names.idea(factor, level)} fails in {runs_text(own)}, against {other.failed:,} of "
            f"{other.runs:,} {reference}."
        )

    @staticmethod
    def _verb(idea: ideas.Idea, effect: Effect) -> str:
        return (_RIVAL_VERBS.get(effect.verdict) if idea.is_rival else None) or _VERBS[effect.verdict]

    def _average(self, idea: ideas.Idea) -> str:
        effect = idea.effect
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
        sentence = f"{subject} {self._verb(idea, effect)}: it changes {self.names.metric} by {change}."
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

    def _split(self, idea: ideas.Idea) -> str:
        """`A helps without B (…) and hurts with it (…).`"""
        clauses = []
        for index, effect in enumerate(idea.parts):
            where = self.names.where(effect.within)
            if index and len(effect.within) == 1 and self.names.is_switch(effect.within[0][0]):
                where = f"{where.partition(' ')[0]} it"
            if effect.verdict == TOO_MANY_FAILURES:
                other = effect.reference_failures
                clauses.append(
                    f"fails in {runs_text(effect.failures)} {where} (against {other.failed:,} of {other.runs:,})"
                )
            elif self.untested:
                clauses.append(f"{self._standing(effect)} {where}")
            else:
                clauses.append(f"{self._verb(idea, effect)} {where} ({self.units.change(effect)})")
        return f"{self._subject(idea.effect.term)} {listing(clauses)}."

    def _interactions(self) -> Iterator[str]:
        """Those that no main effect's sentence has stated."""
        stated = {(effect.term[0], effect.depends_on) for effect in self.mains}
        claims = [ideas.turned(self.names, effect) for effect in self.effects.interactions if effect.verdict in CLAIMS]
        for effect in sorted(claims, key=lambda effect: -abs(effect.estimate)):
            a, b = effect.term
            if (a, b[0]) not in stated and (b, a[0]) not in stated:
                yield (
                    f"Together, {self.names.idea(*a)} and {self.names.idea(*b)} do {effect.verdict} than the sum of "
                    f"what each does alone: {self.units.change(effect)}."
                )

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
