"""The progress of studies: which stored proposals still hold, what they wait for, and what they try next."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from orchestrator._planning.cells import Study
from orchestrator._planning.plan import Plan
from orchestrator._search import samplers
from orchestrator._search.history import History
from orchestrator._storage.records import Job, Proposal, Record, Settings
from search_spaces import Tune


class Books(Protocol):
    """What a search needs of the planner."""

    plan: Plan
    records: dict[str, Record]

    @property
    def proposals(self) -> Mapping[tuple[str, int], Proposal]: ...
    def save_proposal(self, study_id: str, number: int, proposal: Proposal) -> None: ...
    def add_trial(self, job: Job, wanted: bool) -> Job: ...
    def conclude(self, study: Study, chosen: Settings | None) -> None: ...


class Progress:
    """Of one study."""

    def __init__(self, study: Study, books: Books) -> None:
        self.study, self._books = study, books
        self.trials: list[Job] = []
        self.history = History(study.metric.select)
        self.is_concluded = False
        self._finished = 0

    @property
    def finished(self) -> int:
        """The first so many trials have ended."""
        while self._finished < len(self.trials) and self.trials[self._finished].place.run_id in self._books.records:
            self._finished += 1
        return self._finished

    @property
    def first_open_run(self) -> str:
        return self.trials[self.finished].place.run_id

    def learn(self, count: int) -> History:
        """With at least the first so many trials."""
        for job in self.trials[len(self.history.trials) : count]:
            self.history.add(job.params, self._books.records[job.place.run_id])
        return self.history

    def basis(self, count: int) -> str:
        return self.learn(count).bases[count]

    def stored(self) -> Proposal | None:
        """For its next trial."""
        return self._books.proposals.get((self.study.id, len(self.trials)))

    def save(self, params: Settings, thresholds: list[float | None], basis: str | None, count: int | None) -> None:
        number = len(self.trials)
        run_id = self._books.plan.trial(self.study, number, params, thresholds).place.run_id
        proposal = Proposal(params=params, thresholds=thresholds, run_id=run_id, basis=basis, learnt_from=count)
        self._books.save_proposal(self.study.id, number, proposal)

    def add(self, proposal: Proposal) -> None:
        job = self._books.plan.trial(self.study, len(self.trials), proposal.params, proposal.thresholds)
        self.trials.append(self._books.add_trial(job, self.study.wanted))

    def conclude(self, chosen: Settings | None) -> None:
        self.is_concluded = True
        self._books.conclude(self.study, chosen)


@dataclass(frozen=True)
class Need:
    """What a search needs in order to go on."""

    run_id: str | None  # the end of this run, or else a call of `propose`


class Search(ABC):
    """Studies whose trials wait for each other."""

    members: list[Progress]
    tune: Tune  # with its pace filled in

    @abstractmethod
    def advance(self) -> Need | None:
        """Follow the stored proposals that still hold. None once there is nothing more to do."""

    @abstractmethod
    def propose(self) -> None:
        """Store what comes next."""


class LoneSearch(Search):
    """One study, which learns from its own trials or from none."""

    def __init__(self, study: Study, books: Books) -> None:
        self.members, self.tune = [Progress(study, books)], samplers.paced(study.tune, 1, len(study.params))

    def _basis(self) -> str | None:
        number = len(self.members[0].trials)
        basis = self.members[0].basis(samplers.awaited(number, self.tune))
        return basis if samplers.learns(number, self.tune) else None

    def advance(self) -> Need | None:
        (own,) = self.members
        while own.finished < own.study.trials:
            number = len(own.trials)
            if number == own.study.trials or own.finished < samplers.awaited(number, self.tune):
                return Need(own.first_open_run)
            if (stored := own.stored()) is None or stored.basis != self._basis():
                return Need(None) if own.study.wanted else None
            own.add(stored)
        own.conclude(samplers.best(own.study.metric, own.learn(own.finished).trials))
        return None

    def propose(self) -> None:
        (own,), tune, basis = self.members, self.tune, self._basis()
        study, number = own.study, len(own.trials)
        params = samplers.propose(tune.seed, study.params, tune, study.metric, number, own.history.trials)
        own.save(params, own.history.thresholds() if tune.prune and basis else [], basis, None)
