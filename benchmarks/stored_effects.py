"""Compute the effects of those sweeps in docs/evidence/ that have no stored curves, from their stored runs.

python -m benchmarks.stored_effects
"""

from __future__ import annotations

from dataclasses import dataclass, field

import pandas as pd

from benchmarks.evidence import FOLDER, write_table
from orchestrator._importing import sheet
from orchestrator._importing.runs import Importer, Question
from orchestrator._importing.snapshot import snapshot
from orchestrator.analysis import Analysis


@dataclass(frozen=True)
class Stored:
    factors: list[str]
    too_short: list[str] = field(default_factory=list)


_EPISODES = ["confusable", "confusable_tasks", "confusion"]
SWEEPS = {
    "confusable-plus": Stored(_EPISODES, too_short=_EPISODES),
    "confusable-plus-folded": Stored(["confusion"], too_short=["confusion"]),
    "omniglot-best-ablation": Stored(["lr_schedule", "affine"]),
    "photographs": Stored(["batch_folding", "localizer", "covariance_pooling"]),
}


def effects(name: str) -> pd.DataFrame:
    stored, path = SWEEPS[name], FOLDER / f"{name}-runs.csv"
    question = Question(stored.factors, "seed", ["test_top1", "val_top1"])
    space = {
        "metric": {"select": "val_top1", "report": "test_top1"},
        "margin": 0.005,
        "too_short": dict.fromkeys(stored.too_short, "confusable-converged"),
    }
    importer = Importer(sheet.read(path, question.columns), question)
    found = Analysis(snapshot(importer, name, space, "", str(FOLDER)))
    return found.effects.dropna(subset="estimate")


def main() -> None:
    for name in SWEEPS:
        write_table(effects(name), name, "effects")


if __name__ == "__main__":
    main()
