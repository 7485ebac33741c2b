"""The objective of an output folder, for what it adds to the report."""

from __future__ import annotations

from dataclasses import replace

from fewsweep_io.errors import InputError
from orchestrator._planning.meanings import meanings
from orchestrator._planning.objective import Objective
from orchestrator._storage.snapshot import Snapshot
from orchestrator.hooks import Hooks


def report_hooks(snapshot: Snapshot) -> Hooks | None:
    """None if the objective has hooks for the report, but cannot be imported on this machine."""
    if not snapshot.manifest.report_hooks:
        return Hooks()
    try:
        return Objective(snapshot.manifest.space.objective, snapshot.objective_folder).hooks
    except InputError:
        return None


def with_all_meanings(snapshot: Snapshot) -> Snapshot:
    """Where the folder does not hold all that the objective says about factors and metrics, the objective is asked."""
    manifest = snapshot.manifest
    if manifest.meanings.complete or not manifest.report_hooks or (hooks := report_hooks(snapshot)) is None:
        return snapshot
    return replace(snapshot, manifest=manifest.but(meanings=meanings(manifest.space, hooks)[0]))
