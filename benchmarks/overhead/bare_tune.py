"""A sweep of 8 empty runs, from start to finish, against the same in bare Ray Tune.

python -m benchmarks.overhead.bare_tune --repeats 3 [--other OLD_CHECKOUT]

Only fewsweep's time includes Parquet files and a report. The contenders take turns, and each figure is a median.
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.processes import measure

ROOT = Path(__file__).parents[2]
SPACE = {"objective": "trivial:train", "factors": {"a": [0, 1]}, "seeds": 4}
BARE = """
import os, sys
import ray
from ray import tune

def train(config):
    tune.report({"score": config["a"]})

ray.init(address="local", include_dashboard=False)
results = tune.Tuner(
    train,
    param_space={"a": tune.grid_search([0, 1])},
    tune_config=tune.TuneConfig(num_samples=4, reuse_actors=sys.argv[1] == "reuse"),
    run_config=tune.RunConfig(storage_path=os.path.abspath("out")),
).fit()
assert len(results) == 8 and not results.errors
"""


def timed(arguments: list[str], checkout: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short, since Ray keeps sockets in it
        shutil.copy(ROOT / "benchmarks/overhead/trivial.py", folder)
        Path(folder, "space.yaml").write_text(json.dumps(SPACE))
        # These keep bare Ray on loopback, and from asking cloud metadata addresses where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        private = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": folder}
        cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")  # where matplotlib lists its fonts
        env = os.environ | private | {"HOME": folder, "XDG_CACHE_HOME": cache, "PYTHONPATH": str(checkout)}
        samples = measure(*arguments, cwd=folder, env=env)
    return {"wall s": samples[-1].time - samples[0].time, "CPU s": samples[-1].all_cpu_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--other", type=Path, metavar="CHECKOUT", help="another version of fewsweep to time")
    options = parser.parse_args()
    sweep = ["-m", "orchestrator.sweep", "--space", "space.yaml", "--out", "out", "--address", "local"]
    contenders = {
        "Ray Tune": (["-c", BARE, "fresh"], ROOT),
        "Ray Tune, reuse_actors": (["-c", BARE, "reuse"], ROOT),
        "fewsweep": (sweep, ROOT),
    }
    if options.other:
        contenders["the other fewsweep"] = (sweep, options.other.resolve())
    rows = [{"": name, **timed(*how)} for _ in range(options.repeats) for name, how in contenders.items()]
    medians = pd.DataFrame(rows).groupby("", sort=False).median()
    print(medians.join(medians / medians.loc["Ray Tune"], rsuffix=" / Ray Tune's").round(2).to_string())


if __name__ == "__main__":
    main()
