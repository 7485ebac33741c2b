"""What `fit` measured, as values for the model's card and as sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from learners._config.registry import LEARNERS
from learners._data.wording import some
from learners._fitting.accuracy import Accuracy, over_classes, over_images
from learners._fitting.choosing import Choice
from learners._fitting.folds import MOST_FOLDS

_MOST_PAIRS, _MOST_NAMES = 8, 12


def figures(choice: Choice, classes: Sequence[str]) -> dict[str, Any]:
    if not len(choice.labels):
        return {"scored_images": 0}
    hits = choice.labels == choice.predicted
    return {
        "scored_images": len(hits),
        "accuracy": over_images(hits, choice.labels, len(classes))._asdict(),
        "accuracy_per_class": over_classes(hits, choice.labels, len(classes))._asdict(),
        "confusions": [
            {"class": classes[label], "taken_for": classes[predicted], "images": count}
            for (label, predicted), count in _confusions(choice).most_common()
        ],
    }


def lines(choice: Choice, classes: Sequence[str], candidates: Sequence[str]) -> Iterator[str]:
    if not len(choice.labels):
        yield f"Learner   {_named(choice.learner)}, the default"
        yield "Accuracy  unknown: each class has one picture, so none can be held out to test the model."
        yield "! The probabilities are not calibrated. Add a second picture to some classes."
        return
    yield f"Learner   {_named(choice.learner)}, the best of {len(candidates)} in cross-validation"
    yield from _accuracies(choice, len(classes))
    sizes = np.bincount(choice.labels, minlength=len(classes))
    if confusions := _confusions(choice):
        shown = f", the {_MOST_PAIRS} commonest of {len(confusions):,}" if len(confusions) > _MOST_PAIRS else ""
        yield f"\nConfusions{shown}:"
        for (label, predicted), count in confusions.most_common(_MOST_PAIRS):
            yield f"  {count} of {sizes[label]} {classes[label]} taken for {classes[predicted]}"
        yield ""
    if single := [name for name, size in zip(classes, sizes, strict=True) if not size]:
        yield (
            f"! Classes with one picture are in the model, but not in the accuracy. Expect them to be recognised "
            f"less often ({len(single):,}): {some(single, _MOST_NAMES)}"
        )


def _accuracies(choice: Choice, classes: int) -> Iterator[str]:
    hits, sizes = choice.labels == choice.predicted, np.unique(choice.labels, return_counts=True)[1]
    per_class = over_classes(hits, choice.labels, classes)
    yield f"Accuracy  {_shown(over_images(hits, choice.labels, classes))} on {len(hits):,} images"
    if sizes.min() < sizes.max():
        yield f"          {_shown(per_class)} if every class counts equally"
    yield "          Each image was labelled by a learner that was chosen and fitted without it."
    if (usual := int(np.median(sizes))) < MOST_FOLDS:
        yield f"          That left {usual - 1} of a class's {usual} pictures. The model has all, and may do better."
    if per_class.low <= 1 / classes:
        yield f"! These images do not show that the model beats guessing, which gets {100 / classes:.3g}%."


def _named(learner: str) -> str:
    return f"{learner} ({LEARNERS[learner].name})"


def _shown(accuracy: Accuracy) -> str:
    return f"{accuracy.value:.1%} (95% interval {accuracy.low:.1%} to {accuracy.high:.1%})"


def _confusions(choice: Choice) -> Counter[tuple[int, int]]:
    wrong = choice.labels != choice.predicted
    return Counter(zip(choice.labels[wrong].tolist(), choice.predicted[wrong].tolist(), strict=True))
