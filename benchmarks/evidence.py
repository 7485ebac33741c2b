"""Copy a finished sweep's final runs and effects into the small tables behind docs/evidence.md.

python -m benchmarks.evidence OUT NAME
"""

import argparse
from pathlib import Path

from orchestrator import analysis

FOLDER = Path(__file__).parents[1] / "docs" / "evidence"
_KEPT = ["run_id", "seed", "train_steps", "images_seen", "val_top1", "test_top1", "test_top1_per_class", "test_top5"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT")
    parser.add_argument("name", metavar="NAME")
    options = parser.parse_args()
    found = analysis.load(options.out)
    tuned = list(found.sensitivity["parameter"]) if len(found.sensitivity) else []
    runs = found.finals[[*found.factors, *tuned, *_KEPT, "seconds"]].round({"seconds": 0})
    FOLDER.mkdir(exist_ok=True)
    for kind, table in (("runs", runs), ("effects", found.effects.dropna(subset="estimate"))):
        if len(table):
            table.to_csv(FOLDER / f"{options.name}-{kind}.csv", index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
