"""CIFAR-FS (Bertinetto et al., 2019): a split of the classes of CIFAR-100 (Krizhevsky, 2009)."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from fewsweep_io.cache import cache_root
from fewsweep_io.errors import InputError
from learners._data.class_lists import Benchmark
from learners._data.datasets import pickles
from learners._data.digests import digest_files
from learners._data.photographs import squashed
from learners._data.source import Chunk, ImageClass, Sample, Source

_FOLDER = "cifar-100-python"
_BATCHES = ("test", "train")  # in the order of class folders under these names, so that both give one fingerprint
_SIDE = 32
_TRAIN = """
apple aquarium_fish bear bee bottle bowl boy bridge bus can castle caterpillar chair clock cloud cockroach couch cup
dinosaur dolphin elephant forest girl hamster house kangaroo keyboard lawn_mower lion lizard lobster mountain mouse
mushroom oak_tree orange orchid palm_tree pear pine_tree plate porcupine possum rabbit raccoon ray road seal shrew skunk
skyscraper snake spider squirrel streetcar sunflower tank tiger train trout tulip turtle willow_tree wolf
"""
_VAL = """
beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle otter sea shark television
tractor
"""
_TEST = """
baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail sweet_pepper table telephone
wardrobe whale woman worm
"""
SPLIT = Benchmark("CIFAR-FS", _TRAIN.split(), _VAL.split(), _TEST.split(), images=60_000, image_size=_SIDE)


def download() -> Source:
    root = cache_root() / "downloads"
    if not (finished := root / "cifar-100.finished").exists():
        from torchvision.datasets import CIFAR100

        try:
            CIFAR100(str(root), download=True)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"CIFAR-100 could not be downloaded ({error}). Unpack {_FOLDER}.tar.gz from "
                "cs.toronto.edu/~kriz/cifar.html, and give that folder to --data. Or give CIFAR-100's class folders, "
                "and set class_lists=cifar-fs."
            ) from None
        finished.touch()
    return _source(root / _FOLDER)


def recognise(root: Path) -> Source | None:
    """The published pickles. Class folders are a user's own images until class_lists says otherwise."""
    for folder in (root, root / _FOLDER):
        if all((folder / name).is_file() for name in ("meta", *_BATCHES)):
            return _source(folder)
    return None


def _source(folder: Path) -> Source:
    names = sorted([*SPLIT.train, *SPLIT.val, *SPLIT.test])  # which is the order of CIFAR-100's labels

    def read(side: int) -> tuple[list[ImageClass], list[Chunk]]:
        return [ImageClass(name) for name in names], [partial(_batch, folder / name, side) for name in _BATCHES]

    return SPLIT.of(Source("CIFAR-100", digest_files(folder, _BATCHES), _SIDE, read))


def _batch(path: Path, side: int) -> Iterator[tuple[int, Sample]]:
    try:
        with path.open("rb") as file:
            batch = pickles.load(file)
        planes, labels, files = np.asarray(batch["data"]), batch["fine_labels"], batch["filenames"]
        shapes_fit = planes.shape == (len(labels), 3 * _SIDE**2) and len(files) == len(labels)
        if planes.dtype != np.uint8 or not shapes_fit or not np.isin(labels, range(100)).all():
            raise ValueError("it must hold rows of 3,072 bytes, and labels from 0 to 99")
    except (pickle.UnpicklingError, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a batch of CIFAR-100: {error}. Download it again.") from None
    for row in np.argsort(files, kind="stable").tolist():
        image = Image.fromarray(planes[row].reshape(3, _SIDE, _SIDE).transpose(1, 2, 0))
        yield int(labels[row]), Sample(squashed(image, side), name=files[row])
