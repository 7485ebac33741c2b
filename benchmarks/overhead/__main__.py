"""The orchestrator's own cost per run, and the time of a report, with an objective that does nothing.

python -m benchmarks.overhead --runs 1000 10000
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.processes import Sample, measure


def row(sweep: list[Sample], report: list[Sample], results: pd.DataFrame) -> dict[str, float]:
    first, last = results.started_at.min().timestamp(), results.finished_at.max().timestamp()
    busy, runs = [sample for sample in sweep if first <= sample.time <= last], len(results)
    return {
        "runs": runs,
        "wall s": sweep[-1].time - sweep[0].time,
        "ms/run once started": 1e3 * (last - first) / runs,
        "driver CPU ms/run": 1e3 * (busy[-1].cpu_seconds - busy[0].cpu_seconds) / runs,
        "all CPU ms/run": 1e3 * (busy[-1].all_cpu_seconds - busy[0].all_cpu_seconds) / runs,
        "driver MB at first run": busy[0].megabytes,
        "at last run": busy[-1].megabytes,
        "peak with report": max(sample.megabytes for sample in sweep),
        "report CPU s": report[-1].all_cpu_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, 10000], help="multiples of 500")
    rows = []
    for runs in parser.parse_args().runs:
        with tempfile.TemporaryDirectory() as folder:
            factors = {"a": list(range(runs // 500)), "b": list(range(5)), "c": list(range(5)), "d": list(range(4))}
            space, out = Path(folder, "space.yaml"), f"{folder}/out"
            space.write_text(
                json.dumps({"objective": "benchmarks.overhead.trivial:train", "factors": factors, "seeds": 5})
            )
            sweep = measure("-m", "orchestrator.sweep", "--space", str(space), "--out", out, "--address", "local")
            report = measure("-m", "orchestrator.report", out)
            rows.append(row(sweep, report, pd.read_parquet(f"{out}/results.parquet")))
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
