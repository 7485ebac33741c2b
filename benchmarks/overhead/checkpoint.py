"""The memory that a sweep and `export` need for a run that leaves a large checkpoint.

python -m benchmarks.overhead.checkpoint --gigabytes 5
python -m benchmarks.overhead.checkpoint --gigabytes 2 --out s3://bucket/path
"""

import argparse
import json
import sys
import tempfile
import zlib
from pathlib import Path

import pandas as pd

from benchmarks.processes import measure
from orchestrator import analysis

PROGRAM = """
import os, sys, zlib
block, checksum = bytearray(os.urandom(10**6)), 0
with open(sys.argv[1] + "/model.pt", "wb") as file:
    for index in range(int(sys.argv[2])):
        block[:8] = index.to_bytes(8)
        file.write(block)
        checksum = zlib.crc32(block, checksum)
print("checksum:", checksum)
"""


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            value = zlib.crc32(block, value)
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--out", help="default: a temporary folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (project := Path(folder, "project")).mkdir()
        (project / "save.py").write_text(PROGRAM)
        space = {"command": f"{sys.executable} save.py {{folder}} {{megabytes}}", "seeds": 1}
        space |= {"metrics": {"checksum": r"checksum: (\S+)"}, "metric": {"mode": "max"}}
        space["factors"] = {"megabytes": [round(1000 * options.gigabytes)]}
        (project / "space.yaml").write_text(json.dumps(space))
        out, exported = options.out or f"{folder}/out", Path(folder, "best/model.pt")
        commands = {
            "sweep": ["--space", f"{project}/space.yaml", "--out", out, "--address", "local"],
            "export": [out, "--to", str(exported.parent)],
        }
        rows = {}
        for name, arguments in commands.items():
            samples = measure("-m", f"orchestrator.{name}", *arguments)
            rows[name] = {
                "wall s": samples[-1].time - samples[0].time,
                "peak MB": max(sample.megabytes for sample in samples),
                "of its largest child": max(sample.largest_child_megabytes for sample in samples),
            }
        if checksum(exported) != analysis.load(out).finals["checksum"].iloc[0]:
            raise SystemExit("The exported file differs from the one that the run wrote.")
        print(f"{exported.stat().st_size:,} bytes were exported, with the checksum that the run printed.")
    print(pd.DataFrame(rows).T.round().to_string())


if __name__ == "__main__":
    main()
