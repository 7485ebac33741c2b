"""A folder with one subfolder of images per class."""

from __future__ import annotations

import unicodedata
from pathlib import Path

from learners._data.photographs import Folder, Photograph, photograph_source
from learners._data.source import ImageClass, Source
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
    photographs = [
        Photograph(f"{folder.name}/{path.name}", _name(folder))
        for folder in _visible(root)
        if folder.is_dir()
        for path in _images(folder)
    ]
    classes = {photograph.key: ImageClass(str(photograph.key)) for photograph in photographs}
    return photograph_source(root.resolve().name, Folder(root), classes, photographs) if classes else None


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
