"""The time and peak memory of `learners.predict` on many classes and queries, which are noise in JPEG files.

python -m benchmarks.speed.prediction MODEL --classes 1000 --queries 100000
"""

import argparse
import io
import tempfile
import zipfile

import numpy as np
from PIL import Image

from benchmarks.processes import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL", help="from orchestrator.export")
    parser.add_argument("--classes", type=int, default=1000, help="with 1 to 19 references each")
    parser.add_argument("--queries", type=int, default=100_000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    references = [f"{label}/{number}.jpg" for label in range(options.classes) for number in range(1 + label % 19)]
    with tempfile.TemporaryDirectory() as folder:
        for name, members in (("references", references), ("queries", map("{}.jpg".format, range(options.queries)))):
            with zipfile.ZipFile(f"{folder}/{name}.zip", "w") as archive:
                for member in members:
                    Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(file := io.BytesIO(), "jpeg")
                    archive.writestr(member, file.getvalue())
        inputs = ("--reference", f"{folder}/references.zip", "--query", f"{folder}/queries.zip")
        for model in options.models:
            samples = measure("-m", "learners.predict", model, *inputs, "--out", f"{folder}/out.parquet")
            seconds, memory = samples[-1].time - samples[0].time, max(sample.megabytes for sample in samples)
            print(f"{model}: {len(references):,} references, {seconds:.0f} s, {memory:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
