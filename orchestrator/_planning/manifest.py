"""The plan as it is stored in sweep.json."""

from __future__ import annotations

import os
from pathlib import Path

from orchestrator._planning.agenda import Agenda
from orchestrator._storage.manifest import Manifest, PlannedCell, PlannedData, PlannedStudy
from orchestrator._storage.text import encodable


def manifest(
    agenda: Agenda, space_name: str, budget: str | None, command: str, assignments: list[str], out: Path | None
) -> Manifest:
    plan, objective, hooks = agenda.plan, agenda.plan.objective, agenda.plan.objective.hooks
    failed = set(agenda.failed_studies)
    texts = {
        "space_name": space_name,
        "command": command,
        "assignments": assignments,
        "notes": plan.notes,
        "warnings": plan.warnings,
        "objective_folder": str(objective.root),
        "objective_sources": objective.sources,
        "objective_folder_from_out": out and os.path.relpath(objective.root, out),
    }
    return Manifest(
        **encodable(texts),
        space=plan.space,
        budget=budget,
        idle_settings=plan.idle,
        exports=hooks.export is not None,
        report_hooks=[name for name in ("caveats", "figures") if getattr(hooks, name)],
        code_version=objective.version,
        equal_versions=objective.equal_versions,
        setting_types={name: kind.__name__ for name, kind in hooks.setting_types.items()},
        meanings=plan.meanings,
        seeds=agenda.seeds,
        shared_seeds=plan.shared_seeds,
        datasets=[
            PlannedData(**encodable({key: getattr(data, key) for key in PlannedData.model_fields}))
            for data in plan.datasets
            if data.name
        ],
        cells=_cells(agenda),
        studies={
            study.name: PlannedStudy(
                id=study.id,
                trials=study.trials,
                wanted=study.wanted,
                cells_without_runs=[cell.name for cell in study.cells] if study in failed else [],
                replicate=study.replicate,
                params=study.params,
            )
            for study in agenda.studies
        },
        places=agenda.places,
    )


def _cells(agenda: Agenda) -> dict[str, PlannedCell]:
    plan, replicates = agenda.plan, range(agenda.seeds if "split" in agenda.plan.space.repeat else 1)
    cells = {c.name: PlannedCell(levels=c.levels, wanted=c.wanted) for n in replicates for c in plan.cells_of(n)}
    for study in agenda.studies:
        cells.setdefault(study.cell.name, PlannedCell(levels=study.cell.levels, wanted=False, tuning_only=True))
    return cells
