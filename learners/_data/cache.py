"""Decode a source once into a folder of uint8 pixels, keyed by its content."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from learners._data.catalogue import Catalogue
from learners._data.source import Box, Source, Unreadable
from learners._errors import InputError

_REVISION = 1  # raise it when a loader's output changes
PIXELS, BOXES = "pixels.u8", "boxes.npy"


def cache_root() -> Path:
    return Path(os.environ.get("FEWSWEEP_CACHE") or user_cache_path("fewsweep")).resolve()


def decoded(source: Source, image_size: int) -> Path:
    key = hashlib.sha256(ascii((_REVISION, source.name, source.content, image_size)).encode()).hexdigest()[:24]
    folder = cache_root() / "datasets" / key
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                print(f"Decoding {source.name} at {image_size} px (once) …", file=sys.stderr, flush=True)
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                _write(source, image_size, partial)
                partial.rename(folder)
    return folder


def _write(source: Source, image_size: int, folder: Path) -> None:
    digest = hashlib.sha256()
    classes: list[tuple[str, str, int, bool]] = []
    boxes: list[tuple[Box, ...]] = []
    unreadable: list[str] = []
    channels = 0
    with (folder / PIXELS).open("wb") as pixels:
        for image_class in source.read(image_size):
            before = len(boxes)
            for sample in image_class.samples:
                if isinstance(sample, Unreadable):
                    unreadable.append(f"{sample.name} ({sample.reason})")
                    continue
                data = sample.pixels.tobytes()
                pixels.write(data)
                digest.update(data)
                boxes.append(sample.boxes)
                channels = sample.pixels.shape[2]
            classes.append((image_class.name, image_class.group, len(boxes) - before, image_class.test))
        pixels.flush()
        os.fsync(pixels.fileno())
    if not boxes:
        raise InputError(f"No image of {source.name} can be read: {'; '.join(unreadable[:3])}. Replace the files.")

    # Padded with empty boxes, which cover nothing.
    table = np.zeros((len(boxes), max(map(len, boxes)), 4), np.float32)
    for row, found in zip(table, boxes, strict=True):
        row[: len(found)] = np.reshape(found, (-1, 4))
    np.save(folder / BOXES, table)
    digest.update(table.tobytes())
    digest.update(ascii((classes, image_size, source.split_by_group)).encode())
    names, groups, sizes, in_test = zip(*classes, strict=True)
    Catalogue(
        name=source.name,
        fingerprint=digest.hexdigest()[:16],
        synthetic=source.synthetic,
        split_by_group=source.split_by_group,
        image_size=image_size,
        channels=channels,
        has_boxes=table.size > 0,
        classes=names,
        groups=groups,
        sizes=sizes,
        in_test=in_test,
        unreadable=tuple(unreadable),
    ).save(folder)
