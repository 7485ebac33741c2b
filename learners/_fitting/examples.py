"""The images of a decoded dataset that `fit` learns from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewsweep_io.errors import InputError
from learners._data.catalogue import Catalogue
from learners._data.wording import some
from learners._fitting.copies import originals

_MOST_NAMES = 12


@dataclass(frozen=True)
class Examples:
    """Every class that has an image, whatever its part in a split. Of a class's identical images, only the first."""

    classes: list[str]
    ids: np.ndarray
    labels: np.ndarray
    originals: np.ndarray
    """For each of these images, the position of the first one that shows the same picture."""

    @classmethod
    def of(cls, catalogue: Catalogue, pixels: np.ndarray) -> Examples:
        present = np.flatnonzero(catalogue.sizes)
        if len(present) < 2:
            unread = f" Images left out: {some(catalogue.unreadable, 3)}." if catalogue.unreadable else ""
            raise InputError(f"{catalogue.name} has images of 1 class, and at least 2 are needed. Add another.{unread}")
        labels = np.repeat(np.arange(len(present)), np.array(catalogue.sizes)[present])
        first = originals(pixels, labels)
        repeated = [
            image
            for image in np.flatnonzero(first != np.arange(len(first)))
            if (pixels[image] == pixels[first[image]]).all()
        ]
        ids = np.setdiff1d(np.arange(len(labels)), repeated)
        return cls([catalogue.classes[index] for index in present], ids, labels[ids], np.searchsorted(ids, first[ids]))

    def lines(self, catalogue: Catalogue) -> Iterator[str]:
        sizes, images = [size for size in catalogue.sizes if size], sum(catalogue.sizes)
        each = f"{min(sizes):,} to {max(sizes):,}" if min(sizes) < max(sizes) else f"{sizes[0]:,}"
        yield f"Images    {images:,} in {len(sizes):,} classes, {each} a class"
        yield from (f"! {note}" for note in catalogue.notes)
        found = {
            "Images left out": catalogue.unreadable,
            "Classes left out, since no image of theirs can be read": [
                name for name, size in zip(catalogue.classes, catalogue.sizes, strict=True) if not size
            ],
            "Identical images in different classes, so a label is wrong": [
                " = ".join(name for _, name in twins[:5]) for twins in catalogue.twins if len(dict(twins)) > 1
            ],
        }
        for title, names in found.items():
            if names:
                yield f"! {title} ({len(names):,}): {some(names, _MOST_NAMES)}"
        if copies := images - len(np.unique(self.originals)):
            yield f"! Images that repeat a picture of their class: {copies:,}. The accuracy counts each picture once."
