"""Joins a request to its output folder: what is left to do, and the files that say what is done."""

from __future__ import annotations

from functools import partial

from orchestrator._planning.agenda import Agenda
from orchestrator._planning.journal import write_studies
from orchestrator._planning.manifest import manifest
from orchestrator._planning.plan import Plan
from orchestrator._storage import tables
from orchestrator._storage.manifest import Manifest
from orchestrator._storage.records import Proposal, Record
from orchestrator._storage.snapshot import Snapshot
from orchestrator._storage.store import MANIFEST, RESOLVED_SPACE
from orchestrator._sweeping.request import Request
from search_spaces import dump


def _enough_seeds(plan: Plan, replicates: int, finals: list[Record]) -> bool:
    # Imported here, since a sweep with a fixed number of seeds starts faster without SciPy.
    from orchestrator._statistics import runs, scales, stopping

    metric = plan.space.metric.report
    table = runs.tabulate(plan.space, plan.meanings, finals, metric, replicates)
    return stopping.settled(table, scales.scale(plan.space, plan.meanings, metric, table.values(metric)))


class Ledger:
    """Only the holder of the output's lock may be `writing`."""

    def __init__(self, request: Request, writing: bool) -> None:
        self._request, self._store, self._writing = request, request.store, writing
        records, proposals = self._store.records(), self._store.proposals()
        request.plan.recognise_data(records.values(), self._store.load(MANIFEST, Manifest))
        request.plan.keep_design(records.values())
        self.repairs = self._set_damaged_aside() if writing else []
        if writing:
            self._store.tidy(records)
        self.agenda = self._agenda(records, proposals)
        if request.options.retry_failed:
            self._retire_failures()
            self.agenda = self._agenda(records, proposals)

    def _agenda(self, records: dict[str, Record], proposals: dict[tuple[str, int], Proposal]) -> Agenda:
        save = self._store.save_proposal if self._writing else lambda *_: None
        plan = self._request.plan
        return Agenda(plan, records, proposals, save, partial(_enough_seeds, plan))

    def _set_damaged_aside(self) -> list[str]:
        notes = []
        for name, problem in sorted(self._store.damaged.items()):
            self._store.set_aside(name)
            notes.append(f"{name} is damaged: it {problem}. It is moved to damaged/, and made again if it is needed.")
        return notes

    def _retire_failures(self) -> None:
        records = self.agenda.records
        for run_id in self.agenda.wanted_ids & records.keys():
            if records[run_id].failed:
                record = records.pop(run_id)
                if self._writing:
                    self._store.retire(record)

    def read_again(self) -> None:
        """After an interruption, which may have left the agenda half-way through a change."""
        self.agenda = self._agenda(self._store.records(), self._store.proposals())

    def snapshot(self) -> Snapshot:
        request = self._request
        described = manifest(
            self.agenda, request.name, request.budget, request.command, request.options.set, self._store.folder
        )
        return Snapshot(self._store, described, self.agenda.records)

    def save_manifest(self) -> None:
        self._store.save(MANIFEST, self.snapshot().manifest)

    def save_plan(self) -> None:
        self.save_manifest()
        plan = self._request.plan
        space = plan.space.model_copy(update={"shared_seeds": plan.shared_seeds})
        self._store.write(RESOLVED_SPACE, dump(space).encode(errors="backslashreplace"))

    def save_tables(self) -> Snapshot:
        snapshot = self.snapshot()
        self._store.save(MANIFEST, snapshot.manifest)
        tables.write(snapshot)
        write_studies(snapshot)
        return snapshot
