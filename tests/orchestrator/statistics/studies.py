"""Studies made up of numbers alone, with no folder."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd

from orchestrator._statistics.curves import Curves
from orchestrator._statistics.design import Design
from orchestrator._statistics.effects import effects
from orchestrator._statistics.frames import effects_frame
from orchestrator._statistics.runs import FinalRun, RunTable
from orchestrator._statistics.scales import Scale
from search_spaces import Space

FACTORS = {"a": ["x", "y", "z"], "b": [False, True], "c": [False, True]}
SWITCH = {"b": [False, True]}
SCALE = Scale("y")


def study(score, seeds=5, noise=0.01, *, shared=False, curve=None, keep=None, rng=0, factors=FACTORS, **design):
    """`score(seed, **levels)` is a run's true score, or None if it fails. `curve(**levels)` is its reports by step."""
    cells = Space(factors=factors, design="fractional" if design.get("fractional") else "full").cells()
    design, rng, runs, failed = Design(factors, **design), np.random.default_rng(rng), [], Counter()
    for (index, levels), seed in itertools.product(enumerate(cells), range(seeds)):
        code, truth, luck = design.code(levels), score(seed=seed, **levels), rng.normal(0, noise)
        points = [
            {"step": step, "y": y + rng.normal(0, noise)} for step, y in (curve(**levels) if curve else {}).items()
        ]
        if truth is None:
            failed[code] += 1
        elif keep is None or keep(levels, seed):
            block = seed if shared else index * seeds + seed
            runs.append(FinalRun(code, block, f"{index}/{seed}", {"y": truth + luck}, points))
    return RunTable(design, runs, failed)


def judged(table, scale=SCALE, curves=("y", 1)):
    """As effects.parquet."""
    found = effects(table, scale, Curves(table, *curves))
    return effects_frame(table.design, "y", [*found.mains, *found.interactions])


def rows(table):
    names, level = table.design.names, table.design.level
    return pd.DataFrame(
        {name: level(factor, run.code[factor]) for factor, name in enumerate(names)}
        | {"seed": run.block, **run.metrics}
        for run in table.runs
    )
