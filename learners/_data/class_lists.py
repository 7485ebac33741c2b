"""A split that is given as lists of class names, as benchmarks publish theirs."""

from __future__ import annotations

import difflib
import hashlib
import json
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fewsweep_io.delimited import read_text
from fewsweep_io.errors import InputError
from learners._data.files import composed
from learners._data.layouts import tables
from learners._data.layouts.listing import PARTS, loosely
from learners._data.source import Chunk, ImageClass, Sample, Source, Unreadable
from learners._data.wording import some

_MOST_BYTES = 64 << 20
_SUFFIXES = (".txt", ".json", ".csv", ".tsv")
_ORDER = ("train", "val", "test")
_PART_WORDS = PARTS | {"base": "train", "novel": "test"}


@dataclass(frozen=True)
class ClassList:
    origin: str  # as an error calls it
    part: str  # train, val or test
    names: Sequence[str]


@dataclass(frozen=True)
class Benchmark:
    """A published split that is built in."""

    name: str
    train: Sequence[str]
    val: Sequence[str]
    test: Sequence[str]
    images: int
    image_size: int

    def of(self, source: Source) -> Source:
        parts = zip(_ORDER, (self.train, self.val, self.test), strict=True)
        source = _split(source, [ClassList(f"The {part} list of {self.name}", part, names) for part, names in parts])
        return replace(
            source, name=self.name, image_size=self.image_size, published_images=self.images, may_hold_copies=False
        )


def split_by_files(source: Source, where: str) -> Source:
    """`where` is a folder of lists, or three files with commas between them."""
    lists = [ClassList(str(path), part, _names(path)) for part, path in _files(where).items()]
    # Published figures are shown only beside the dataset of the very same name.
    return replace(_split(source, lists), name=f"{source.name} (split by lists)")


def _files(where: str) -> dict[str, Path]:
    if not (folder := Path(where).expanduser()).is_dir():
        paths = [Path(name.strip()).expanduser() for name in where.split(",")]
        if len(paths) != len(_ORDER):
            raise InputError(
                f"class_lists={where} is not a folder, nor a built-in split. Give a folder with train.txt, val.txt and "
                "test.txt, or three files in that order with commas between them, or cifar-fs or vinyals."
            )
        for path, part in zip(paths, _ORDER, strict=True):
            if (named := _part_of(path)) not in (None, part):
                raise InputError(f"{path} is named like a {named} list, but stands as {part}. Write TRAIN,VAL,TEST.")
        return dict(zip(_ORDER, paths, strict=True))
    lists = [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in _SUFFIXES]
    found = {part: [path for path in lists if _part_of(path) == part] for part in _ORDER}
    for part, paths in found.items():
        if len(paths) != 1:
            problem = f"{len(paths)} {part} lists: {some([path.name for path in paths], 3)}" if paths else None
            raise InputError(
                f"{folder} has {problem or f'no {part} list, such as {part}.txt'}. It needs one each for train, val "
                "and test. Or name the three files: class_lists=TRAIN,VAL,TEST."
            )
    return {part: paths[0] for part, paths in found.items()}


