"""Null studies made of real trainings: many runs of one cell, dealt out at random to the cells of a study."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.verdicts.worlds import Grid, Outcome, judged, outcome
from orchestrator._statistics.runs import FinalRun, RunTable

EVIDENCE = Path(__file__).parents[2] / "docs" / "evidence"


def pools() -> dict[str, np.ndarray]:
    """The test scores of each cell of identical-runs.yaml, around their own mean."""
    runs = pd.read_csv(EVIDENCE / "identical-runs-runs.csv")
    return {name: (scores - scores.mean()).to_numpy() for name, scores in runs.groupby("learner")["test_top1"]}


def null_studies(scores: list[np.ndarray], grid: Grid, replicates: int, studies: int, seed: int = 0) -> Outcome:
    """Each level of the first factor draws from its own pool of `scores`, in turn.

    The draws are with replacement. Without, a study that takes much of a pool would be balanced for it.
    """
    rng, found = np.random.default_rng(seed), []
    for _ in range(studies):
        drawn = [(code, y) for code in grid.codes for y in rng.choice(scores[code[0] % len(scores)], replicates)]
        runs = [FinalRun(code, index, str(index), {"y": y}) for index, (code, y) in enumerate(drawn)]
        found.append(judged(RunTable(grid.design, runs)))
    return outcome(found, np.zeros(grid.changes.shape[1]))
