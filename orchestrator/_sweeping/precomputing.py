"""The objective's hook `precompute`: work that many runs share, done once for the whole cluster."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fewsweep_io.errors import InputError
from orchestrator._planning.bundles import Bundle
from orchestrator._planning.importing import checked_call
from orchestrator._planning.plan import Plan
from orchestrator._running.context import Context
from orchestrator._storage.ids import digest


def precomputed(plan: Plan, context: Context, progress: Callable[[str, int, int], None]) -> Context:
    """The context, in which each dataset takes the hook's files along to other nodes."""
    if (hook := plan.objective.hooks.precompute) is None:
        return context
    datasets = dict(context.datasets)
    for data in plan.datasets:
        if data.bundle is not None and data.bundle.entry == ".":
            files = checked_call(hook, plan.resolved_on(data), data.bundle.root, progress)
            datasets[data.fingerprint] = data.name, _with_files(data.bundle, [Path(file) for file in files or ()])
    return replace(context, datasets=datasets)


def _with_files(bundle: Bundle, files: list[Path]) -> Bundle:
    versions = {}
    for file in files:
        if not (file.is_relative_to(bundle.root) and file.is_file()):
            raise InputError(f"The objective's precompute returned {file}, which is no file in {bundle.root}.")
        versions[file.relative_to(bundle.root).as_posix()] = file.stat().st_mtime_ns
    if not versions:
        return bundle
    return replace(bundle, names=tuple(dict.fromkeys([*bundle.names, *versions])), key=digest([bundle.key, versions]))
