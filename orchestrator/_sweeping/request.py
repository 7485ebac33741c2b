"""From the command line to a checked plan and its output folder."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import search_spaces
from fewsweep_io.errors import InputError
from orchestrator._planning.plan import Plan
from orchestrator._running.command import command_of, objective_of
from orchestrator._running.execute import Context
from orchestrator._storage.store import MANIFEST, Store, without_secrets


class Request:
    """All bad input is found on construction, before Ray starts or anything is written."""

    def __init__(self, options: argparse.Namespace, command: str) -> None:
        self.options, self.command = options, without_secrets(command)
        path = search_spaces.locate(options.space)
        written, self.budget = search_spaces.read(path, options.budget)
        written = search_spaces.with_data(written, options.data)
        space = search_spaces.with_arguments(written, options.set, options.seeds, options.trials)
        only = search_spaces.selection(space, options.only)
        beside = None if path.parent == search_spaces.BUILT_IN else path.resolve().parent
        objective = objective_of(space, beside)
        self.name, self.plan = path.stem, Plan(space, objective, None, only, beside is None)
        self.plan.find_idle(search_spaces.assigned(space, options.set), written)
        self.store = Store(options.out or self._default_out())
        self.store.check_ours()

    def _default_out(self) -> str:
        """Named after the data, unless a sweep of the same data under an earlier name has its folder there."""
        space, datasets = self.plan.space, self.plan.datasets
        out = self._folder_for(list(space.datasets) if space.datasets else [datasets[0].name])
        if out.exists() or not datasets[0].name:
            return str(out)
        for path in sorted(out.parent.glob(f"*/{MANIFEST}")):
            with contextlib.suppress(InputError, OSError):
                if self._is_for_the_same_data(Store(str(path.parent))):
                    return str(path.parent)
        return str(out)

    def _folder_for(self, data: Sequence[str | None]) -> Path:
        name = "-".join(filter(None, [self.name, *data, self.budget]))
        return Path("results", re.sub(r"[^\w.]+", "-", name).strip("-"))

    def _is_for_the_same_data(self, store: Store) -> bool:
        manifest = store.manifest()
        if (manifest.space_name, manifest.budget) != (self.name, self.budget) or "--out" in manifest.command:
            return False
        stored = [(data.file_name, data.fingerprint) for data in manifest.datasets if data.fingerprint]
        if not stored:  # then the runs tell
            runs = (store.record(place.run_id) for place in manifest.places)
            stored = [(run.data_name, run.data_fingerprint) for run in itertools.islice(filter(None, runs), 1)]
        datasets = self.plan.datasets
        return len(stored) == len(datasets) and all(any(data.was(*old) for old in stored) for data in datasets)

    def context(self) -> Context:
        plan, options = self.plan, self.options
        objective, metric = plan.objective, plan.space.metric
        return Context(
            objective_name=objective.name,
            code=objective.code,
            modules=objective.modules(plan.variants()),
            sources=objective.sources,
            code_version=objective.version,
            datasets={data.fingerprint: (data.name, data.bundle) for data in plan.all_data},
            select=metric.select,
            report=metric.report,
            sign=1 if metric.mode == "max" else -1,
            checkpoint_every=options.checkpoint_every,
            timeout=options.timeout,
            threads=options.cpus_per_trial,
            working_directory=Path.cwd(),
            command=command_of(objective),
            needs_gpus=bool(options.gpus_per_trial),
        )
