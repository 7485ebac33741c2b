"""Five-way tasks on a frozen encoder's cached features, scored by us and by easyfsl: one thread, CPU time.

    python -m benchmarks.speed.learners --data PHOTOS [--set NAME=VALUE ...]

Each side draws its tasks, reads their features, classifies, and counts. Neither side's time includes the encoder.
"""

import argparse
import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from easyfsl import methods
from easyfsl.datasets import FeaturesDataset
from easyfsl.utils import evaluate
from torch.utils.data import DataLoader

from benchmarks.speed.baselines import task_loader
from learners._config.assignments import assignments
from learners._evaluation.draws import draw_tasks
from learners._running.experiment import Experiment
from learners._running.run import PrintedRun
from learners.objective import few_shot

THEIRS = {
    "simpleshot": methods.SimpleShot,
    "bdcspn": methods.BDCSPN,
    "laplacianshot": methods.LaplacianShot,
    "tim": methods.TIM,
    "ptmap": methods.PTMAP,
}
SETTINGS = {
    "backbone": "timm:vit_small_patch14_dinov2.lvd142m",
    "frozen": True,
    "pooling": "own",
    "steps": 0,
    "test_fraction": 1,
    "protocol": "episodic",
    "score_way": 5,
    "score_shots": 5,
    "score_queries": 15,
    "score_draws": 1000,
}
TARGET = 10


def timed(work: Callable[[], float]) -> tuple[float, float]:
    """CPU seconds, and the accuracy that `work` returns."""
    start = time.process_time()
    accuracy = work()
    return time.process_time() - start, accuracy


def ours(run: Experiment) -> float:
    return run.score(draw_tasks(run.images, run.split.test, run.s, 0)).metrics("test")["test_top1"]


@torch.no_grad()
def their_tasks(run: Experiment, tasks: int) -> DataLoader:
    """As easyfsl's notebook on extracted features sets them up."""
    s, images, model = run.s, run.images, run.trainer.model.eval()
    classes = [index for index in run.split.test if images.sizes[index] >= s.score_shots + s.score_queries]
    features = model.vectors(model.embed(images.inputs(torch.from_numpy(images.of_classes(classes)))), None)
    labels = np.repeat(np.arange(len(classes)), images.sizes[classes]).tolist()
    dataset = FeaturesDataset(labels, features, list(map(str, classes)))
    return task_loader(dataset, s.score_way, s.score_shots, s.score_queries, tasks)


def compared(name: str, settings: dict[str, Any], data: Any, sample: int, repeats: int) -> str:
    run = Experiment({**settings, "learner": name}, PrintedRun(0, "final", data), torch.device("cpu"))
    model, loader = THEIRS[name](feature_normalization=2), their_tasks(run, sample)
    drawn = list(loader)

    def theirs(tasks: Any) -> float:
        random.seed(0)
        return evaluate(model, tasks, device="cpu", use_tqdm=False)

    theirs(drawn[:2])  # the first call of each kernel pays for its set-up
    sides = (lambda: ours(run), lambda: theirs(loader), lambda: theirs(drawn))
    rounds = [[timed(side) for side in sides] for _ in range(repeats)]
    (our, our_top1), (their, their_top1), (bare, _) = (min(side) for side in zip(*rounds, strict=True))
    their, bare = (seconds * run.s.score_draws / sample for seconds in (their, bare))
    verdict = "" if their / our >= TARGET else f", under the target of {TARGET}×"
    times = f"{our:.2f} s | {their:.1f} s | {their / our:.1f}×{verdict} | {bare:.1f} s"
    return f"| `{name}` | {times} | {our_top1:.1%} | {their_top1:.1%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="classes of at least 20 images")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE")
    parser.add_argument("--learners", nargs="+", default=list(THEIRS), choices=list(THEIRS))
    parser.add_argument("--sample", type=int, default=100, help="tasks on which easyfsl is timed (default: 100)")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest of so many rounds counts (default: 3)")
    options = parser.parse_args()
    torch.set_num_threads(1)
    settings = SETTINGS | assignments(options.set)
    data = few_shot.prepare(options.data, settings)
    print(f"{settings['score_draws']} tasks. easyfsl is timed on {options.sample} of its own, and scaled up.")
    print("| learner | ours | easyfsl | ratio | easyfsl without its loader | our top-1 | easyfsl's top-1 |")
    print("| --- |" + " --: |" * 6)
    for name in options.learners:
        print(compared(name, settings, data["path"], options.sample, options.repeats), flush=True)


if __name__ == "__main__":
    main()
