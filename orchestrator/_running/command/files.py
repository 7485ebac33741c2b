"""The files that a command depends on, and a version of them in which what the program writes is no edit.

The version is made of parts, one for each file that the command names, and one for each kind of file in a folder that
the space lists. Code always counts. Any other file may be an output, as in `--save model.pt`. A run takes such a part
into its version only if the part was the same before and after that run.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fewsweep_io.errors import InputError
from orchestrator._planning.bundles import data_files
from orchestrator._storage.ids import digest, digest_files

MAX_FILES = 10_000
_CODE = re.compile(r"(?i).+\.(py|ipynb|sh|bash|r|jl|m|lua|js|mjs|ts|rb|pl|c|cc|cpp|cu|h|hpp|rs|go|java|jar|scala)")

_Stamps = tuple[tuple[str, int, int], ...]  # name, size and time of change


def is_code(name: str) -> bool:
    return _CODE.fullmatch(name) is not None


def named_files(folder: Path, arguments: Sequence[str]) -> Iterator[str]:
    """The files among the arguments, also after `=` or `-m`. Beyond `folder` only code counts."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        texts = [argument, argument.partition("=")[2]]
        if before == "-m":
            module = argument.replace(".", "/")
            texts += [f"{module}.py", f"{module}/__main__.py"]
        for name in map(os.path.normpath, filter(None, texts)):
            if os.path.isfile(folder / name) and (is_inside(name) or is_code(name)):
                yield name


def is_inside(name: str) -> bool:
    return not os.path.isabs(name) and Path(name).parts[:1] != ("..",)


def listed_files(folder: Path, entry: str) -> list[str]:
    """Of one entry under `files`: a file, a folder or a pattern."""
    names = []
    for path in [folder / entry] if (folder / entry).exists() else sorted(folder.glob(entry)):
        root, below, _ = data_files(path)
        sweeps = tuple(name.removesuffix("sweep.json") for name in below if Path(name).name == "sweep.json")
        kept = [name for name in below if "__pycache__" not in name and not (path.is_dir() and name.startswith(sweeps))]
        names += [os.path.relpath(root / name, folder) for name in kept]
    return names


def check_listed(folder: Path, entries: Iterable[str]) -> None:
    for entry in entries:
        if not entry or not is_inside(os.path.normpath(entry)):
            raise InputError(f"files: {entry!r} is not inside {folder}. Move the space file up, above all its files.")
        try:
            names = listed_files(folder, entry)
        except ValueError as error:
            raise InputError(f"files: {entry} is no pattern: {error}.") from None
        if not names:
            raise InputError(f"files: {entry} matches no file in {folder}. Give paths from the space file's folder.")
        if len(names) > MAX_FILES:
            raise InputError(
                f"files: {entry} has {len(names):,} files, past the limit of {MAX_FILES:,}. Pass data with --data."
            )


class Files:
    def __init__(self, folder: Path, listed: Sequence[str]) -> None:
        self._folder, self._listed = folder, listed
        self._digests: dict[_Stamps, str] = {}

    def parts(self, named: Iterable[str]) -> dict[_Stamps, bool]:
        """The parts as they are now, each with whether it is code."""
        groups: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name in named:
            groups[name, ""] = [name]
        for entry in self._listed:
            for name in listed_files(self._folder, entry):
                groups[entry, Path(name).suffix or "."].append(name)
        stamped = (tuple(self._stamps(names)) for names in groups.values())
        return {stamps: all(self._is_code(name) for name, *_ in stamps) for stamps in stamped if stamps}

    def versions(self, parts: Iterable[_Stamps]) -> list[str]:
        return sorted({self._digest(stamps) for stamps in parts})

    def _is_code(self, name: str) -> bool:
        return is_code(name) or (not Path(name).suffix and os.access(self._folder / name, os.X_OK))

    def _stamps(self, names: list[str]) -> Iterator[tuple[str, int, int]]:
        for name in names:
            try:
                status = (self._folder / name).stat()
            except OSError:
                continue
            yield name, status.st_size, status.st_mtime_ns

    def _digest(self, stamps: _Stamps) -> str:
        if stamps not in self._digests:
            try:
                self._digests[stamps] = digest_files(self._folder, [name for name, *_ in stamps])
            except OSError:  # another run has just removed it
                return NO_FILES
        return self._digests[stamps]


NO_FILES = digest({})  # a part of every current version
