"""What a dataset's loader hands to the cache."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 as fractions of the image's sides."""


@dataclass(frozen=True)
class Sample:
    pixels: np.ndarray  # uint8 [side, side, channels]
    boxes: tuple[Box, ...] = ()


@dataclass(frozen=True)
class Unreadable:
    name: str
    reason: str


@dataclass(frozen=True)
class ImageClass:
    name: str
    samples: Iterable[Sample | Unreadable]
    group: str = ""
    test: bool = False  # in the published test set


@dataclass(frozen=True)
class Source:
    name: str
    content: str  # changes whenever anything that `read` depends on does
    image_size: int  # the usual one
    read: Callable[[int], Iterator[ImageClass]]
    synthetic: bool = False
    split_by_group: bool = False


def digest_files(root: Path, files: Iterable[Path]) -> str:
    """A hash of the files' bytes, and of their names below `root`."""
    digest = hashlib.sha256()
    for path in files:
        digest.update(ascii(path.relative_to(root).as_posix()).encode())
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError:  # named later, when it fails to decode
            digest.update(b"unreadable")
    return digest.hexdigest()
