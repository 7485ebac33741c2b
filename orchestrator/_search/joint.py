"""The sampler `gp`: what several studies try next and what they choose, from one model of all their trials."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
from scipy.stats import qmc

from orchestrator._search.coordinates import Coordinates
from orchestrator._search.gaussian_process import Inputs, Posterior
from orchestrator._search.surface import Searched, Surface, one_thread
from orchestrator._storage.ids import digest
from orchestrator._storage.records import Settings

Allowed = Callable[[str, Settings], bool]
"""Whether the objective takes these parameters in the study with this key."""

_HOPE = 2.5  # a point is worth a look by its mean plus so many standard deviations
_CAUTION = 1.3  # and is chosen by its mean minus so many, since a point that nobody tried may lie beyond a cliff
_ANYWHERE, _NEAR, _WIDTHS = 64, 32, (0.15, 0.05)  # candidates, and how far the near ones lie from the best so far
_SHORTLIST, _DOUBT_LEFT = 64, 0.4
_OUTCOMES = np.linspace(-3, 3, 13)  # of a trial, in standard deviations
_CHANCES = np.exp(-(_OUTCOMES**2) / 2) / np.exp(-(_OUTCOMES**2) / 2).sum()


def _rng(*subject: object) -> np.random.Generator:
    return np.random.default_rng(int(digest(subject), 16))


def opening(studies: Sequence[Searched], number: int, count: int, seed: int) -> dict[str, Settings]:
    """Trial `number` of the first `count`, by key. They cover each study's ranges evenly, and together more finely."""
    studies = sorted(studies, key=lambda study: digest([study.key, seed]))
    coordinates, block = Coordinates(study.params for study in studies), 1 << (count - 1).bit_length()
    engine, found = qmc.Sobol(len(coordinates.names), rng=seed), {}
    for study in studies:
        shares = engine.random(block)[[number]]
        found[study.key] = coordinates.values(study.params, coordinates.spread(study.params, shares)[0])
    return found


def next_round(
    studies: Sequence[Searched],
    running: Mapping[str, Sequence[Settings]],
    given: Mapping[str, Settings],
    asking: Collection[str],
    draws: object,
    allowed: Allowed,
) -> dict[str, Settings]:
    """One more trial for each study that is `asking`, by key. Some may have been `given` theirs already.

    Each goes where it would teach most, beside the `running` trials and the others of this round. The order in which
    the studies take their turns is drawn anew for each round.
    """
    found = dict(given)
    with one_thread():
        surface = Surface(studies)

        def inputs(index: int, values: Sequence[Settings]) -> Inputs:
            return surface.at(index, surface.coordinates.points(surface.studies[index].params, values))

        for members, posterior in surface.posteriors():
            keys = {int(index): surface.studies[index].key for index in members}
            first, *others = (inputs(index, running.get(key, [])) for index, key in keys.items())
            posterior.expect(sum(others, first))
            for index, key in sorted(keys.items(), key=lambda member: digest([member[1], draws])):
                if key in asking:
                    if key not in found:
                        hopeful = _ranked(surface, posterior, index, _HOPE, _rng(key, draws))[:_SHORTLIST]
                        gains = _knowledge_gradient(surface, posterior, surface.at(index, hopeful))
                        found[key] = _first_allowed(surface, index, hopeful[np.argsort(-gains, kind="stable")], allowed)
                    posterior.expect(inputs(index, [found[key]]))
    return found


def choices(studies: Sequence[Searched], asking: Collection[str], allowed: Allowed) -> dict[str, Settings]:
    """The parameters of the final runs, by key. All studies draw the same candidates, so like ones choose alike."""
    with one_thread():
        surface = Surface(studies)
        return {
            key: _first_allowed(surface, index, _ranked(surface, posterior, index, -_CAUTION, _rng()), allowed)
            for members, posterior in surface.posteriors()
            for index in members
            if (key := surface.studies[index].key) in asking
        }


def _ranked(
    surface: Surface, posterior: Posterior, study: int, deviations: float, rng: np.random.Generator
) -> np.ndarray:
    """Candidate points, by their mean plus so many standard deviations."""

    def merit(points: np.ndarray) -> np.ndarray:
        mean, deviation = posterior.mean_and_deviation(at := surface.at(study, points))
        return surface.expected(at, mean + deviations * deviation)

    points = np.unique(surface.anywhere(study, _ANYWHERE, rng), axis=0)
    merits = merit(points)
    for width in _WIDTHS:
        near = np.unique(surface.near(study, points[np.argsort(-merits, kind="stable")[:3]], _NEAR, width, rng), axis=0)
        points, merits = np.concatenate([points, near]), np.concatenate([merits, merit(near)])
    return points[np.argsort(-merits, kind="stable")]


def _knowledge_gradient(surface: Surface, posterior: Posterior, at: Inputs) -> np.ndarray:
    """For each point, how good a choice among them all could be expected after one more trial there.

    Only the choice counts in the end, and not the trials' own scores. So a trial does not repeat what is known.
    """
    mean, covariance = posterior.mean_and_covariance(at)
    variance = np.diag(covariance)
    moves = covariance / np.sqrt(variance + posterior.kernel.noise)  # [chosen, tried]
    worth = surface.expected(at, mean)[:, None] - _DOUBT_LEFT * np.sqrt(np.maximum(0, variance[:, None] - moves**2))
    return (worth[..., None] + moves[..., None] * _OUTCOMES).max(0) @ _CHANCES


def _first_allowed(surface: Surface, study: int, points: np.ndarray, allowed: Allowed) -> Settings:
    """Or else the first, whose run will fail and say why."""
    own = surface.studies[study]
    values = (surface.coordinates.values(own.params, point) for point in points)
    return next((v for v in values if allowed(own.key, v)), None) or surface.coordinates.values(own.params, points[0])
