"""The plan, as it is printed before any run starts."""

from __future__ import annotations

from collections import Counter

from orchestrator._storage.amounts import tally
from orchestrator._sweeping.ledger import Ledger
from orchestrator._sweeping.request import Request


def announce(request: Request, ledger: Ledger) -> None:
    plan, agenda, counts = request.plan, ledger.agenda, ledger.agenda.counts()
    cells, studies = (sum(part.wanted for part in parts) for parts in (plan.cells, agenda.studies))
    budget = f"budget {request.budget}" if request.budget else "as written"
    seeds = f"{agenda.seeds} seeds"
    if plan.space.auto_seeds:
        seeds += f" so far (at most {plan.space.most_seeds})"
    print(f"Space   {request.name}, {budget}: {cells:,} cells × {seeds}, {studies:,} studies")
    for note in plan.notes:
        print(f"        {note}")
    for data in plan.datasets:
        if data.name:
            print(f"Data    {data.name}", *data.notes, sep="\n        ")
    to_do = sum(planned - done for done, planned in counts.values())
    print(f"Runs    {tally(counts)} done; {to_do:,} to do\nOutput  {request.store.name}")
    stored = {run_id for run_id, record in agenda.records.items() if not record.is_probe}
    if old := len(stored - {place.run_id for place in agenda.places}):
        print(f"        {old:,} stored runs are not in this plan, and are kept in superseded.parquet")
    notes = [*ledger.repairs, *ledger.snapshot().warnings()]
    print(*(f"Note    {line}\n" for line in notes), sep="", end="", flush=True)


def list_runs(request: Request, ledger: Ledger) -> None:
    wanted = ledger.snapshot().wanted
    trials = Counter(run.study for run in wanted if run.phase == "tune")
    finals = Counter(run.cell for run in wanted if run.phase == "final")
    for study in ledger.agenda.studies:
        if study.wanted:
            print(f"study {trials[study.name]}/{study.trials}  {study.name}: {', '.join(study.params)}")
    for cell in request.plan.cells:
        if cell.wanted:
            print(f"cell  {finals[cell.name]}/{ledger.agenda.seeds}  {cell.name}")
