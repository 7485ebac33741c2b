"""The sampler `gp`: what several studies try next and what they choose, from one model of all their trials."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np
from scipy.stats import qmc

from orchestrator._search.coordinates import Coordinates
from orchestrator._search.gaussian_process import Inputs, Posterior
from orchestrator._search.surface import Searched, Surface, one_thread
from orchestrator._storage.ids import digest
from orchestrator._storage.records import Settings

Allowed = Callable[[str, Settings], bool]
"""Whether the objective takes these parameters in the study with this key."""

_HOPE = 1.0  # a trial goes where the mean plus so many standard deviations is highest
_CAUTION = 0.3  # and the choice where the mean minus so many is
_ANYWHERE, _NEAR, _WIDTHS = 64, 32, (0.15, 0.05)  # candidates, and how far the near ones lie from the best so far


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

    Each goes where the score may well be best, and where no `running` trial or one of this round will tell. The order
    in which the studies take their turns is drawn anew for each round.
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
                        found[key] = _best(surface, posterior, index, _HOPE, _rng(key, draws), partial(allowed, key))
                    posterior.expect(inputs(index, [found[key]]))
    return found


def choices(studies: Sequence[Searched], asking: Collection[str], allowed: Allowed) -> dict[str, Settings]:
    """The parameters of the final runs, by key."""
    with one_thread():
        surface = Surface(studies)
        return {
            key: _best(surface, posterior, index, -_CAUTION, _rng(key), partial(allowed, key))
            for members, posterior in surface.posteriors()
            for index in members
            if (key := surface.studies[index].key) in asking
        }


def _best(
    surface: Surface,
    posterior: Posterior,
    study: int,
    deviations: float,
    rng: np.random.Generator,
    allowed: Callable[[Settings], bool],
) -> Settings:
    """Where the mean plus so many standard deviations is highest."""

    def merit(points: np.ndarray) -> np.ndarray:
        mean, deviation = posterior.mean_and_deviation(at := surface.at(study, points))
        return surface.expected(at, mean + deviations * deviation)

    points = np.unique(surface.anywhere(study, _ANYWHERE, rng), axis=0)
    merits = merit(points)
    for width in _WIDTHS:
        near = np.unique(surface.near(study, points[np.argsort(-merits)[:3]], _NEAR, width, rng), axis=0)
        points, merits = np.concatenate([points, near]), np.concatenate([merits, merit(near)])
    params, order = surface.studies[study].params, np.argsort(-merits, kind="stable")
    ranked = (surface.coordinates.values(params, points[index]) for index in order)
    return next(filter(allowed, ranked), None) or surface.coordinates.values(params, points[order[0]])
