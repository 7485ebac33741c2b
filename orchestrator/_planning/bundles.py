"""Files on the driver's machine that runs need wherever they execute."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Bundle:
    root: Path
    names: tuple[str, ...]  # below the root
    key: str  # changes with the content
    entry: str = "."  # what a run is given: the root, or one file in it


def data_files(path: Path) -> tuple[Path, tuple[str, ...], str]:
    """The root, names and entry of a file, or of a folder without its hidden files."""
    if path.is_file():
        return path.parent, (path.name,), path.name
    names = []
    for folder, subfolders, files in os.walk(path, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        names += [Path(folder, name).relative_to(path).as_posix() for name in files if not name.startswith(".")]
    return path, tuple(sorted(names)), "."
