"""Under `repeat: [split]`, would a split for each balanced fraction of the cells decide more than one for all?

Each stored sweep gives its cells' means, and their covariance from split to split. Studies are drawn from those.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.verdicts.real_runs import EVIDENCE
from benchmarks.verdicts.worlds import SCALE
from orchestrator._statistics.best import contests
from orchestrator._statistics.design import Design
from orchestrator._statistics.effects import between, effects
from orchestrator._statistics.runs import FinalRun, RunTable
from orchestrator._statistics.verdicts import CLAIMS

# Each sweep's factors, with levels for which a balanced fraction exists, and the number of fractions.
SWEEPS = {
    "cub-ablation": ({"batch_folding": None, "localizer": ["none", "few_shot"], "covariance_pooling": None}, 2),
    "cub-resnet": ({"localizer": ["none", "few_shot"], "covariance_pooling": None}, 2),
    "pretrained": ({"backbone": None, "learner": None}, 3),
}


def _stored(name: str) -> tuple[Design, list[tuple[int, ...]], np.ndarray]:
    """The scores are [cells, splits], in points."""
    runs, wanted = pd.read_csv(EVIDENCE / f"{name}-runs.csv"), SWEEPS[name][0]
    runs = runs[runs["pooling"] == "own"] if "pooling" in runs else runs
    factors = {factor: levels or runs[factor].unique().tolist() for factor, levels in wanted.items()}
    table = runs.pivot_table("test_top1", list(factors), "seed")
    cells = [cell for cell in table.index if all(map(list.__contains__, factors.values(), cell))]
    codes = [tuple(map(list.index, factors.values(), cell)) for cell in cells]
    return Design(factors), codes, 100 * table.loc[cells].to_numpy()


def lines(replicates: int, studies: int) -> Iterator[str]:
    yield (
        "| sweep | splits a replicate | main effects | interactions | cells against the baseline | the best cell's "
        "shortfall |"
    )
    for name, (_, balanced) in SWEEPS.items():
        design, codes, scores = _stored(name)
        means = scores.mean(1)
        spread = (scores - means[:, None]) / np.sqrt(scores.shape[1] - 1)
        for fractions in (1, balanced):
            rng, fraction, found = np.random.default_rng(0), np.sum(codes, 1) % fractions, []
            for _ in range(studies):
                runs = [
                    FinalRun(code, number * fractions + part, f"{number}/{code}", {"y": y})
                    for number in range(replicates)
                    for luck in [spread @ rng.standard_normal((scores.shape[1], fractions))]
                    for code, part, y in zip(codes, fraction, means + luck[range(len(codes)), fraction], strict=True)
                ]
                judged = effects(table := RunTable(design, runs), SCALE)
                pairs = [between(table, SCALE, code, design.baseline) for code in codes if code != design.baseline]
                decided = [
                    np.mean([e.verdict in CLAIMS for e in of]) for of in (judged.mains, judged.interactions, pairs)
                ]
                found.append([*decided, means.max() - means[codes.index(contests(table, SCALE)[()].winner)]])
            yield "| {} | {} | {:.0%} | {:.0%} | {:.0%} | {:.2f} |".format(name, fractions, *np.mean(found, 0))
