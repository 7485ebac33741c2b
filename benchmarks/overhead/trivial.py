"""An objective that does nothing, for measuring the orchestrator alone."""

import random


def train(settings: dict, run) -> dict[str, float]:
    rng = random.Random(repr((settings, run.seed)))
    score = 0.5 + 0.01 * settings["a"] + rng.gauss(0, 0.01)
    for step in range(3):
        run.report(step, val_top1=score * step / 2)
    return {"val_top1": score, "test_top1": score + rng.gauss(0, 0.01)}