def _part_of(path: Path) -> str | None:
    parts = {_PART_WORDS[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in _PART_WORDS}
    return parts.pop() if len(parts) == 1 else None


def _names(path: Path) -> list[str]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is past the limit of {_MOST_BYTES >> 20} MiB for a list of classes.")
        if path.suffix.lower() in (".csv", ".tsv"):
            names = [row["label"] for _, row in tables.rows(path, {"label": ("class", "class_name")}, ["label"])]
        else:
            text = read_text(path)
            lines = [line for line in text.splitlines() if not line.startswith("# ")]
            names = _json_names(path, text) if path.suffix.lower() == ".json" else lines
    except OSError as error:
        raise InputError(f"The list {path} cannot be read: {error.strerror}.") from None
    if not (names := list(dict.fromkeys(name.strip() for name in names if loosely(name)))):
        raise InputError(f"{path} lists no class. Write one name on each line.")
    return names


def _json_names(path: Path, text: str) -> list[str]:
    try:
        entries = json.loads(text, parse_int=str)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
    if isinstance(entries, dict):
        entries = entries.get("class_names")
    if not isinstance(entries, list):
        raise InputError(f'{path} holds no list of names. Write it as ["fox", "whale"].')
    paths = [entry if isinstance(entry, list) else [entry] for entry in entries]
    for entry, steps in zip(entries, paths, strict=True):
        if not steps or not all(isinstance(step, str) for step in steps):
            raise InputError(f"{path} has the entry {reprlib.repr(entry)}, which is not a name. Mend it.")
    return ["/".join(steps) for steps in paths]


def _split(source: Source, lists: list[ClassList]) -> Source:
    """`source` with the listed classes alone, each in its part."""
    if source.given_tasks:
        raise InputError(f"{source.name} comes with its test tasks, so it takes no class_lists. Remove that setting.")
    classes = source.read(source.image_size)[0]
    index = _Index(source.name, classes)
    homes: dict[int, ClassList] = {}
    for listed in lists:
        for label in (label for name in listed.names for label in index.find(name, listed.origin)):
            if (first := homes.setdefault(label, listed)) is not listed:
                raise InputError(
                    f"{first.origin} and {listed.origin} both hold the class {classes[label].name}. "
                    "Few-shot learning tests on new classes: keep each class in one list."
                )
    places = {label: place for place, label in enumerate(sorted(homes))}
    kept = [replace(classes[label], part=homes[label].part.replace("train", "")) for label in places]
    unlisted = [found.name for label, found in enumerate(classes) if label not in homes]
    notes = [f"Classes left out, since no list names them ({len(unlisted):,}): {some(unlisted, 12)}"]

    def relabelled(chunk: Chunk) -> Iterator[tuple[int, Sample | Unreadable]]:
        return ((places[label], sample) for label, sample in chunk() if label in places)

    return replace(
        source,
        content=hashlib.sha256(ascii((source.content, list(places), kept)).encode()).hexdigest(),
        read=lambda side: (kept, [partial(relabelled, chunk) for chunk in source.read(side)[1]]),
        notes=(*source.notes, *notes) if unlisted else source.notes,
        published_classes=None,
        published_images=None,
    )


class _Index:
    """The classes that a listed name means."""

    def __init__(self, dataset: str, classes: Sequence[ImageClass]) -> None:
        self._dataset, self._names = dataset, [found.name for found in classes]
        self._exact: dict[str, set[int]] = defaultdict(set)
        self._loose: dict[str, set[int]] = defaultdict(set)
        self._innermost: dict[str, set[int]] = defaultdict(set)
        self._within: dict[str, set[int]] = defaultdict(set)
        for label, found in enumerate(classes):
            steps = _key(found.name).split("/")
            self._exact[composed(found.name)].add(label)
            self._loose[_key(found.name)].add(label)
            self._loose[_key(found.alias or found.name)].add(label)
            self._innermost[steps[-1]].add(label)
            for outer in (_key(found.group), *("/".join(steps[:depth]) for depth in range(1, len(steps)))):
                self._within[outer].add(label)

    def find(self, name: str, origin: str) -> set[int]:
        key = _key(name)
        named = self._exact.get(composed(name)) or self._loose.get(key) or set()
        meanings = [{label} for label in named]
        if not meanings:  # `whale` for mammals/whale, the reverse, or all of `mammals`
            labels = self._innermost.get(key) or self._loose.get(key.rpartition("/")[2], set())
            meanings = [{label} for label in labels]
            if key and key in self._within and self._within[key] not in meanings:
                meanings.append(self._within[key])
        if not meanings:
            close = difflib.get_close_matches(name[:200], self._names, n=1)
            cure = f"Did you mean {close[0]}?" if close else f"Its classes are: {some(self._names, 3)}"
            raise InputError(f"{origin} names {name[:200]!r}, which is no class of {self._dataset}. {cure}")
        if len(meanings) > 1:
            options = sorted(self._names[label] for label in set().union(*meanings))
            raise InputError(
                f"{origin} names {name!r}, which has several meanings in {self._dataset}: {some(options, 3)}. "
                "Write each class's whole name, as `fewsweep inspect --all` prints it."
            )
        return meanings[0]


def _key(name: str) -> str:
    return loosely(composed(name)).replace("\\", "/").strip("/")
