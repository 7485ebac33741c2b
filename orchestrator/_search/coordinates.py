"""Parameters as coordinates between 0 and 1, the same for all the studies of one model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from orchestrator._storage.records import Settings
from search_spaces import Param, spelled

_ABSENT = 0.5  # where a study stands in a parameter that it lacks


class _Range:
    """Spans the ranges of all studies, which the data may have narrowed differently."""

    ordered = True

    def __init__(self, params: Sequence[Param]) -> None:
        self._log = all(param.log for param in params)
        ends = self._scaled([end for param in params for end in _reach(param)])
        self._start, self._width = ends.min(), np.ptp(ends) or 1.0

    def _scaled(self, values: Any) -> np.ndarray:
        return np.log(np.array(values, float)) if self._log else np.array(values, float)

    def _values(self, param: Param, places: np.ndarray) -> np.ndarray:
        scaled = self._start + self._width * places
        values = np.clip(np.exp(scaled) if self._log else scaled, param.low, param.high)
        return values.round() if param.integer else values

    def places(self, values: Any) -> np.ndarray:
        return (self._scaled(values) - self._start) / self._width

    def spread(self, param: Param, shares: np.ndarray) -> np.ndarray:
        low, high = self.places(_reach(param))
        return self.nearest(param, low + (high - low) * shares)

    def nearest(self, param: Param, places: np.ndarray) -> np.ndarray:
        return self.places(self._values(param, places))

    def value(self, param: Param, place: float) -> Any:
        """With no more digits than it takes to tell a thousand values apart."""
        value = float(self._values(param, np.array(place)))
        if param.integer:
            return int(value)
        span = min(param.high - param.low, value * 10 if self._log else math.inf)
        return float(min(max(round(value, 3 - math.floor(math.log10(span or 1))), param.low), param.high))


def _reach(param: Param) -> list[float]:
    """Each integer gets an equal part."""
    return [param.low - 0.5, param.high + 0.5] if param.integer else [param.low, param.high]


class _Choices:
    """Numbers keep their order. Other choices are all equally far apart."""

    def __init__(self, params: Sequence[Param]) -> None:
        choices = list({spelled(c): c for param in params for c in param.choices or []}.values())
        self.ordered = all(type(choice) in (int, float) for choice in choices)
        choices.sort(key=None if self.ordered else spelled)
        self._places = {spelled(choice): (index + 0.5) / len(choices) for index, choice in enumerate(choices)}

    def places(self, values: Any) -> np.ndarray:
        return np.array([self._places[spelled(value)] for value in values], float)

    def spread(self, param: Param, shares: np.ndarray) -> np.ndarray:
        own = np.sort(self.places(param.choices))
        return own[np.minimum(shares * len(own), len(own) - 1).astype(int)]

    def nearest(self, param: Param, places: np.ndarray) -> np.ndarray:
        own = np.sort(self.places(param.choices))
        return own[np.abs(places[:, None] - own).argmin(1)]

    def value(self, param: Param, place: float) -> Any:
        return (param.choices or [])[np.abs(self.places(param.choices) - place).argmin()]


class Coordinates:
    """Points are arrays [points, parameters], with the parameters in the order of `names`."""

    def __init__(self, studies: Iterable[Mapping[str, Param]]) -> None:
        by_name: dict[tuple[str, bool], list[Param]] = {}
        for params in studies:
            for name, param in params.items():
                by_name.setdefault((name, param.choices is None), []).append(param)
        self._axes = {key: (_Range if key[1] else _Choices)(by_name[key]) for key in sorted(by_name)}
        self.names = [name for name, _ in self._axes]
        self.ordered = np.array([axis.ordered for axis in self._axes.values()], bool)

    def _own(self, params: Mapping[str, Param]) -> list[tuple[int, str, _Range | _Choices]]:
        axes = enumerate(self._axes.items())
        return [
            (i, n, axis) for i, ((n, ranged), axis) in axes if n in params and (params[n].choices is None) == ranged
        ]

    def column(self, params: Mapping[str, Param], name: str) -> int:
        return next(index for index, own, _ in self._own(params) if own == name)

    def points(self, params: Mapping[str, Param], values: Sequence[Settings]) -> np.ndarray:
        points = np.full((len(values), len(self.names)), _ABSENT)
        for index, name, axis in self._own(params):
            points[:, index] = axis.places([point[name] for point in values])
        return points

    def spread(self, params: Mapping[str, Param], shares: np.ndarray) -> np.ndarray:
        """The points that lie these shares of the way through a study's own ranges."""
        points = np.full(shares.shape, _ABSENT)
        for index, name, axis in self._own(params):
            points[:, index] = axis.spread(params[name], shares[:, index])
        return points

    def nearest(self, params: Mapping[str, Param], anywhere: np.ndarray) -> np.ndarray:
        """The nearest points that a study can try."""
        points = np.full(anywhere.shape, _ABSENT)
        for index, name, axis in self._own(params):
            points[:, index] = axis.nearest(params[name], anywhere[:, index])
        return points

    def values(self, params: Mapping[str, Param], point: np.ndarray) -> Settings:
        return {name: axis.value(params[name], point[index]) for index, name, axis in self._own(params)}
