"""Ordinary episodes: classes drawn uniformly, all of them supplying queries."""

from __future__ import annotations

import torch

from learners._episodes.episode import ClassPool, Episode


def uniform_episode(pool: ClassPool, way: int, shots: int, queries: int, folded: bool, rng: torch.Generator) -> Episode:
    classes = pool.draw_classes(way, rng)
    images, present = pool.draw_images(classes, shots + queries, rng)
    # Rolled so that the queries lead, and a small class lacks queries rather than references.
    images, present = (values.roll(queries, 1).T.reshape(1, -1) for values in (images, present))
    labels = torch.arange(way, device=pool.device).repeat(shots + queries)
    return Episode(images, present, labels, classes[None], way * (shots + queries if folded else queries), folded)
