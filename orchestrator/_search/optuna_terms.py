"""Parameters and runs as Optuna sees them. Importing this imports Optuna, which takes a while."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from orchestrator._search.history import reports
from orchestrator._storage.records import Record, Settings
from search_spaces import Metric, Param, same, spelled

optuna.logging.set_verbosity(optuna.logging.ERROR)


class Terms:
    def __init__(self, params: Mapping[str, Param], metric: Metric) -> None:
        self._metric = metric
        self.direction: Any = "maximize" if metric.mode == "max" else "minimize"
        self._choices = {
            name: list(zip(param.choices, _keys(param.choices), strict=True))
            for name, param in params.items()
            if param.choices is not None
        }
        self.distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution([key for _, key in self._choices[name]])
            if name in self._choices
            else (IntDistribution if param.integer else FloatDistribution)(param.low, param.high, log=param.log)
            for name, param in sorted(params.items())
        }

    def point(self, asked: Mapping[str, Any]) -> Settings:
        """The values that Optuna means."""
        chosen = {name: choice for name, pairs in self._choices.items() for choice, key in pairs if key == asked[name]}
        return {**asked, **chosen}

    def trial(self, point: Settings, record: Record, penalise: bool) -> FrozenTrial:
        """With `penalise`, a run without a result is the worst, so that TPE avoids its region."""
        value = record.score(self._metric.select)
        if value is None and penalise and record.status != "pruned":
            value = -math.inf if self._metric.mode == "max" else math.inf
        unfinished = TrialState.PRUNED if record.status == "pruned" else TrialState.FAIL
        keys = {name: key for name, pairs in self._choices.items() for c, key in pairs if same(c, point[name])}
        return create_trial(
            state=unfinished if value is None else TrialState.COMPLETE,
            value=value,
            params={name: keys.get(name, point[name]) for name in self.distributions},
            distributions=self.distributions,
            intermediate_values=dict(enumerate(reports(record, self._metric.select))),
            user_attrs={"run_id": record.run_id},
        )


def _keys(choices: list[Any]) -> list[Any]:
    """Optuna takes no list for a choice, and cannot tell 1 from true. Such choices go by their spelling."""
    if any(isinstance(choice, list) for choice in choices) or len(set(choices)) < len(choices):
        return [spelled(choice) for choice in choices]
    return choices
