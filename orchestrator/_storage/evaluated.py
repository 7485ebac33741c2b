"""The metrics that `fewsweep evaluate` has added to a sweep's runs. They lie beside the records, which never change."""

from __future__ import annotations

from orchestrator._storage.records import Numbers, Stored
from orchestrator._storage.store import Store

EVALUATIONS, EVALUATED = "evaluations", "evaluated"


class Evaluated(Stored):
    command: str
    time: float
    metrics: dict[str, Numbers]  # for each metric, its values by run id. None where the evaluation failed


def evaluated_metrics(store: Store) -> dict[str, Numbers]:
    """By run id. All values of one metric come from the latest evaluation that has it."""
    by_metric: dict[str, Numbers] = {}
    for one in sorted(store.load_folder(EVALUATED, r"[0-9a-f]+", Evaluated).values(), key=lambda one: one.time):
        by_metric |= one.metrics
    by_run: dict[str, Numbers] = {}
    for name, values in by_metric.items():
        for run_id, value in values.items():
            by_run.setdefault(run_id, {})[name] = value
    return by_run
