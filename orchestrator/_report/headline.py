"""The page's first sentences. There are at most five, and the picture below them has the numbers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from orchestrator._report import failed_runs, method
from orchestrator._report.findings import NOTHING_YET
from orchestrator._report.ideas import DEPENDS, Idea, ideas
from orchestrator._report.names import Names
from orchestrator._report.units import Units, listing
from orchestrator._statistics.means import mean_of
from orchestrator._statistics.verdicts import BETTER, NEGLIGIBLE, TOO_MANY_FAILURES, TOO_SHORT, UNDECIDED, WORSE
from orchestrator.analysis import Analysis

_MOST_NAMED = 4
_CLAIMS = {BETTER: ("helps", "help"), WORSE: ("hurts", "hurt")}
_OTHERS = {
    NEGLIGIBLE: ("makes no difference", "make no difference"),
    UNDECIDED: ("is undecided", "are undecided"),
    TOO_SHORT: ("needs longer runs", "need longer runs"),
    TOO_MANY_FAILURES: ("has too many failures for a verdict", "have too many failures for a verdict"),
}


def headline(analysis: Analysis) -> list[str]:
    """Without the sentence on failed runs, which `failed_runs.headline` gives."""
    if analysis.winner is None:
        return [NOTHING_YET]
    if method.untested(analysis):
        return [f"{method.why_untested(analysis)}, so these differences may be luck.", *filter(None, [_best(analysis)])]
    names, found = Names(analysis), ideas(analysis)
    parts, rivals = ([idea for idea in found if idea.is_rival == kind] for kind in (False, True))
    varying = [idea for idea in found if idea.verdict == DEPENDS]
    partners = dict.fromkeys(names.factor(factor) for idea in varying for factor, _ in idea.parts[0].within)
    verbs = {DEPENDS: tuple(f"{verb} on {listing([*partners], _MOST_NAMED)}" for verb in ("depends", "depend"))}
    sentences = [
        _sentence(names, parts, _CLAIMS),
        _rivals(names, rivals),
        _sentence(names, varying, verbs),
        _sentence(names, found, _OTHERS),
        "" if rivals else _best(analysis),
    ]
    return list(filter(None, sentences))[: 4 if failed_runs.headline(analysis) else 5]


def _named(names: Names, found: list[Idea]) -> dict[str, list[str]]:
    by_verdict = defaultdict(list)
    for idea in found:
        by_verdict[idea.verdict].append(names.idea(*idea.effect.term[0]))
    return by_verdict


def _sentence(names: Names, found: list[Idea], verbs: Mapping[str, tuple[str, ...]]) -> str:
    named = _named(names, found)
    clauses = [f"{listing(own, _MOST_NAMED)} {verbs[v][len(own) > 1]}" for v in verbs if (own := named[v])]
    return f"{'; '.join(clauses)}." if clauses else ""


def _rivals(names: Names, rivals: list[Idea]) -> str:
    named, verbs = _named(names, rivals), {WORSE: "beats", BETTER: "loses to"}
    clauses = [f"{verb} {listing(named[verdict], _MOST_NAMED)}" for verdict, verb in verbs.items() if named[verdict]]
    return f"{names.level(rivals[0].effect.term[0][0], 0)} {', and '.join(clauses)}." if clauses else ""


def _best(analysis: Analysis) -> str:
    names, units = Names(analysis), Units.reported(analysis)
    if analysis.winner is None or analysis.design.varied(conditions=True) or len(analysis.codes) < 2:
        return ""
    score = mean_of(analysis.values(analysis.winner, analysis.metric), analysis.scale).mean
    return (
        f"The best cell on {names.select} is {names.cell(analysis.winner)}, and its {names.metric} is "
        f"{units.number(score)}{units.percent}."
    )
