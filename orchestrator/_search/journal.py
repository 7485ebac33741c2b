"""The studies as a file that optuna-dashboard opens."""

from __future__ import annotations

import json
from typing import Any

from orchestrator._storage.snapshot import Snapshot


def write_studies(snapshot: Snapshot) -> None:
    """As an Optuna journal, which is a line of JSON for each operation."""
    if not snapshot.manifest.studies:
        return
    import optuna
    from optuna.storages.journal import BaseJournalBackend

    from orchestrator._search.optuna_terms import Terms

    class Journal(BaseJournalBackend):
        def append_logs(self, logs: list[dict[str, Any]]) -> None:
            lines.extend(map(json.dumps, logs))

        def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
            return [json.loads(line) for line in lines[log_number_from:]]

    lines: list[str] = []
    storage, studies = optuna.storages.JournalStorage(Journal()), {}
    for name, planned in snapshot.manifest.studies.items():
        terms = Terms(planned.params, snapshot.manifest.space.metric)
        studies[name] = optuna.create_study(storage=storage, study_name=name, direction=terms.direction), terms
    for run in snapshot.trials:
        study, terms = studies[run.study or ""]
        if terms.distributions.keys() <= run.params.keys():
            study.add_trial(terms.trial(run.params, run, penalise=False))
    snapshot.store.write("studies.log", "".join(f"{line}\n" for line in lines).encode())
