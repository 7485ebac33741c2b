"""What a learner cannot be combined with. It all follows from what the learner declares."""

from __future__ import annotations

from fewsweep_io.errors import InputError
from learners._config.query_counts import most_queries
from learners._config.settings import Settings
from learners._data.catalogue import Catalogue
from learners._data.split import LONG_TAIL_SHARE, Split

MOST_IMAGES = 16_384
"""Of a task that a learner sees whole. A matrix of all their pairs takes 1 GiB."""


def learner_conflict(s: Settings) -> str | None:
    """The reason completes "... are left out, since"."""
    spec, learner = s.learner_spec, f"learner={s.learner}"
    if spec.needs_all_queries and s.batch_folding:
        return f"{learner} classifies a task's queries together, and batch folding classifies each image alone"
    if spec.needs_all_queries and s.confusable:
        return f"{learner} classifies a task's queries together, and Confusable Learning classifies each query alone"
    if not spec.folds and s.batch_folding:
        return f"{learner} is fitted only in scoring, so batch folding would have no fit to leave an image out of"
    if spec.needs_maps and (s.pooling or s.covariance_pooling):
        return f"{learner} compares whole feature maps, so it takes no pooling"
    if spec.needs_maps and s.localizes:
        return f"{learner} compares whole feature maps, and a localizer's mask acts only in pooling"
    if spec.needs_maps and s.keeps_prototypes:
        return f"{learner} compares whole feature maps, and confusion={s.confusion} needs one vector for each image"
    return None


def check_learner_fits(s: Settings, catalogue: Catalogue, split: Split, map_side: int) -> None:
    if s.learner_spec.needs_maps and map_side == 1:
        raise InputError(
            f"learner={s.learner} compares the positions of feature maps, but {s.backbone} turns "
            f"{catalogue.image_size} px into a 1×1 map. Raise image_size, or use another backbone."
        )
    if s.learner_spec.needs_all_queries:
        parts = ([catalogue.sizes[index] for index in part] for part in (split.val, split.test) if part)
        largest = max(_largest_task(s, sizes) for sizes in parts)
        check_task_size(s.learner, largest, "Lower score_queries, or set protocol=episodic.")


def check_task_size(learner: str, images: int, cure: str = "Give it fewer images, or use another learner.") -> None:
    """For a learner that needs all queries. `images` counts a task's references and queries."""
    if images > MOST_IMAGES:
        raise InputError(
            f"learner={learner} must hold a whole task in memory, which allows {MOST_IMAGES:,} references and queries. "
            f"This task has {images:,}. {cure}"
        )


def _largest_task(s: Settings, sizes: list[int]) -> int:
    """The most images that a task on classes of these sizes can have."""
    chosen = sorted(sizes)[-s.score_way :] if s.protocol == "episodic" else sizes
    shots = [size // LONG_TAIL_SHARE if s.protocol == "long_tail" else s.score_shots for size in chosen]
    most = most_queries(s, len(chosen))
    if most and s.query_concentration:
        return min(sum(chosen), sum(shots) + most * len(chosen))
    return sum(min(size, taken + (most or size)) for size, taken in zip(chosen, shots, strict=True))
