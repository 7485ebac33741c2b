"""The finished trials that a study's next trial may learn from, summed up as they come."""

from __future__ import annotations

import bisect
import hashlib
import json

from orchestrator._storage.records import Record, Settings


class History:
    """Adding a trial and `thresholds` take no longer as the study grows."""

    def __init__(self, select: str) -> None:
        self.trials: list[tuple[Settings, Record]] = []
        self._select = select
        self._hash = hashlib.sha256(b"[")
        self.bases = [self._basis()]
        """For the first 0, 1, 2 … trials, a hash that changes when one of them does, as when a failure is mended."""
        self._reports: list[list[float]] | None = None  # sorted, for each report that every good trial has made

    def add(self, params: Settings, record: Record) -> None:
        separator = ", " if self.trials else ""
        self._hash.update((separator + json.dumps([record.run_id, record.status])).encode())
        self.trials.append((params, record))
        self.bases.append(self._basis())
        if record.status == "ok":
            curve = reports(record, self._select)
            self._reports = [[] for _ in curve] if self._reports is None else self._reports[: len(curve)]
            for values, value in zip(self._reports, curve, strict=False):
                bisect.insort(values, value)

    def _basis(self) -> str:
        """Stored proposals hold it, so it stays `digest` of the list of each trial's `[run_id, status]`."""
        whole = self._hash.copy()
        whole.update(b"]")
        return whole.hexdigest()[:16]

    def thresholds(self) -> list[float | None]:
        """The median of the good trials at each of their reports, apart from the first and the last.

        Reports are matched by their order, since parameters may change what a step is. The first often
        comes before any training, and at the last there is nothing left to save.
        """
        inner = (self._reports or [])[1:-1]
        return [None, *map(_median, inner)] if inner else []


def reports(record: Record, metric: str) -> list[float]:
    return [value for point in record.curve if (value := point.get(metric)) is not None]


def _median(ordered: list[float]) -> float:
    middle, odd = divmod(len(ordered), 2)
    return ordered[middle] if odd else ordered[middle - 1] / 2 + ordered[middle] / 2
