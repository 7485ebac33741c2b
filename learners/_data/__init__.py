"""From `--data` to a decoded, cached dataset. Imports no torch unless it has to download."""

from __future__ import annotations

from pathlib import Path

from learners._data import cache, folders, fungi, glyphs, imagenet64, meta_inat, mini_imagenet, omniglot, tiny_imagenet
from learners._data.source import Source
from learners._errors import InputError
from learners._settings import Settings

DEFAULT = "glyphs"
_AT_HAND = {"glyphs": glyphs.source, "omniglot": omniglot.download}
_TO_OBTAIN = {
    "meta-inat": meta_inat,
    "fungi": fungi,
    "imagenet64": imagenet64,
    "mini-imagenet": mini_imagenet,
    "tiny-imagenet": tiny_imagenet,
}
# Each returns None for a layout that is not its own. The most general one is last.
_LAYOUTS = [module.recognise for module in (omniglot, *_TO_OBTAIN.values(), folders)]
_RESNET_SIZE = 224


def prepare(data: str | None, s: Settings) -> Path:
    """The cache folder that holds `data` at the image size of these settings."""
    source = _find(data or DEFAULT)
    usual = _RESNET_SIZE if s.backbone == "resnet50" else source.image_size
    return cache.decoded(source, s.image_size or min(usual, s.max_image_size or usual))


def _find(data: str) -> Source:
    name, path = data.lower(), Path(data).expanduser()
    if name in _AT_HAND:
        return _AT_HAND[name]()
    if name in _TO_OBTAIN and not path.exists():
        raise InputError(f"{data} cannot be downloaded for you. {_TO_OBTAIN[name].HELP} Then add --data PATH.")
    for recognise in _LAYOUTS if path.is_dir() else [tiny_imagenet.recognise] if path.is_file() else []:
        if source := recognise(path):
            return source
    if not path.is_dir():
        names = ", ".join([*_AT_HAND, *_TO_OBTAIN])
        raise InputError(f"--data {data} is not a folder. Give a folder of images, or one of: {names}.")
    raise InputError(f"{data} has no images in subfolders. Give each class a subfolder, as in {data}/sparrow/1.jpg.")
