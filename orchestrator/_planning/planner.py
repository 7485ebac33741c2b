"""Which run comes next: a function of the plan and the finished runs alone."""

from __future__ import annotations

import heapq
import itertools
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable

from orchestrator._planning.cells import Cell, Study
from orchestrator._planning.plan import Plan
from orchestrator._planning.searches import LoneSearch, Search
from orchestrator._planning.twins import Probes
from orchestrator._storage.ids import digest
from orchestrator._storage.records import Job, Place, Proposal, Record, Settings


class Planner:
    """Tuning goes first, since final runs wait for it. Those go replicate by replicate, so early results are balanced.

    Under `repeat`, a replicate's tuning and final runs go before the next one's. Within those orders, cells are
    shuffled: the first runs then cover all levels.

    Under `seeds: auto`, `enough_seeds(n, runs)` is asked whenever all the final runs of n replicates have ended, and
    one more is planned if it says no. A replicate that has a stored run is planned without asking, so none is wasted.

    `identify` gives a job the id under which `records` holds its run, if they do.
    """

    def __init__(
        self,
        plan: Plan,
        records: dict[str, Record],
        proposals: dict[tuple[str, int], Proposal],
        save_proposal: Callable[[str, int, Proposal], None],
        enough_seeds: Callable[[int, list[Record]], bool] | None = None,
        identify: Callable[[Job], Job] = lambda job: job,
    ) -> None:
        self.plan, self.records, self._identify = plan, records, identify
        self.seeds = 0  # how many replicates are planned now
        self.studies: list[Study] = []  # of those replicates
        self.places: list[Place] = []
        self.failed_studies: list[Study] = []
        self.wanted: list[Job] = []  # finished or not
        self.searches: list[Search] = []
        self.proposals, self._save_proposal = ChainMap({}, proposals), save_proposal
        self._enough_seeds = enough_seeds if plan.space.auto_seeds else None
        self._ready: list[tuple[tuple[int, bool, int, str], int, Job]] = []
        self._can_propose: list[tuple[int, int, Search]] = []
        self._tickets = itertools.count()
        self._open: set[str] = set()  # ready or running
        self._waiting: dict[str, list[Search]] = defaultdict(list)
        self._trained_by: dict[str, str] = {}  # the run that does each shared training
        self._followers: dict[str, list[Job]] = defaultdict(list)  # which wait for it
        self._best: dict[Study, Settings] = {}  # of the concluded studies
        self._wanted = {"tune": 0, "final": 0}
        self._done = {"tune": 0, "final": 0}
        self._phases: dict[str, list[str]] = defaultdict(list)  # of each open run's places
        self._probes = Probes(plan)

        for _ in range(plan.space.seeds):
            self._add_replicate()
        self._look()

    def counts(self) -> dict[str, tuple[int, int]]:
        """Done and planned runs by phase, among those that --only keeps."""
        return {phase: (self._done[phase], wanted) for phase, wanted in self._wanted.items()}

    def first_levels(self) -> list[Settings]:
        """The cells of the runs that can start now."""
        proposing = (own for *_, search in self._can_propose for own in search.members)
        cells = [own.study.cell for own in proposing if own.study.wanted and not own.is_concluded]
        return [job.levels for *_, job in self._ready] + [cell.levels for cell in cells]

    def unfinished_levels(self) -> list[Settings]:
        """The cells that still lack a final run, and may get one."""
        ended = Counter(place.cell for place in self.places if place.phase == "final" and place.run_id in self.records)
        for study in self.failed_studies:
            ended.update({cell.name: self.seeds if study.replicate is None else 1 for cell in study.cells})
        return [cell.levels for cell in self.plan.cells if cell.wanted and ended[cell.name] < self.seeds]

    def has_work(self) -> bool:
        """Whether a run can start now. Proposes the next trial if need be."""
        while self._can_propose and not (self._ready and self._ready[0][0][:2] <= (self._can_propose[0][0], False)):
            self._follow(heapq.heappop(self._can_propose)[2])
        return bool(self._ready)

    def catch_up(self) -> None:
        """Propose again the trials that are finished, though no stored proposal leads to them."""
        placed, tried = {place.run_id for place in self.places}, set[int]()
        if all(run.phase == "final" or run_id in placed for run_id, run in self.records.items()):
            return
        while fresh := [entry for entry in self._can_propose if id(entry[2]) not in tried]:
            self._can_propose.remove(fresh[0])
            heapq.heapify(self._can_propose)
            self._follow(search := fresh[0][2])
            if any(own.study.wanted and own.finished < len(own.trials) for own in search.members):
                tried.add(id(search))

    def _follow(self, search: Search) -> None:
        search.propose()
        self._advance(search)
        self._look()

    def take(self) -> Job | None:
        return heapq.heappop(self._ready)[2] if self.has_work() else None

    def finish(self, record: Record) -> None:
        run_id = record.run_id
        self.records[run_id] = record
        self._open.discard(run_id)
        for phase in self._phases.pop(run_id, []):
            self._done[phase] += 1
        for job in self._followers.pop(run_id, []):
            self._queue(job)
        for search in self._waiting.pop(run_id, []):
            self._advance(search)
        self._look()

    # Replicates and their final runs.

    def _add_replicate(self) -> None:
        replicate, self.seeds = self.seeds, self.seeds + 1
        cells, studies = self.plan.cells_of(replicate), self.plan.studies_of(replicate)
        self._wanted["final"] += sum(cell.wanted for cell in cells)
        tuned = {cell.name for study in studies for cell in study.cells}
        for cell in cells:
            if cell.name not in tuned:
                self._add_final(cell, None, {}, replicate)
        if replicate == 0 or self.plan.space.repeat:
            self.studies += studies
            self._wanted["tune"] += sum(study.trials for study in studies if study.wanted)
            for search in self._searches(studies):
                self.searches.append(search)
                self._advance(search)
        else:
            for study, best in self._best.items():
                for cell in study.cells:
                    self._add_final(cell, study, best, replicate)

    def _look(self) -> None:
        """Once all that is planned has ended, ask whether more seeds are needed."""
        for job in map(self._identify, self._probes.needed(self.records)):
            if job.place.run_id not in self.records and job.place.run_id not in self._open:
                self._open.add(job.place.run_id)
                self._queue(job)
        while self._enough_seeds and not self._open and not self._can_propose:
            runs = self._runs()
            hopeless = not any(run.status == "ok" and run.phase == "final" for run in runs)
            room = self.seeds < self.plan.space.most_seeds
            if room and (self._has_begun(self.seeds) or not (hopeless or self._enough_seeds(self.seeds, runs))):
                self._add_replicate()
            else:
                self._enough_seeds = None

    def _has_begun(self, replicate: int) -> bool:
        studies = self.plan.studies_of(replicate)
        if self.plan.space.repeat and studies:
            return any((study.id, 0) in self.proposals for study in studies if study.wanted)
        best = {cell.name: params for study, params in self._best.items() for cell in study.cells}
        jobs = (
            self.plan.final(c, None, best.get(c.name, {}), replicate) for c in self.plan.cells_of(replicate) if c.wanted
        )
        return any(self._identify(job).place.run_id in self.records for job in jobs)

    def _runs(self) -> list[Record]:
        """The finished trials and the wanted final runs, in an order that does not depend on when they ended."""
        cells = {cell.name: (index, cell) for index, cell in enumerate(self.plan.cells) if cell.wanted}
        places = [place for place in self.places if place.phase == "final" and place.cell in cells]
        trials = (job for search in self.searches for own in search.members for job in own.trials[: own.finished])
        return [self.records[job.place.run_id].at(job.place, job.levels) for job in trials] + [
            self.records[place.run_id].at(place, cells[place.cell][1].levels)
            for place in sorted(places, key=lambda place: (place.replicate or 0, cells[place.cell][0]))
        ]

    def _add_final(self, cell: Cell, study: Study | None, params: Settings, replicate: int) -> None:
        self._add(self._identify(self.plan.final(cell, study, params, replicate)), cell.wanted)

    # The queue.

    def _add(self, job: Job, wanted: bool) -> None:
        place = job.place
        if wanted or place.run_id in self.records:
            self.places.append(place)
        if not wanted:
            return
        self.wanted.append(job)
        self._probes.planned(job)
        if place.run_id in self.records:
            self._done[place.phase] += 1
            return
        self._phases[place.run_id].append(place.phase)
        if place.run_id not in self._open:
            self._open.add(place.run_id)
            leader = self._trained_by.setdefault(job.training, place.run_id) if job.training else place.run_id
            if leader != place.run_id and leader in self._open:
                self._followers[leader].append(job)
            else:
                self._queue(job)

    def _queue(self, job: Job) -> None:
        place, replicate = job.place, job.place.replicate or 0
        if place.trial is None:
            order = (replicate if self.plan.space.repeat else 0, True, replicate, digest(place.cell))
        else:
            order = (replicate, False, place.trial, digest(place.cell))
        heapq.heappush(self._ready, (order, next(self._tickets), job))

    # Studies.

    def _searches(self, studies: list[Study]) -> list[Search]:
        studies = sorted(studies, key=lambda study: digest(study.name))
        if not studies or self.plan.space.tune.sampler != "gp":
            return [LoneSearch(study, self) for study in studies]
        from orchestrator._planning.joint_search import joint_searches  # which imports SciPy

        return joint_searches(studies, self)

    def _advance(self, search: Search) -> None:
        if (need := search.advance()) and need.run_id:
            self._waiting[need.run_id].append(search)
        elif need:
            heapq.heappush(self._can_propose, (search.members[0].study.replicate or 0, next(self._tickets), search))

    def save_proposal(self, study_id: str, number: int, proposal: Proposal) -> None:
        self.proposals[study_id, number] = proposal
        self._save_proposal(study_id, number, proposal)

    def add_trial(self, job: Job, wanted: bool) -> Job:
        self._add(job := self._identify(job), wanted)
        return job

    def conclude(self, study: Study, chosen: Settings | None) -> None:
        if chosen is not None:
            self._best[study] = chosen
            replicates = range(self.seeds) if study.replicate is None else [study.replicate]
            for cell, replicate in itertools.product(study.cells, replicates):
                self._add_final(cell, study, chosen, replicate)
        elif study.wanted:
            self.failed_studies.append(study)
