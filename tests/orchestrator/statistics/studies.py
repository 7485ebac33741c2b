"""Studies made up of numbers alone, with no folder."""

import numpy as np
from orchestrator._statistics.evidence import Evidence

from search_spaces import Space

FACTORS = {"a": ["x", "y", "z"], "b": [False, True], "c": [False, True]}


def judged(score, seeds=5, noise=0.01, curve=None, keep=lambda levels, seed: True, metric="y", rng=0, **space):
    """`score(seed, **levels)` is a run's true score, and `curve(**levels)` its reports by step."""
    space = Space(**{"factors": FACTORS, "seeds": seeds, "metric": {"select": metric}, **space})
    rng, runs = np.random.default_rng(rng), []
    for index, levels in enumerate(space.cells()):
        for seed in range(space.seeds):
            points = curve(**levels) if curve else {}
            run = {
                "run_id": f"{index}/{seed}",
                "cell": str(index),
                "levels": levels,
                "seed": seed,
                "metrics": {metric: score(seed=seed, **levels) + rng.normal(0, noise)},
                "curve": [{"step": step, metric: value + rng.normal(0, noise)} for step, value in points.items()],
            }
            runs += [run] if keep(levels, seed) else []
    return Evidence(space, {"conditions": space.conditions}, runs, metric)


def table(*arguments, **options):
    return judged(*arguments, **options).effects.averaged.frame
