"""Finished trials as the model sees them, and when one that is running has become hopeless."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from orchestrator._search.history import reports
from orchestrator._storage.records import Record, Settings, tells_of_full_disk
from search_spaces import Metric

_FEWEST_CURVES, _FEWEST_OWN = 8, 2  # whole ones, before any trial is pruned


@dataclass(frozen=True)
class Trial:
    params: Settings
    seed: int
    score: float | None  # turned so that higher is better. None if it failed


class Gains:
    """How much the whole trials of several studies still gained after each of their reports.

    Reports are matched by their order, since parameters may change what a step is.
    """

    def __init__(self, runs: Iterable[Record], metric: Metric) -> None:
        self._select, self._sign = metric.select, 1 if metric.mode == "max" else -1
        self._whole = [run for run in runs if run.score(metric.select) is not None]

    @cached_property
    def _after(self) -> list[list[float]]:
        """Not after a trial's last report, where there is nothing left to save."""
        gains = defaultdict(list)
        for run in self._whole:
            for index, value in enumerate(reports(run, self._select)[:-1]):
                gains[index].append(self._sign * ((run.score(self._select) or 0) - value))
        return list(gains.values())

    def _scores(self, runs: Iterable[Record]) -> list[float]:
        return [self._sign * score for run in runs if (score := run.score(self._select)) is not None]

    def thresholds(self, own: Sequence[Record]) -> list[float | None]:
        """Below these, a trial would miss its own study's best even with the largest gain that any trial has made.

        So a slow level is measured against itself, and one slow starter anywhere protects them all.
        """
        if len(scores := self._scores(own)) < _FEWEST_OWN:
            return []
        length = max(len(reports(run, self._select)) for run in own)
        bars = [
            self._sign * (max(scores) - max(0, *gains)) if index and len(gains) >= _FEWEST_CURVES else None
            for index, gains in enumerate(self._after[: length - 1])
        ]
        return bars if any(bar is not None for bar in bars) else []

    def trials(self, own: Sequence[tuple[Settings, Record]]) -> list[Trial]:
        """A run counts once, however often it was proposed. A pruned one gets the usual gain after its last report."""
        found, best = [], max(self._scores(run for _, run in own), default=float("inf"))
        for params, run in {run.run_id: (params, run) for params, run in own}.values():
            score = next(iter(self._scores([run])), None)
            if run.status == "pruned" and (curve := reports(run, self._select)):
                gains = self._after[len(curve) - 1] if len(curve) <= len(self._after) else [0]
                score = min(best, self._sign * curve[-1] + statistics.median(gains))
            if not tells_of_full_disk(run.error or ""):
                found.append(Trial(params, run.seed, score))
        return found
