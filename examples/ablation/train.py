"""A small network with four parts, and three rivals, on three made-up tasks. It knows nothing of fewsweep."""

import argparse
import json
from collections.abc import Callable

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--task", choices=["rings", "spirals", "checks"], default="rings")
parser.add_argument("--model", choices=["net", "linear", "neighbours", "centroid"], default="net")
parser.add_argument("--size", type=int, default=400, help="of the training set")
parser.add_argument("--standardise", action="store_true", help="scale the inputs to unit variance")
parser.add_argument("--momentum", type=float, default=0.0)
parser.add_argument("--decay", action="store_true", help="lower the learning rate along a cosine")
parser.add_argument("--smoothing", type=float, default=0.0, help="of the labels")
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--k", type=int, default=5, help="neighbours")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
rng, STEPS, WIDTH = np.random.default_rng(args.seed), 600, 48
Scorer = Callable[[np.ndarray], np.ndarray]


def sample(count: int, draw: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points in a plane, whose axes have very different units. One label in twenty is wrong."""
    x, y = points = draw.uniform(-1, 1, (2, count))
    waves = {
        "rings": np.sin(7 * np.hypot(x, y)),
        "spirals": np.sin(5 * np.hypot(x, y) + np.arctan2(y, x)),
        "checks": np.sin(3 * x) * np.sin(4.5 * y),
    }
    return points.T * [3, 0.3], (waves[args.task] > 0) ^ (draw.random(count) < 0.05)


def network(x: np.ndarray, y: np.ndarray, hidden: int) -> Scorer:
    """Without hidden units it is logistic regression."""
    weights = [rng.normal(0, 1, (2, hidden)), rng.normal(0, 1, hidden), np.zeros(hidden), np.zeros(2), np.zeros(1)]
    speeds, targets = [np.zeros_like(w) for w in weights], args.smoothing / 2 + (1 - args.smoothing) * y

    def forward(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units = np.maximum(0, points @ weights[0] + weights[1])
        return units, 0.5 + 0.5 * np.tanh((units @ weights[2] + points @ weights[3] + weights[4]) / 2)

    for step in range(STEPS):
        batch = rng.integers(len(x), size=32)
        units, chance = forward(x[batch])
        error = (chance - targets[batch]) / len(batch)
        inner = np.outer(error, weights[2]) * (units > 0)
        slopes = [x[batch].T @ inner, inner.sum(0), error @ units, error @ x[batch], error.sum()]
        rate = args.lr * ((1 + np.cos(np.pi * step / STEPS)) / 2 if args.decay else 1)
        for weight, speed, slope in zip(weights, speeds, slopes, strict=True):
            speed[...] = args.momentum * speed + slope
            weight -= rate * speed
    return lambda points: forward(points)[1]


def nearest(x: np.ndarray, y: np.ndarray, k: int) -> Scorer:
    return lambda points: y[np.square(points[:, None] - x).sum(2).argpartition(k - 1)[:, :k]].mean(1)


x, y = sample(args.size, rng)
scale = x.std(0) if args.standardise else 1
x /= scale
if args.model == "neighbours":
    score, flops = nearest(x, y, args.k), 6 * len(x)
elif args.model == "centroid":
    score, flops = nearest(np.array([x[~y].mean(0), x[y].mean(0)]), np.array([0, 1]), 1), 12
else:
    hidden = WIDTH if args.model == "net" else 0
    score, flops = network(x, y, hidden), 7 * hidden + 4

results = {"flops": float(flops)}
for number, part in enumerate(["val", "test"]):
    points, labels = sample(1000, np.random.default_rng(number))
    chances = score(points / scale)
    results |= {f"{part}_acc": np.mean((chances > 0.5) == labels), f"{part}_brier": np.mean((chances - labels) ** 2)}
print(json.dumps(results))
