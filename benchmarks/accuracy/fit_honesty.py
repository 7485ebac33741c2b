"""Whether the accuracy, interval and probabilities of `fit` hold on new images.

python -m benchmarks.accuracy.fit_honesty                  Gaussian classes as vectors
python -m benchmarks.accuracy.fit_honesty --data PHOTOS    some images of some classes; their others are the new ones
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from learners._config.settings import parse
from learners._data.catalogue import Catalogue
from learners._fitting.accuracy import Accuracy, over_classes, over_images
from learners._fitting.candidates import candidates
from learners._fitting.choosing import choose
from learners._fitting.fitting import UNTRAINED, embedded
from learners._fitting.folds import Folds
from learners._resolving.preparing import prepare

DIMENSIONS, NEW_IMAGES = 32, 1000
CASES = {
    "noise, 2 classes of 5": ([5] * 2, 0.0),
    "noise, 10 classes of 4": ([4] * 10, 0.0),
    "noise, 2 classes of 20": ([20] * 2, 0.0),
    "5 classes of 5": ([5] * 5, 0.45),
    "20 classes of 10": ([10] * 20, 0.55),
    "classes of 1, 2, 4, 8 and 40": ([1, 2, 4, 8, 40], 0.5),
    "200 classes of 2": ([2] * 200, 1.0),
}
REAL_CASES = {
    "2 classes of 5": [5] * 2,
    "10 classes of 2": [2] * 10,
    "10 classes of 5": [5] * 10,
    "20 classes of 10": [10] * 20,
    "classes of 1, 2, 4, 8 and 12, twice": [1, 2, 4, 8, 12] * 2,
}


class Outcome(NamedTuple):
    claimed: Accuracy
    claimed_per_class: Accuracy
    actual: float
    """Of the model on new images of the scored classes, in the same proportions."""
    actual_per_class: float
    confidence: np.ndarray
    """The probability of each new image's best label."""
    hits: np.ndarray


def simulate(sizes: Sequence[int], signal: float, seed: int) -> Outcome:
    """`signal` is the spread of the classes' means, beside a spread of 1 within a class."""
    rng = np.random.default_rng(seed)
    means, labels = signal * rng.normal(size=(len(sizes), DIMENSIONS)), np.repeat(np.arange(len(sizes)), sizes)
    new = np.resize(np.flatnonzero(np.array(sizes) > 1), NEW_IMAGES)
    every = np.concatenate([labels, new])
    vectors = torch.from_numpy(means[every] + rng.normal(size=(len(every), DIMENSIONS))).float() / DIMENSIONS**0.5
    return _outcome(vectors, sizes, new, seed)


def sampled(classes: Sequence[torch.Tensor], sizes: Sequence[int], seed: int) -> Outcome:
    """From the vectors of real classes. Each class that can be scored gives equally many new images."""
    rng = np.random.default_rng(seed)
    chosen = [classes[index] for index in rng.permutation(len(classes))[: len(sizes)]]
    shuffled = [vectors[rng.permutation(len(vectors))] for vectors in chosen]
    scorable = np.flatnonzero(np.array(sizes) > 1)
    spare = min(len(shuffled[label]) - sizes[label] for label in scorable)
    given = [vectors[:size] for vectors, size in zip(shuffled, sizes, strict=True)]
    vectors = torch.cat([*given, *(shuffled[label][-spare:] for label in scorable)])
    return _outcome(vectors / vectors.square().sum(1).mean().sqrt(), sizes, np.repeat(scorable, spare), seed)


@torch.no_grad()
def _outcome(vectors: torch.Tensor, sizes: Sequence[int], new: np.ndarray, seed: int) -> Outcome:
    """`vectors` holds the given images class by class, and then the new ones, whose labels are `new`."""
    labels, weights = np.repeat(np.arange(len(sizes)), sizes), np.array(sizes)[new]
    every = np.concatenate([labels, new])
    learners, given = candidates(), np.arange(len(labels))
    choice = choose(Folds.draw(vectors[given], labels, given, seed), learners)
    assert choice.factor is not None and set(choice.labels) == set(new)
    whole = Folds.draw(vectors, every, np.arange(len(every)), seed)
    logits = torch.cat(list(whole.logits(learners[choice.learner], given, np.arange(len(labels), len(every)))))
    confidence, best = (choice.factor * logits).softmax(1).max(1)
    hits, right = best.numpy() == new, choice.predicted == choice.labels
    claims = over_images(right, choice.labels, len(sizes)), over_classes(right, choice.labels, len(sizes))
    return Outcome(*claims, np.average(hits, weights=weights), hits.mean(), confidence.numpy(), hits)


def calibration_error(confidence: np.ndarray, hits: np.ndarray) -> float:
    """The mean gap between probability and accuracy, over ten bins of probability."""
    return float(np.abs(np.bincount((10 * confidence).astype(int), confidence - hits)).sum() / len(hits))


def _real_cases(data: str, backbone: str) -> dict[str, Callable[[int], Outcome]]:
    s = parse({"backbone": f"timm:{backbone}", **UNTRAINED})
    sizes = Catalogue.load(folder := prepare(data, s)).sizes
    vectors = embedded(folder, s, np.arange(sum(sizes)), torch.device("cpu"))
    classes = [of_class for of_class in vectors.split(list(sizes)) if len(of_class) >= 20]
    return {name: partial(sampled, classes, case) for name, case in REAL_CASES.items() if len(case) <= len(classes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=60, help="datasets for each case")
    parser.add_argument("--data", metavar="PHOTOS", help="classes of at least 20 images")
    parser.add_argument("--backbone", default="vit_small_patch14_dinov2.lvd142m", help="for --data")
    options = parser.parse_args()
    repeats, cases = options.repeats, {name: partial(simulate, *case) for name, case in CASES.items()}
    print("case | printed | on new images | covered | covered, per class | mean probability | calibration error")
    for name, case in (_real_cases(options.data, options.backbone) if options.data else cases).items():
        runs = [case(seed) for seed in range(repeats)]
        claimed, actual = np.mean([(run.claimed_per_class.value, run.actual_per_class) for run in runs], 0)
        covered = sum(run.claimed.low <= run.actual <= run.claimed.high for run in runs)
        per_class = sum(run.claimed_per_class.low <= run.actual_per_class <= run.claimed_per_class.high for run in runs)
        confidence, hits = np.concatenate([run.confidence for run in runs]), np.concatenate([run.hits for run in runs])
        print(
            f"{name} | {claimed:.1%} | {actual:.1%} | {covered} of {repeats} | {per_class} of {repeats} | "
            f"{confidence.mean():.1%} | {calibration_error(confidence, hits):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
