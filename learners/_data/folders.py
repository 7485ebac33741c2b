"""A folder with one subfolder of images per class."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from learners._data.source import ImageClass, Sample, Source, Unreadable, digest_files
from learners._errors import InputError

_SUFFIXES = {
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}


def recognise(root: Path) -> Source | None:
    classes: dict[str, list[Path]] = {}
    for folder in _visible(root):
        if folder.is_dir() and (images := _images(folder)):
            classes[_name(folder)] = images
    if not classes:
        return None

    def read(image_size: int) -> Iterator[ImageClass]:
        with ThreadPoolExecutor() as pool:
            for name, paths in classes.items():
                yield ImageClass(name, pool.map(partial(_decode, root, image_size), paths))

    content = digest_files(root, (path for paths in classes.values() for path in paths))
    return Source(root.resolve().name, content, image_size=84, read=read)


def _name(path: Path) -> str:
    return unicodedata.normalize("NFC", path.name)  # macOS stores accents decomposed


def _visible(folder: Path) -> list[Path]:
    return sorted((p for p in folder.iterdir() if not p.name.startswith(".") and p.name != "__MACOSX"), key=_name)


def _images(folder: Path) -> list[Path]:
    entries = _visible(folder)
    for entry in entries:
        if entry.is_dir() and _images(entry):
            raise InputError(
                f"{entry} holds images two folders deep, so it is unclear which folder names the class. "
                "Give --data a folder whose subfolders hold the images directly."
            )
    return [entry for entry in entries if entry.suffix.lower() in _SUFFIXES and not entry.is_dir()]


def _decode(root: Path, image_size: int, path: Path) -> Sample | Unreadable:
    try:
        with Image.open(path) as stored:
            image = _rgb(ImageOps.exif_transpose(stored))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return Unreadable(str(path.relative_to(root)), type(error).__name__)
    return Sample(np.asarray(image.resize((image_size, image_size), Image.Resampling.LANCZOS)))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits, which Pillow's own conversion would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
