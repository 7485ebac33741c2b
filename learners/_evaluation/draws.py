"""Which images are the references and the queries of each scored task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from learners._config.query_counts import most_queries
from learners._config.settings import Settings
from learners._config.streams import stream_seed
from learners._data.images import Images
from learners._data.split import LONG_TAIL_SHARE


@dataclass(frozen=True)
class Draw:
    """One task, as image ids and labels."""

    references: np.ndarray
    reference_labels: np.ndarray
    boxed: np.ndarray  # the references whose boxes the localizer may read
    queries: np.ndarray
    query_labels: np.ndarray
    classes: np.ndarray  # the position among the scored classes of each label
    is_episode: bool = False  # whether its classes were drawn too


def draw_tasks(images: Images, classes: Sequence[int], s: Settings, seed: int) -> list[Draw]:
    """Drawn on the host from a stream of their own: one seed gives every cell and device the same tasks."""
    episodic, needs_boxes = s.protocol == "episodic", s.needs_boxes
    way = s.score_way if episodic else len(classes)
    most, members = most_queries(s, way), [images.of_classes([index]) for index in classes]
    sizes = [images.catalogue.pictures[index] for index in classes] if s.group_copies else list(map(len, members))
    shots = [size // LONG_TAIL_SHARE if s.protocol == "long_tail" else s.score_shots for size in sizes]
    reserved = 0 if s.protocol == "long_tail" else s.reserved_shots or 0
    rng, draws = np.random.RandomState(), []  # NumPy freezes this generator's streams
    for number in range(s.score_draws):
        rng.seed(stream_seed(seed, "scoring", number, classes[0]) % 2**32)
        chosen = rng.permutation(len(classes))[:way] if episodic else np.arange(way)
        references, rest, boxed = [], [], []
        for position in chosen.tolist():
            ids = members[position].copy()
            rng.shuffle(ids)
            if sizes[position] < len(ids):
                ids = ids[np.unique(images.originals[ids], return_index=True)[1]]  # one image of each picture
                rng.shuffle(ids)
            references.append(ids[: shots[position]])
            rest.append(ids[max(shots[position], reserved) :])
        if needs_boxes:
            boxed = _boxed(images, references, [classes[position] for position in chosen], s, rng)
        if most and s.query_concentration:
            rng.seed(stream_seed(seed, "query counts", number, classes[0]) % 2**32)
            queries = _uneven(rest, most * way, s.query_concentration, rng)
        else:
            queries = [ids[:most] for ids in rest]
        draws.append(Draw(*_labelled(references), np.array(boxed, int), *_labelled(queries), chosen, episodic))
    return draws


def given_tasks(images: Images, classes: Sequence[int], s: Settings) -> list[Draw]:
    """One for each group of classes. A class's first image is its reference."""
    groups, draws = np.array([images.catalogue.groups[index] for index in classes]), []
    for group in np.unique(groups):
        chosen = np.flatnonzero(groups == group)
        indices = [classes[position] for position in chosen.tolist()]
        members = [images.of_classes([index]) for index in indices]
        references, queries = [ids[:1] for ids in members], [ids[1:] for ids in members]
        boxed = _boxed(images, references, indices, s, np.random.RandomState(0))
        draws.append(Draw(*_labelled(references), np.array(boxed, int), *_labelled(queries), chosen, is_episode=True))
    return draws


def _boxed(
    images: Images, references: list[np.ndarray], classes: list[int], s: Settings, rng: np.random.RandomState
) -> list[int]:
    boxed: list[int] = []
    by_group: dict[str, list[int]] = defaultdict(list)
    for ids, index in zip(references, classes, strict=True):
        with_box = ids[images.boxed[ids]].tolist()
        boxed += with_box[: max(1, int(s.box_fraction * len(ids) + 1e-9))]
        by_group[images.catalogue.groups[index]] += with_box
    if s.boxes_per == "supercategory":
        return [rng.choice(of_group) for of_group in by_group.values() if of_group]
    return boxed


def _uneven(rest: list[np.ndarray], total: int, concentration: float, rng: np.random.RandomState) -> list[np.ndarray]:
    """`total` queries, in shares from a Dirichlet distribution (Veilleux et al., 2021).

    Where a class has too few images for its share, the whole task shrinks. To fill up from other classes would even
    the shares out again.
    """
    # A small concentration makes gamma variates underflow, so they are drawn as logarithms.
    logs = np.log(rng.gamma(concentration + 1, size=len(rest))) - rng.exponential(size=len(rest)) / concentration
    shares = np.exp(logs - logs.max())
    shares /= shares.sum()
    size = 1 / max(1 / total, (shares / [len(ids) for ids in rest]).max())
    counts = np.diff(np.round(size * shares.cumsum()), prepend=0).astype(int)
    return [ids[:count] for ids, count in zip(rest, counts, strict=True)]


def _labelled(ids: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(ids), _labels(tuple(map(len, ids))).copy()


@lru_cache(maxsize=8)
def _labels(counts: tuple[int, ...]) -> np.ndarray:
    return np.repeat(np.arange(len(counts)), counts)
