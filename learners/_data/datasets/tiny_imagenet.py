"""Tiny-ImageNet's training images with their boxes, from its zip or folder."""

from __future__ import annotations

import posixpath
from pathlib import Path

from fewsweep_io.errors import InputError
from learners._data.datasets.wordnet import group_of_wnid
from learners._data.files import opened
from learners._data.photographs import Photograph, photograph_source
from learners._data.source import ImageClass, Source

HELP = (
    "Get tiny-imagenet-200.zip from cs231n.stanford.edu, and give the zip or its folder. "
    "It holds train/WNID/images/ and train/WNID/WNID_boxes.txt."
)


def recognise(path: Path) -> Source | None:
    if (files := opened(path)) is None:
        return None
    lists = files.names("train/n*/n*_boxes.txt") or files.names("*/train/n*/n*_boxes.txt")
    if not lists:
        return None
    photographs = []
    for name in lists:
        folder = posixpath.dirname(name)
        for line in filter(str.strip, files.read(name).decode("utf-8-sig").splitlines()):
            file, *corners = line.split()
            try:
                x0, y0, x1, y1 = map(int, corners)
            except ValueError:
                raise InputError(f"{name} has the line {line!r}, which is not `file x0 y0 x1 y1`. Mend it.") from None
            box = (x0, y0, x1 + 1, y1 + 1)  # the corners are inclusive
            photographs.append(Photograph(f"{folder}/images/{file}", posixpath.basename(folder), (box,)))
    classes = {wnid: ImageClass(wnid, group_of_wnid(wnid)) for wnid in sorted({str(p.key) for p in photographs})}
    return photograph_source("Tiny-ImageNet", files, classes, photographs, image_size=64)
