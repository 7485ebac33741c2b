"""Cells and studies, the two things that a plan consists of."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from orchestrator._planning.data import Data
from orchestrator._search import samplers
from orchestrator._storage.ids import digest
from orchestrator._storage.records import Settings
from search_spaces import Metric, Param, Tune, label


@dataclass(frozen=True)
class Cell:
    name: str
    levels: Settings
    settings: Settings  # not yet resolved, and without the parameters
    data: Data
    params: Settings  # the values of its parameters without tuning
    wanted: bool  # not left out by --only
    alignment: Settings = field(default_factory=dict)  # what its final runs add, to take the same test as the others


@dataclass(frozen=True, eq=False)
class Study:
    levels: Settings  # of the factors in tune.per
    cell: Cell  # where its trials run
    cells: tuple[Cell, ...]  # all that take its best parameters
    params: dict[str, Param]
    trials: int
    tune: Tune
    metric: Metric
    subject: dict[str, Any]  # the identity of `cell` with its parameters at their defaults
    closed: dict[str, list[str]]  # as in `PlannedStudy`
    replicate: int | None = None  # the one that it serves, under `repeat`

    @cached_property
    def id(self) -> str:
        return digest([self.subject, samplers.identity(self.params, self.tune, self.metric)])

    @cached_property
    def name(self) -> str:
        return label(self.levels if self.replicate is None else {**self.levels, "seed": self.replicate})

    @cached_property
    def wanted(self) -> bool:
        return any(cell.wanted for cell in self.cells)

    def repeated(self, replicate: int) -> Study:
        """With random numbers of its own. That of replicate 0 has the id of the study that all would share."""
        tune = self.tune.model_copy(update={"seed": self.tune.seed + replicate})
        return replace(self, replicate=replicate, tune=tune)
