"""The report as one HTML file that needs nothing else. Its markup, styles and script are in page_source/."""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from orchestrator._report import caveats, findings
from orchestrator._report.figures import Picture
from orchestrator._report.formats import Table
from orchestrator._report.names import Names
from orchestrator._report.page_data import script_data
from orchestrator._storage.amounts import duration, tally
from orchestrator.analysis import Analysis
from search_spaces import dump, spelled

_SOURCE = Path(__file__).with_name("page_source")
_PHASES = {"tune": "tuning trials", "final": "final runs"}
_ORIGINS = {
    "objective_name": "objective",
    "code_version": "code version",
    "data_name": "data",
    "data_fingerprint": "data fingerprint",
    "package_versions": "package versions",
    "cpu_threads": "threads of a run",
}


def _choices(analysis: Analysis) -> list[dict[str, Any]]:
    """Each factor with its levels, for a reader who has not seen the space."""
    design, names = analysis.design, Names(analysis)
    return [
        {
            "name": names.factor(factor),
            "key": key,
            "meaning": names.meaning(key),
            "condition": design.is_condition(factor),
            "levels": [
                {"name": names.level(factor, i), "key": spelled(level), "meaning": names.level_meaning(factor, i)}
                for i, level in enumerate(levels)
            ],
        }
        for factor, (key, levels) in enumerate(design.factors.items())
    ]


def _measures(analysis: Analysis) -> list[tuple[str, str, str]]:
    """The metrics and the tuned parameters: display name, own name and meaning."""
    names = Names(analysis)
    roles = {analysis.select: "Chooses the parameters and the best cell.", analysis.metric: "The reported score."}
    roles |= dict.fromkeys(analysis.space.tune.params, "Tuned.")
    return [(names.of(key), key, f"{role} {names.meaning(key)}") for key, role in roles.items()]


def _costs(analysis: Analysis) -> list[tuple[str, int, str, str]]:
    """A training that runs share counts once."""
    runs = pd.DataFrame(
        [
            (run.run_id, run.phase, run.device, run.seconds - (run.shared_seconds or 0), run.peak_memory_mb)
            for run in analysis.snapshot.current
            if run.seconds is not None
        ],
        columns=["run_id", "phase", "device", "seconds", "peak_memory_mb"],
    )
    return [
        (f"{_PHASES[phase]} on {device}", len(rows), duration(rows["seconds"].sum()), f"{peak:,.0f} MB")
        for (phase, device), rows in runs.drop_duplicates("run_id").dropna().groupby(["phase", "device"], sort=False)
        for peak in [rows["peak_memory_mb"].max()]
    ]


def _origins(analysis: Analysis) -> dict[str, list[str]]:
    runs = analysis.snapshot.current
    found = {
        heading: list(dict.fromkeys(str(value) for run in runs if (value := getattr(run, key)) is not None))
        for key, heading in _ORIGINS.items()
    }
    found["notes on the data"] = [note for data in analysis.manifest.datasets for note in data.notes]
    found["notes on the plan"] = analysis.manifest.notes
    if times := [time for run in runs for time in (run.started_at, run.finished_at) if time]:
        first, last = pd.to_datetime([min(times), max(times)], unit="s")
        found["time"] = [f"{first:%F %R} to {last:%F %R} UTC"]
    return {heading: values for heading, values in found.items() if values}


def render(
    analysis: Analysis,
    tables: Mapping[str, Table],
    files: Mapping[str, Mapping[str, bytes]],
    pictures: Sequence[Picture],
) -> bytes:
    """`files` holds each table in each of its formats."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_SOURCE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.tests["finite"] = lambda value: value is not None and math.isfinite(value)
    snapshot = analysis.snapshot
    page = environment.get_template("page.html").render(
        title=analysis.space.title or f"Ablation study: {analysis.manifest.space_name}",
        description=analysis.space.description,
        manifest=analysis.manifest,
        progress=tally(snapshot.counts()),
        findings=findings.findings(analysis),
        caveats=caveats.caveats(analysis),
        choices=_choices(analysis),
        measures=_measures(analysis),
        tables=tables,
        files=files,
        pictures={picture.name: picture for picture in pictures},
        costs=_costs(analysis),
        failures=snapshot.failures(),
        failed_studies=snapshot.failed_studies,
        origins=_origins(analysis),
        space=dump(snapshot.manifest.space),
        data=script_data(analysis, tables["cells"]),
        style=(_SOURCE / "page.css").read_text(encoding="utf-8"),
        script=(_SOURCE / "page.js").read_text(encoding="utf-8"),
    )
    return page.encode(errors="replace")
