"""From `--data` to the dataset or layout that it names. Imports no torch unless it has to download."""

from __future__ import annotations

from pathlib import Path

from fewsweep_io.errors import InputError
from learners._data.class_lists import split_by_files
from learners._data.datasets import (
    cifar_fs,
    fungi,
    glyphs,
    imagenet64,
    meta_inat,
    mini_imagenet,
    omniglot,
    omniglot_runs,
    tiny_imagenet,
)
from learners._data.files import opened
from learners._data.layouts import coco, cub, folders, manifest
from learners._data.layouts.listing import Listing
from learners._data.source import Source

DEFAULT = "glyphs"
_OWN = "class folders, a zip of them, a CSV or Parquet manifest, or COCO JSON"
_AT_HAND = {"glyphs": glyphs.source, "omniglot": omniglot.download}
_TO_DOWNLOAD = {"cifar-fs": cifar_fs.download}  # unless the user has a folder of that name
_TO_OBTAIN = {
    "omniglot-runs": omniglot_runs,
    "meta-inat": meta_inat,
    "fungi": fungi,
    "imagenet64": imagenet64,
    "mini-imagenet": mini_imagenet,
    "tiny-imagenet": tiny_imagenet,
}
# Each returns None for a layout that is not its own.
_PUBLISHED = [module.recognise for module in (omniglot, cifar_fs, *_TO_OBTAIN.values())]
_ZIPPED = [omniglot_runs.recognise, tiny_imagenet.recognise]
_SPLITS = {"cifar-fs": cifar_fs.SPLIT, "vinyals": omniglot.VINYALS}


def find(data: str, class_lists: str | None = None) -> Source:
    source = _dataset(data)
    if class_lists is None:
        return source
    if benchmark := _SPLITS.get(class_lists.lower()):
        return benchmark.of(source)
    return split_by_files(source, class_lists)


def _dataset(data: str) -> Source:
    name, path = data.lower(), Path(data).expanduser()
    if name in _AT_HAND:
        return _AT_HAND[name]()
    if name in _TO_DOWNLOAD and not path.exists():
        return _TO_DOWNLOAD[name]()
    if name in _TO_OBTAIN and not path.exists():
        raise InputError(f"{data} cannot be downloaded for you. {_TO_OBTAIN[name].HELP} Then add --data PATH.")
    if not path.exists():
        names = ", ".join([*_AT_HAND, *_TO_DOWNLOAD, *_TO_OBTAIN])
        raise InputError(f"{data} is not a folder or a file. Give the path of your images, or one of: {names}.")
    for recognise in _PUBLISHED if path.is_dir() else _ZIPPED:
        try:
            if source := recognise(path):
                return source
        except InputError as error:
            if recognise not in (fungi.recognise, mini_imagenet.recognise):
                raise
            raise InputError(
                f"{error} Its train and val files make {data} look like Fungi or mini-ImageNet; if it is neither, "
                "give one manifest or COCO file, or move them."
            ) from None
    return own_images(path).source()


def own_images(path: Path) -> Listing:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give {_OWN}.")
    if files := opened(path):
        return cub.listing(files) or folders.listing(files)
    if path.suffix.lower() in manifest.SUFFIXES:
        return manifest.listing(path)
    if path.suffix.lower() == ".json":
        return coco.listing(path)
    raise InputError(f"{path} is none of {_OWN}. Save a workbook as CSV UTF-8, and unpack other archives.")
