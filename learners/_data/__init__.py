"""From `--data` to a decoded, cached dataset. Imports no torch unless it has to download."""

from __future__ import annotations

from pathlib import Path

from learners._data import cache, folders, glyphs, omniglot
from learners._data.source import Source
from learners._errors import InputError
from learners._settings import Settings

DEFAULT = "glyphs"
_NAMED = {"glyphs": glyphs.source, "omniglot": omniglot.download}
# Each returns None for a layout that is not its own. The most general one is last.
_LAYOUTS = (omniglot.recognise, folders.recognise)


def prepare(data: str | None, s: Settings) -> Path:
    """The cache folder that holds `data` at the image size of these settings."""
    source = _find(data or DEFAULT)
    return cache.decoded(source, s.image_size or min(source.image_size, s.max_image_size or source.image_size))


def _find(data: str) -> Source:
    if data.lower() in _NAMED:
        return _NAMED[data.lower()]()
    path = Path(data).expanduser()
    if not path.is_dir():
        raise InputError(f"--data {data} is not a folder. Give a folder of images, or one of: {', '.join(_NAMED)}.")
    for recognise in _LAYOUTS:
        if source := recognise(path):
            return source
    raise InputError(f"{data} has no images in subfolders. Give each class a subfolder, as in {data}/sparrow/1.jpg.")
