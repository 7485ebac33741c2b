"""The orchestrator's own cost per run, and the time of a report, with an objective that does nothing.

python -m benchmarks.overhead --runs 500 5000 10000
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil


def measure(*command: str) -> tuple[float, float]:
    """Seconds, and the peak resident megabytes of that one process."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", *command], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[500, 5000], help="multiples of 500")
    print("  runs   wall s  ms/run  ms/run once started  driver MB  kB/run  report s")
    for runs in parser.parse_args().runs:
        with tempfile.TemporaryDirectory() as folder:
            factors = {"a": list(range(runs // 500)), "b": list(range(5)), "c": list(range(5)), "d": list(range(4))}
            space, out = Path(folder, "space.yaml"), f"{folder}/out"
            space.write_text(json.dumps({"objective": "benchmarks.trivial:train", "factors": factors, "seeds": 5}))
            wall, memory = measure("orchestrator.sweep", "--space", str(space), "--out", out, "--address", "local")
            results = pd.read_parquet(f"{out}/results.parquet")
            busy = (results.finished_at.max() - results.started_at.min()).total_seconds()
            report, _ = measure("orchestrator.report", out)
        per_run = f"{1e3 * wall / runs:8.1f}{1e3 * busy / runs:21.1f}{memory:11.0f}{1024 * memory / runs:8.0f}"
        print(f"{len(results):6}{wall:9.0f}{per_run}{report:10.1f}", flush=True)


if __name__ == "__main__":
    main()
