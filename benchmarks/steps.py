"""Time of a training step for the workloads of both papers, on the GPU if there is one. Needs no Ray.

python -m benchmarks.steps --data omniglot
"""

import argparse
import statistics
import time

import torch

from benchmarks.omniglot_paper import PAPER
from learners._budget import step_images
from learners._run import Experiment, choose_device
from learners.objective import few_shot
from learners.train import _PrintedRun

LOCALIZATION = {"batch_folding": True, "localizer": "few_shot", "covariance_pooling": True, "queries": 15}
WORK = {
    "pn, 60-way, 5 + 5": {**PAPER, "way": 60},
    "BF + few-shot localizer + CP, 20 × 20 at 84 px": {**LOCALIZATION, "image_size": 84},
    **{f"{learner}, 500-way": {**PAPER, "learner": learner} for learner in ("pn", "mn", "r2d2")},
    **{f"{learner}, CL step": {**PAPER, "learner": learner, "confusable": True} for learner in ("pn", "mn", "r2d2")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="omniglot", help="Omniglot; the 84 px workload uses glyphs")
    args, device = parser.parse_args(), choose_device()
    on_gpu = device.type == "cuda"
    print(torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads", torch.__version__)
    for name, settings in WORK.items():
        data = few_shot.prepare("glyphs" if "image_size" in settings else args.data, settings)
        for precision in ("float32", "bfloat16") if on_gpu else ("float32",):
            run = _PrintedRun(0, "tune", data["path"])
            trainer = Experiment({**settings, "precision": precision, "steps": 10**6}, run, device).trainer
            repeats, times = 20 if on_gpu else 1, []
            for _ in range(4):
                start = time.perf_counter()
                for _ in range(repeats):
                    trainer.step()
                trainer.take_averages()  # waits for the GPU
                times.append((time.perf_counter() - start) / repeats)
            seconds = statistics.median(times[1:])
            print(f"{name:48}{precision:9}{seconds * 1e3:9.1f} ms{step_images(trainer.s) / seconds:11,.0f} images/s")


if __name__ == "__main__":
    main()
