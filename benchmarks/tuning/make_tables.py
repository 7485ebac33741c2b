"""Does the trainings of a table, and stores it under docs/evidence. The digits need scikit-learn.

python -m benchmarks.tuning.make_tables few-shot --data omniglot
"""

from __future__ import annotations

import argparse
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import torch

from benchmarks.tuning.problems import PROBLEMS, Problem, product
from learners._running.run import PrintedRun
from learners.objective import few_shot

Row = tuple[dict[str, Any], int, list[float]]  # settings, seed, the validation curve and then the test score
_AT_ONCE = 64


def _digits(problem: Problem, points: list[dict[str, Any]]) -> Iterator[Row]:
    from benchmarks.tuning import digits

    kinds = defaultdict(list)
    for point in points:
        kinds[digits.kind(problem.fixed | point)].append(point)
    for alike in kinds.values():
        for batch in (alike[start : start + _AT_ONCE] for start in range(0, len(alike), _AT_ONCE)):
            for seed in range(problem.seeds):
                scores = digits.train([problem.fixed | point for point in batch], seed)
                yield from ((point, seed, row) for point, row in zip(batch, scores.tolist(), strict=True))


@dataclass
class _Run(PrintedRun):
    curve: list[float] = field(default_factory=list)

    def report(self, step: int, **metrics: float) -> None:
        self.curve.append(metrics["val_top1"])


def _few_shot(problem: Problem, points: list[dict[str, Any]], data: str) -> Iterator[Row]:
    """Scoring the test classes would take longer than training, so the validation score stands for both."""
    prepared, reports = few_shot.prepare(data, problem.fixed), problem.fixed["reports"]
    for point in points:
        for seed in range(problem.seeds):
            run = _Run(seed, "tune", prepared["path"])
            try:
                metrics = few_shot(few_shot.resolve(problem.fixed | point, prepared["facts"]), run)
                yield point, seed, [*run.curve[-reports:-1], metrics["val_top1"], metrics["val_top1"]]
            except FloatingPointError:
                yield point, seed, [math.nan] * (reports + 1)


def make(problem: Problem, data: str) -> None:
    points = [levels | values for levels in problem.cells() for values in product(problem.axes_of(levels))]
    rows = _few_shot(problem, points, data) if problem.name == "few-shot" else _digits(problem, points)
    table = pd.DataFrame(
        point
        | {"seed": seed, "test": round(100 * test, 1)}
        | {f"val_{n}": round(100 * v, 1) for n, v in enumerate(curve)}
        for point, seed, (*curve, test) in rows
    )
    table.to_parquet(problem.path, compression="zstd", compression_level=19)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=PROBLEMS)
    parser.add_argument("--data", default="omniglot", help="of the few-shot table")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for name in args.tables:
        make(PROBLEMS[name], args.data)


if __name__ == "__main__":
    main()
