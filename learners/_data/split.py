"""Disjoint training, validation and test classes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from learners._data.catalogue import Catalogue
from learners._errors import InputError
from learners._settings import Settings
from learners._streams import stream_seed

LONG_TAIL_SHARE = 5  # the long-tail protocol takes one image in five as a reference


@dataclass(frozen=True)
class Split:
    """Indices into the catalogue's classes."""

    train: tuple[int, ...]
    val: tuple[int, ...]
    test: tuple[int, ...]
    too_small: tuple[int, ...]
    val_fraction: float


def split_classes(catalogue: Catalogue, s: Settings) -> Split:
    val_fraction = s.val_fraction or (0.1 if catalogue.has_test_classes else 0.2)
    scored_minimum = s.score_shots + 1 if s.protocol == "all_way" else LONG_TAIL_SHARE
    return _split(
        catalogue, s.split_seed, val_fraction, s.test_fraction, s.max_train_classes, s.shots + 1, scored_minimum
    )


@lru_cache(maxsize=64)
def _split(
    catalogue: Catalogue,
    seed: int,
    val_fraction: float,
    test_fraction: float,
    max_train_classes: int | None,
    train_minimum: int,
    scored_minimum: int,
) -> Split:
    units: dict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(catalogue.groups if catalogue.split_by_group else catalogue.classes):
        if not catalogue.in_test[index]:
            units[name].append(index)
    # Ordered by a hash of the name, which no library's release can change.
    remaining = [units[name] for name in sorted(units, key=lambda name: stream_seed(seed, "split", name))]
    total = sum(map(len, remaining))

    def take(fraction: float) -> list[int]:
        taken: list[int] = []
        while remaining and len(taken) < max(2, round(fraction * total)):
            taken += remaining.pop()
        return taken

    # Small classes leave only after the split, so that the number of shots moves no class to another part.
    test = [index for index, published in enumerate(catalogue.in_test) if published] or take(test_fraction)
    val = take(val_fraction)
    train = [index for unit in remaining for index in unit]
    too_small: list[int] = []

    def usable(part: list[int], minimum: int, role: str) -> list[int]:
        kept = [index for index in part if catalogue.sizes[index] >= minimum]
        if len(kept) < 2:
            raise InputError(
                f"{catalogue.name} leaves {len(kept)} {role} classes with at least {minimum} images (it has "
                f"{len(catalogue.classes)} classes in all), and 2 are needed. Add classes or images, or lower "
                "shots and score_shots, or change val_fraction and test_fraction."
            )
        too_small.extend(set(part) - set(kept))
        return kept

    train = usable(train, train_minimum, "training")
    val, test = usable(val, scored_minimum, "validation"), usable(test, scored_minimum, "test")
    train = sorted(train, key=lambda index: stream_seed(seed, "cap", catalogue.classes[index]))[:max_train_classes]
    return Split(tuple(sorted(train)), tuple(sorted(val)), tuple(sorted(test)), tuple(sorted(too_small)), val_fraction)


def describe(catalogue: Catalogue, split: Split) -> list[str]:
    """What a user should know of the data: its size, and everything that was left out."""
    lines = [
        f"{sum(catalogue.sizes):,} images at {catalogue.image_size} px; {len(split.train):,} training, "
        f"{len(split.val):,} validation and {len(split.test):,} test classes"
    ]
    if split.too_small:
        names = ", ".join(f"{catalogue.classes[index]} ({catalogue.sizes[index]})" for index in split.too_small)
        lines.append(f"Classes left out for too few images ({len(split.too_small)}): {names}")
    if catalogue.unreadable:
        lines.append(f"Images left out as unreadable ({len(catalogue.unreadable)}): {'; '.join(catalogue.unreadable)}")
    return lines
