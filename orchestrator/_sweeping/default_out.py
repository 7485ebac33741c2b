"""The output folder of a sweep that names none."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path

from fewsweep_io.errors import InputError
from orchestrator._planning.plan import Plan
from orchestrator._storage.store import MANIFEST, Store


def default_out(plan: Plan, name: str, budget: str | None) -> str:
    """Named after the data, unless a sweep of the same data under an earlier name has its folder there."""
    data = list(plan.space.datasets) or [plan.datasets[0].name or ""]
    out = Path("results", re.sub(r"[^\w.]+", "-", "-".join(filter(None, [name, *data, budget]))).strip("-"))
    if out.exists() or not plan.datasets[0].name:
        return str(out)
    for path in sorted(out.parent.glob(f"*/{MANIFEST}")):
        with contextlib.suppress(InputError, OSError):
            if _is_for_the_same_data(Store(str(path.parent)), plan, name, budget):
                return str(path.parent)
    return str(out)


def _is_for_the_same_data(store: Store, plan: Plan, name: str, budget: str | None) -> bool:
    manifest = store.manifest()
    if (manifest.space_name, manifest.budget) != (name, budget) or "--out" in manifest.command:
        return False
    stored = [(data.file_name, data.fingerprint) for data in manifest.datasets if data.fingerprint]
    if not stored:  # then the runs tell
        runs = (store.record(place.run_id) for place in manifest.places)
        stored = [(run.data_name, run.data_fingerprint) for run in itertools.islice(filter(None, runs), 1)]
    return len(stored) == len(plan.datasets) and all(any(data.was(*old) for old in stored) for data in plan.datasets)
