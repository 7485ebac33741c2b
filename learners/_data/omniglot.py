"""Omniglot (Lake, Salakhutdinov and Tenenbaum) from its published zips or folders."""

from __future__ import annotations

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps

from learners._data.cache import cache_root
from learners._data.source import Box, ImageClass, Sample, Source, Unreadable, digest_files
from learners._errors import InputError

_PARTS = ("images_background", "images_evaluation")


def download() -> Source:
    root = cache_root() / "downloads"
    folder, finished = root / "omniglot-py", root / "omniglot.finished"
    if not finished.exists():
        from torchvision.datasets import Omniglot

        try:
            for background in (True, False):
                Omniglot(str(root), background=background, download=True)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Omniglot could not be downloaded ({error}). Put {_PARTS[0]}.zip and {_PARTS[1]}.zip from "
                "github.com/brendenlake/omniglot into a folder, and give that folder to --data."
            ) from None
        finished.touch()
    source = recognise(folder)
    assert source is not None
    return source


def recognise(root: Path) -> Source | None:
    # The zip comes first: a folder beside it may be half unpacked.
    parts = [next((p for p in (root / f"{part}.zip", root / part) if p.exists()), None) for part in _PARTS]
    background, evaluation = parts
    if background is None and evaluation is None:
        return None
    if background is None or evaluation is None:
        raise InputError(f"{root} looks like Omniglot but lacks {_PARTS[parts.index(None)]}. Add that zip or folder.")

    def read(image_size: int) -> Iterator[ImageClass]:
        yield from _classes(background, image_size, test=False)
        yield from _classes(evaluation, image_size, test=True)

    content = digest_files(root, _files(background) + _files(evaluation))
    return Source("omniglot", content, image_size=28, read=read, split_by_group=True)


def _is_drawing(name: PurePosixPath) -> bool:
    return name.suffix.lower() == ".png" and len(name.parts) >= 3 and not name.name.startswith(".")


def _files(part: Path) -> list[Path]:
    if part.is_file():
        return [part]
    return sorted(path for path in part.rglob("*") if _is_drawing(PurePosixPath(path.relative_to(part).as_posix())))


def _drawings(part: Path) -> dict[PurePosixPath, bytes]:
    if part.is_dir():
        return {PurePosixPath(path.relative_to(part).as_posix()): path.read_bytes() for path in _files(part)}
    try:
        with zipfile.ZipFile(part) as archive:
            return {PurePosixPath(n): archive.read(n) for n in archive.namelist() if _is_drawing(PurePosixPath(n))}
    except zipfile.BadZipFile as error:
        raise InputError(f"{part} is damaged ({error}). Download it again.") from None


def _classes(part: Path, image_size: int, test: bool) -> Iterator[ImageClass]:
    characters: dict[tuple[str, str], list[Sample | Unreadable]] = defaultdict(list)
    for name, data in sorted(_drawings(part).items()):
        characters[name.parts[-3], name.parts[-2]].append(_decode(str(name), data, image_size))
    if not characters:
        raise InputError(f"{part} holds no drawings. Omniglot has them as alphabet/character/drawing.png.")
    for (alphabet, character), samples in characters.items():
        for degrees in (0, 90, 180, 270):
            yield ImageClass(f"{alphabet}/{character}/{degrees}", samples, group=alphabet, test=test)
            samples = [_quarter_turn(sample) for sample in samples if isinstance(sample, Sample)]


def _decode(name: str, data: bytes, image_size: int) -> Sample | Unreadable:
    try:
        ink = ImageOps.invert(Image.open(io.BytesIO(data)).convert("L"))
    except OSError as error:
        return Unreadable(name, type(error).__name__)
    x0, y0, x1, y1 = ink.getbbox() or (0, 0, ink.width, ink.height)
    pixels = np.asarray(ink.resize((image_size, image_size), Image.Resampling.LANCZOS))
    return Sample(pixels[..., None], ((x0 / ink.width, y0 / ink.height, x1 / ink.width, y1 / ink.height),))


def _quarter_turn(sample: Sample) -> Sample:
    boxes: tuple[Box, ...] = tuple((y0, 1 - x1, y1, 1 - x0) for x0, y0, x1, y1 in sample.boxes)
    return Sample(np.rot90(sample.pixels), boxes)
