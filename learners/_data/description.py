"""What a user should know of the data before trusting a number from it."""

from __future__ import annotations

from learners._data.catalogue import Catalogue
from learners._data.split import Split
from learners._data.wording import some


def describe(catalogue: Catalogue, split: Split) -> list[str]:
    size = (
        f"{sum(catalogue.sizes):,} images at {catalogue.image_size} px; {len(split.train):,} training, "
        f"{len(split.val):,} validation and {len(split.test):,} test classes"
    )
    boxed = sum(catalogue.boxed)
    partly = [f"{boxed:,} images have a box"] if 0 < boxed < sum(catalogue.sizes) else []
    return [size, *partly, *problems(catalogue, split, 200, 5)]


def problems(catalogue: Catalogue, split: Split | None, most_classes: int, most_images: int) -> list[str]:
    """Everything that was assumed or left out, and what would flatter a score, with so many names each."""
    small = [f"{catalogue.classes[index]} ({catalogue.sizes[index]})" for index in (split.too_small if split else ())]
    parts = {index: part for part, classes in (split.parts if split else {}).items() for index in classes}
    across: list[str] = []
    within: list[str] = []
    for twins in catalogue.twins:
        names = " = ".join(f"{name} ({parts.get(index, 'unused')})" for index, name in twins[:10])
        (across if len({parts.get(index) for index, _ in twins} - {None}) > 1 else within).append(names)
    found = [
        ("Classes left out for too few images", small, most_classes),
        ("Images left out", catalogue.unreadable, most_images),
        ("Identical images across splits, which leak into the scores", list(dict.fromkeys(across)), most_images),
        (
            "Identical images within a split, so a query may be its own reference",
            list(dict.fromkeys(within)),
            most_images,
        ),
    ]
    return [*catalogue.notes, *(f"{title} ({len(names):,}): {some(names, n)}" for title, names, n in found if names)]
