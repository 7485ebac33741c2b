"""The tables behind the report's few-shot figures, as columns by name."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from learners._data.split import scored_sizes
from learners._evaluation.scores import Scores
from learners._training.episodic import Trainer
from learners._training.stepper import Stepper

Table = dict[str, list[Any]]
_EXAMPLES = 8
_BOX_BINS = 20


def tables(trainer: Stepper, train: Sequence[int], test: Sequence[int], scores: Scores) -> dict[str, Table]:
    """`scores` are those of the `test` classes."""
    found = {"classes": _classes(trainer, test, scores), "confused": _confused(trainer, test, scores)}
    if trainer.images.catalogue.has_boxes:
        found["box_sizes"] = _box_sizes(trainer, scores)
    if trainer.model.localizer is not None:
        found["masks"] = _masks(trainer, scores)
    if isinstance(trainer, Trainer) and trainer.confusion is not None:
        found["distractors"] = _distractors(trainer, train)
    return {name: table for name, table in found.items() if any(table.values())}


def _png(trainer: Stepper, image: int) -> bytes:
    file = io.BytesIO()
    Image.fromarray(trainer.images.pixels(torch.tensor([image]))[0].squeeze(2).cpu().numpy()).save(file, "png")
    return file.getvalue()


def _classes(trainer: Stepper, test: Sequence[int], scores: Scores) -> Table:
    catalogue, test = trainer.images.catalogue, [test[label] for label in np.unique(scores.labels)]
    sizes = scored_sizes(catalogue, trainer.s)
    return {
        "class": [catalogue.classes[index] for index in test],
        "images": [sizes[index] for index in test],
        "top1": scores.per_class(scores.top1).tolist(),
    }


def _confused(trainer: Stepper, test: Sequence[int], scores: Scores) -> Table:
    wrong = scores.predicted != scores.labels
    pairs = Counter(zip(scores.labels[wrong].tolist(), scores.predicted[wrong].tolist(), strict=True))
    queries = np.bincount(scores.labels)
    worst = sorted(pairs, key=lambda pair: -pairs[pair] / queries[pair[0]])[:_EXAMPLES]
    names, starts = trainer.images.catalogue.classes, trainer.images.starts
    mistaken = [scores.images[(scores.labels == own) & (scores.predicted == other)][0] for own, other in worst]
    return {
        "class": [names[test[own]] for own, _ in worst],
        "taken_for": [names[test[other]] for _, other in worst],
        "mistakes": [pairs[pair] for pair in worst],
        "queries": [int(queries[own]) for own, _ in worst],
        "png": [_png(trainer, int(image)) for image in mistaken],
        "taken_for_png": [_png(trainer, int(starts[test[other]])) for _, other in worst],
    }


def _box_sizes(trainer: Stepper, scores: Scores) -> Table:
    boxed = trainer.images.boxed[scores.images]
    x0, y0, x1, y1 = np.moveaxis(trainer.images.boxes.cpu().numpy()[scores.images[boxed]], 2, 0)
    bins = np.minimum(((x1 - x0) * (y1 - y0)).sum(1) * _BOX_BINS, _BOX_BINS - 1).astype(int)
    filled = np.unique(bins)
    queries = np.bincount(bins)[filled]
    return {
        "box_area": ((filled + 0.5) / _BOX_BINS).tolist(),
        "queries": queries.tolist(),
        "top1": (np.bincount(bins, scores.top1[boxed])[filled] / queries).tolist(),
    }


@torch.no_grad()
def _masks(trainer: Stepper, scores: Scores) -> Table:
    model, images = trainer.model, trainer.images
    ids = torch.from_numpy(scores.images[np.linspace(0, len(scores.images) - 1, _EXAMPLES).astype(int)])
    return {
        "png": [_png(trainer, image) for image in ids.tolist()],
        "boxes": images.boxes[ids].flatten(1).tolist(),
        "mask": model.masks(model.embed(images.inputs(ids)), scores.centres, images.boxes[ids]).tolist(),
        "mask_extent": [model.map_extent] * _EXAMPLES,
    }


def _distractors(trainer: Trainer, train: Sequence[int]) -> Table:
    planned, done, steps = len(trainer.distractor_counts), trainer.last_stage_done, trainer.sampler.steps
    periods = (done - 1) * planned // steps + 1  # fewer, if the run stopped early
    ends = [trainer.last_stage_start + min(done, -(-(period + 1) * steps // planned)) for period in range(periods)]
    return {
        "step": np.repeat(ends, len(train)).tolist(),
        "class": [trainer.images.catalogue.classes[index] for index in train] * periods,
        "count": trainer.distractor_counts[:periods].flatten().long().tolist(),
    }
