"""Score a model on a set of classes, all of them in one task."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from learners._classifiers.learner import References
from learners._data.split import LONG_TAIL_SHARE
from learners._images import Images
from learners._model import Model
from learners._settings import Settings
from learners._streams import stream_seed

_EMBED_CHUNK = 2048
_CHUNK_ENTRIES = 1 << 22  # of a queries × references matrix


@dataclass(frozen=True)
class Draw:
    """Image ids, with labels that count the scored classes."""

    references: np.ndarray
    reference_labels: np.ndarray
    boxed: np.ndarray  # the references whose boxes the localizer may read
    queries: np.ndarray
    query_labels: np.ndarray


@dataclass(frozen=True)
class Scores:
    """One entry for each query of each draw. Every draw has equally many queries of a class."""

    images: np.ndarray
    labels: np.ndarray
    predicted: np.ndarray
    top1: np.ndarray
    top5: np.ndarray
    loss: np.ndarray
    centres: Tensor | None  # the localizer's, in the last draw

    def per_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels, values) / np.bincount(self.labels)

    def metrics(self, prefix: str) -> dict[str, float]:
        return {
            f"{prefix}_top1": float(self.top1.mean()),
            f"{prefix}_top5": float(self.top5.mean()),
            f"{prefix}_top1_per_class": float(self.per_class(self.top1).mean()),
            f"{prefix}_top5_per_class": float(self.per_class(self.top5).mean()),
            f"{prefix}_loss": float(self.loss.mean()),
        }


def draw_tasks(images: Images, classes: Sequence[int], s: Settings, seed: int) -> list[Draw]:
    """Drawn on the host from a stream of their own: one seed gives every cell and device the same tasks."""
    limits = [s.score_queries, s.score_images and max(1, s.score_images // len(classes))]
    most = min((limit for limit in limits if limit), default=None)
    draws = []
    for number in range(s.score_draws):
        rng = np.random.RandomState(stream_seed(seed, "scoring", number, classes[0]) % 2**32)  # NumPy freezes this one
        references, boxed, queries = [], [], []
        for index in classes:
            ids = images.starts[index] + rng.permutation(images.sizes[index])
            shots = s.score_shots if s.protocol == "all_way" else len(ids) // LONG_TAIL_SHARE
            references.append(ids[:shots])
            boxed.append(ids[: max(1, int(s.box_fraction * shots + 1e-9))])
            queries.append(ids[shots:][:most])
        draws.append(Draw(*_labelled(references), np.concatenate(boxed), *_labelled(queries)))
    return draws


def _labelled(ids: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(ids), np.repeat(np.arange(len(ids)), [len(of_class) for of_class in ids])


def top_k_credit(logits: Tensor, labels: Tensor, ks: Sequence[int]) -> list[Tensor]:
    """For each k, the chance that the true class is among the k best when ties are broken at random.

    A network that has collapsed to equal logits thus scores chance.
    """
    own = logits.gather(1, labels[:, None])
    above, tied = (logits > own).count_nonzero(1), (logits == own).count_nonzero(1)
    return [((k - above) / tied).clamp(0, 1) for k in ks]


@torch.no_grad()
def score(model: Model, images: Images, draws: Sequence[Draw]) -> Scores:
    model.eval()
    embedded = _Embedded(model, images, draws)
    results, centres = [], None
    for draw in draws:
        centres = embedded.centres(draw.boxed)
        features = torch.cat(list(embedded.vectors(draw.references, centres, _EMBED_CHUNK)))[None]
        labels = torch.from_numpy(draw.reference_labels).to(images.device)
        present = torch.ones_like(labels, dtype=torch.bool)[None]
        classify = model.learner.fit(References(features, labels, present, int(draw.reference_labels[-1]) + 1))
        chunk = max(16, min(_EMBED_CHUNK, _CHUNK_ENTRIES // len(labels)))
        truths = torch.from_numpy(draw.query_labels).to(images.device).split(chunk)
        for queries, truth in zip(embedded.vectors(draw.queries, centres, chunk), truths, strict=True):
            logits = classify(queries[None])[0].contiguous()
            loss = torch.nn.functional.cross_entropy(logits, truth, reduction="none")
            results.append((logits.argmax(1), *top_k_credit(logits, truth, (1, 5)), loss))
    predicted, top1, top5, losses = (torch.cat(column).double().cpu().numpy() for column in zip(*results, strict=True))
    if not np.isfinite(losses).all():
        raise FloatingPointError("The logits are not finite in scoring.")
    ids, query_labels = np.concatenate([d.queries for d in draws]), np.concatenate([d.query_labels for d in draws])
    return Scores(ids, query_labels, predicted.astype(int), top1, top5, losses, centres)


class _Embedded:
    """Every image of some draws, passed through the backbone once.

    Maps are kept where pooling depends on the draw's boxes, or would make them larger.
    """

    def __init__(self, model: Model, images: Images, draws: Sequence[Draw]) -> None:
        self._model, self._images = model, images
        self._ids = np.unique(np.concatenate([ids for draw in draws for ids in (draw.references, draw.queries)]))
        self._pooled = False
        self._stored = torch.empty(0)
        for start in range(0, len(self._ids), _EMBED_CHUNK):
            values = model.embed(images.pixels(torch.from_numpy(self._ids[start : start + _EMBED_CHUNK])))
            if start == 0 and model.localizer is None:
                self._pooled = model.vectors(values[:1], None).numel() < values[0].numel()
            if self._pooled:
                values = model.vectors(values, None)
            if start == 0:
                self._stored = values.new_empty(len(self._ids), *values.shape[1:])
            self._stored[start : start + _EMBED_CHUNK] = values

    def _rows(self, ids: np.ndarray) -> Tensor:
        return torch.from_numpy(np.searchsorted(self._ids, ids)).to(self._images.device)

    def centres(self, boxed: np.ndarray) -> Tensor | None:
        if self._model.localizer is None:
            return None
        boxes = self._images.boxes[torch.from_numpy(boxed)]
        return self._model.localizer.centres(self._stored[self._rows(boxed)], self._model.box_masks(boxes))

    def vectors(self, ids: np.ndarray, centres: Tensor | None, chunk: int) -> Iterator[Tensor]:
        for rows in self._rows(ids).split(chunk):
            values = self._stored.index_select(0, rows)
            yield values if self._pooled else self._model.vectors(values, centres)
