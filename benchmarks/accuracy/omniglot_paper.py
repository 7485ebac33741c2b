"""The Omniglot row of Table 2 of Li et al. (2020) at the paper's settings. Needs no Ray.

    python -m benchmarks.accuracy.omniglot_paper --data omniglot --steps 6000 --seeds 0 1 2

Prints one JSON line per run. The paper does not state how long it trains.
"""

import argparse
import itertools
import json
import time

from learners._running.run import PrintedRun
from learners.objective import few_shot

PAPER = {
    "backbone": "conv4_flat",
    "way": 500,
    "n_distractors": 40,
    "n_estimate": 500,
    "rho": 0.9,
    "logit_scale": 1,
    "learn_scale": False,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="omniglot")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--learners", nargs="+", default=["pn", "mn", "pmn", "r2d2"])
    parser.add_argument("--precision", default="float32")
    args = parser.parse_args()
    from learners._networks.device import choose_device
    from learners._running.experiment import Experiment

    data = few_shot.prepare(args.data, {})
    for seed, learner, confusable in itertools.product(args.seeds, args.learners, [False, True]):
        cell = {"learner": learner, "confusable": confusable, "lr": 5e-5 if learner == "r2d2" else 1e-4}
        settings = {**PAPER, **cell, "steps": args.steps, "precision": args.precision}
        start = time.perf_counter()
        metrics = Experiment(settings, PrintedRun(seed, "final", data["path"]), choose_device()).train_and_score()
        seconds = round(time.perf_counter() - start)
        print(
            json.dumps({**cell, "seed": seed, "precision": args.precision, "seconds": seconds, **metrics}), flush=True
        )


if __name__ == "__main__":
    main()
