"""Tables of tuning: each parameter's range, the values that were tried, and the one that was chosen."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd

from orchestrator._report.formats import Entry, Table
from orchestrator._report.method import joined
from orchestrator._report.names import Names
from orchestrator._report.units import MISSING, Units, listing
from orchestrator.analysis import Analysis
from search_spaces import Param, spelled

_MOST_VALUES = 8


def tuning_tables(analysis: Analysis) -> dict[str, Table]:
    return {} if analysis.trials.empty else {"parameters": _parameters(analysis), "studies": _studies(analysis)}


def _value(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else spelled(value)


def _values(values: Iterable[Any]) -> str:
    values = list(values)
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return listing(list(dict.fromkeys(map(_value, values))), _MOST_VALUES)
    texts = list(dict.fromkeys(map(_value, sorted(values))))
    return ", ".join(texts) if len(texts) <= _MOST_VALUES else f"{len(texts):,} values from {texts[0]} to {texts[-1]}"


def _range(param: Param) -> str:
    if param.choices:
        return f"one of {listing([spelled(choice) for choice in param.choices], _MOST_VALUES)}"
    return f"{_value(param.low)} to {_value(param.high)}{', log scale' if param.log else ''}"


def _advice(name: str, row: Any) -> str:
    def at(count: int, end: str, verb: str) -> str:
        cure = f"{verb} tune.params.{name}.{end} in the space, if the setting allows it"
        return f"At the {end} end in {count} of {row.studies}: {cure}." if count else ""

    return joined(at(row.best_at_low, "low", "lower"), at(row.best_at_high, "high", "raise")) or MISSING


def _parameters(analysis: Analysis) -> Table:
    names, studies, rows = Names(analysis), analysis.manifest.studies, []
    by_name = dict(list(analysis.trials.groupby("parameter")))
    for row in analysis.sensitivity.itertuples():
        name, trials = row.parameter, by_name[row.parameter]
        ranges = dict.fromkeys(_range(studies[study].params[name]) for study in trials["study"].unique())
        texts = [
            name if names.of(name) == name else f"{names.of(name)} ({name})",
            "; ".join(ranges),
            _values(trials["value"]),
            _values(trials.loc[trials["best"], "value"]),
            _advice(name, row),
        ]
        explained = MISSING if pd.isna(row.explained) else f"{row.explained:.0%}"
        rows.append([*map(Entry, texts), Entry(explained, row.explained)])
    caption = (
        f"Each study chose the trial with the best {names.select}. Influence: the share of the differences between a "
        "study's trials that this parameter alone explains. It describes the trials that were tried, and is no test."
    )
    return Table(
        caption, ["parameter", "range", "tried", "chosen", "advice", "influence"], rows, 5, analysis.sensitivity
    )


def _studies(analysis: Analysis) -> Table:
    names, units, rows = Names(analysis), Units.of(analysis.select, analysis.trials["score"]), []
    for (study, name), trials in analysis.trials.groupby(["study", "parameter"], sort=False):
        for best in trials[trials["best"]].itertuples():
            chosen = f"{_value(best.value)} (at the {best.bound} end)" if best.bound else _value(best.value)
            param = analysis.manifest.studies[study].params[name]
            texts = [study.replace(",", ", "), names.of(name), _range(param), _values(trials["value"]), chosen]
            rows.append([*map(Entry, texts), Entry(units.number(best.score), best.score)])
    header = ["study", "parameter", "range", "tried", "chosen", units.heading(names.select)]
    frame = analysis.trials[analysis.trials["best"]].drop(columns=["position", "best"])
    return Table("What each study tried and chose, with the score of its best trial.", header, rows, 5, frame)
