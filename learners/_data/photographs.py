"""Datasets of image files, in a folder or a zip."""

from __future__ import annotations

import hashlib
import io
import zipfile
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from learners._data.digests import digest_files
from learners._data.source import Box, Chunk, ImageClass, Sample, Source, Unreadable
from learners._errors import InputError

_CHUNK = 500


@dataclass(frozen=True, slots=True)
class Photograph:
    name: str  # below the root
    key: Hashable  # of its class
    boxes: tuple[Box, ...] = ()  # in pixels, with x1 and y1 just past the box
    size: tuple[int, int] | None = None  # that the boxes were drawn at, if the file may have been resized since


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self, pattern: str) -> list[str]:
        return sorted(path.relative_to(self.root).as_posix() for path in self.root.glob(pattern))

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def digest(self, names: Sequence[str]) -> str:
        return digest_files(self.root, names)


class Zip(Folder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile as error:
            raise InputError(f"{path} is damaged ({error}). Download it again.") from None

    def names(self, pattern: str) -> list[str]:
        """Those that end as the pattern does, at any depth."""
        return sorted(name for name in self._archive.namelist() if Path(name).match(pattern.removeprefix("**/")))

    def read(self, name: str) -> bytes:
        try:
            return self._archive.read(name)
        except (KeyError, zipfile.BadZipFile) as error:
            raise OSError(error) from None

    def digest(self, names: Sequence[str]) -> str:
        return digest_files(self.root.parent, [self.root.name])


def photograph_source(
    name: str,
    files: Folder,
    classes: Mapping[Any, ImageClass],
    photographs: Sequence[Photograph],
    image_size: int = 84,
    **facts: Any,
) -> Source:
    """Photographs of other classes than these are ignored. `facts` are further fields of the source."""
    labels = {key: label for label, key in enumerate(classes)}
    kept = [photograph for photograph in photographs if photograph.key in labels]

    def decode(side: int, start: int) -> Iterator[tuple[int, Sample | Unreadable]]:
        return (
            (labels[photograph.key], _decode(files, photograph, side)) for photograph in kept[start : start + _CHUNK]
        )

    def read(side: int) -> tuple[list[ImageClass], list[Chunk]]:
        return list(classes.values()), [partial(decode, side, start) for start in range(0, len(kept), _CHUNK)]

    listing = ascii((classes, kept, files.digest([photograph.name for photograph in kept])))
    return Source(name, hashlib.sha256(listing.encode()).hexdigest(), image_size, read, **facts)


def _decode(files: Folder, photograph: Photograph, side: int) -> Sample | Unreadable:
    try:
        with Image.open(io.BytesIO(files.read(photograph.name))) as stored:
            # Boxes refer to the pixels as they are stored.
            image = _rgb(stored if photograph.boxes else ImageOps.exif_transpose(stored))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return Unreadable(photograph.name, type(error).__name__)
    fractions = (np.reshape(photograph.boxes, (-1, 4)) / np.tile(photograph.size or image.size, 2)).clip(0, 1).tolist()
    boxes = tuple((x0, y0, x1, y1) for x0, y0, x1, y1 in fractions if x1 > x0 and y1 > y0)
    return Sample(np.asarray(image.resize((side, side), Image.Resampling.LANCZOS)), boxes)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits, which Pillow's own conversion would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
