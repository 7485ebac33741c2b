"""From the paths that a list gives to files on the disk."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from fewsweep_io.errors import InputError
from learners._data.files import Folder, composed


def located(listing: Path, roots: Sequence[Path], names: Iterable[str]) -> tuple[Folder, dict[str, str]]:
    """The one of `roots` that holds most of the files that `listing` names, and each file's real name there.

    Missing files are not in the result. Backslashes, letter case and composed accents may differ from the disk's.
    """
    typed = {name: os.path.normpath(name.replace("\\", "/")) for name in names}
    sample = list(typed.values())[:: 1 + len(typed) // 100]
    finder = _Finder()
    root = max(roots, key=lambda root: sum(finder.find(root, name) is not None for name in sample))
    found = {name: real for name, path in typed.items() if (real := finder.find(root, path)) is not None}
    if typed and not found:
        raise InputError(
            f"None of the {len(typed):,} images that {listing} lists exists, such as {root / sample[0]}. "
            "Write paths relative to that file's folder, or in full."
        )
    return Folder(root), found


class _Finder:
    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def find(self, root: Path, name: str) -> str | None:
        if not os.path.isfile(root / name):
            real = Path()
            for part in Path(name).parts:
                alike = [part] if os.path.exists(root / real / part) else self._alike(root / real, part)
                if len(alike) != 1:
                    return None
                real /= alike[0]
            name = real.as_posix()
            if not os.path.isfile(root / name):
                return None
        path = Path(name)
        return path.relative_to(root.absolute()).as_posix() if path.is_relative_to(root.absolute()) else name

    def _alike(self, folder: Path, part: str) -> list[str]:
        if folder not in self._folders:
            self._folders[folder] = defaultdict(list)
            for name in os.listdir(folder) if os.path.isdir(folder) else []:
                self._folders[folder][composed(name).casefold()].append(name)
        return self._folders[folder].get(composed(part).casefold(), [])
