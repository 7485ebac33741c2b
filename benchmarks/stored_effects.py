"""Compute the effects of those sweeps in docs/evidence/ that have no stored curves, from their stored runs.

python -m benchmarks.stored_effects
"""

from __future__ import annotations

import pandas as pd

from benchmarks.evidence import FOLDER, write_table
from orchestrator._importing import sheet
from orchestrator._importing.runs import Importer, Question
from orchestrator._importing.snapshot import snapshot
from orchestrator.analysis import Analysis

SWEEPS = {
    "omniglot-best-ablation": ["lr_schedule", "affine"],
    "photographs": ["batch_folding", "localizer", "covariance_pooling"],
}


def effects(name: str) -> pd.DataFrame:
    path, question = FOLDER / f"{name}-runs.csv", Question(SWEEPS[name], "seed", ["test_top1", "val_top1"])
    space = {"metric": {"select": "val_top1", "report": "test_top1"}, "margin": 0.005}
    importer = Importer(sheet.read(path, question.columns), question)
    found = Analysis(snapshot(importer, name, space, "", str(FOLDER)))
    return found.effects.dropna(subset="estimate")


def main() -> None:
    for name in SWEEPS:
        write_table(effects(name), name, "effects")


if __name__ == "__main__":
    main()
