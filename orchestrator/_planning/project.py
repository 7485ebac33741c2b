"""The user's project as a sweep freezes it: small files are copied, and large ones are only pointed at."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from orchestrator._storage.ids import digest
from orchestrator._storage.store import MANIFEST, RESOLVED_SPACE

SMALL_BYTES, MANY_FILES = 1 << 20, 1000
_MOST_BYTES, _MOST_ENTRIES = 32 << 20, 50_000  # beyond the first only code is copied; beyond the second, nothing
_SAMPLE_BYTES = 1 << 16
_CODE = re.compile(r"(?i).+\.(py|pyx|sh|bash|r|jl|m|lua|js|mjs|ts|rb|pl|c|cc|cpp|cu|h|hpp|rs|go|java|scala)")
_CONFIGURATION = re.compile(r"(?i).+\.(ya?ml|toml|jsonnet|ini|cfg|conf|gin)|.*(conf|param|setting).*\.json")
_OUTPUT = re.compile(r"(?i)(^|[\W_])(out(put)?|run|log|result|checkpoint|ckpt|model|weight|save|best|last)s?([\W_]|$)")
_NOT_OURS = ({"pyvenv.cfg"}, {"conda-meta"}, {MANIFEST, RESOLVED_SPACE})  # what marks an environment, or a sweep


def is_code(name: str) -> bool:
    return _CODE.fullmatch(name) is not None


def is_source(name: str) -> bool:
    return is_code(name) or _CONFIGURATION.fullmatch(name) is not None


def looks_like_output(name: str) -> bool:
    return _OUTPUT.search(name) is not None


def sampled_hash(path: Path) -> str:
    """Of a file's size, start, middle and end."""
    with path.open("rb") as file:
        size, samples = os.fstat(file.fileno()).st_size, hashlib.sha256()
        for offset in (0, size // 2, max(0, size - _SAMPLE_BYTES)) if size > SMALL_BYTES else (0,):
            samples.update(os.pread(file.fileno(), _SAMPLE_BYTES if size > SMALL_BYTES else size, offset))
    return digest([size, samples.hexdigest()])


@dataclass(frozen=True)
class FrozenFile:
    content: bytes
    mode: int
    modified_ns: int


@dataclass
class Project:
    """Names start from `root`."""

    root: Path
    folders: list[str] = field(default_factory=list)
    copied: dict[str, FrozenFile] = field(default_factory=dict)
    linked: dict[str, int] = field(default_factory=dict)  # large files, with their sizes
    shared: list[str] = field(default_factory=list)  # datasets and environments, which runs get as they are
    hashes: dict[str, str] = field(default_factory=dict)

    @cached_property
    def version(self) -> str:
        return digest(self.hashes)


def project_root(folder: Path, also: Iterable[Path] = ()) -> Path:
    """The repository or package around `folder`, widened to hold the paths `also`. Never a home folder above it."""
    above = [path for path in (folder, *folder.parents) if path == folder or not Path.home().is_relative_to(path)]
    marked = (path for marks in ([".git"], ["pyproject.toml", "setup.py"]) for path in above if _has(path, marks))
    roots = [next(marked, folder), *(Path(os.path.commonpath([folder, path])) for path in also)]
    return min((root for root in roots if root in above), key=lambda root: len(root.parts))


def _has(folder: Path, names: Iterable[str]) -> bool:
    return any(os.path.exists(folder / name) for name in names)


def freeze(
    root: Path, entered: Collection[Path] = (), apart: Collection[Path] = (), only: str | None = None
) -> Project:
    """The folders on the way to `entered` are never shared, and the paths `apart` always are.

    With `only`, the project is that one entry of `root`.
    """
    project, seen, spent = Project(root), {os.path.realpath(root)}, 0
    opened = {str(path) for inner in entered for path in (inner, *inner.parents)}
    apart_paths, waiting = set(map(str, apart)), deque([""])
    while waiting:
        folder = waiting.popleft()
        for entry in sorted(_entries(root / folder), key=lambda entry: (not is_source(entry.name), entry.name)):
            name = os.path.join(folder, entry.name)
            has_room = len(project.folders) + len(project.hashes) < _MOST_ENTRIES
            if entry.name == "__pycache__":
                continue
            if entry.path in apart_paths or (only is not None and not folder and entry.name != only):
                project.shared.append(name)
            elif entry.is_dir():
                real = os.path.realpath(entry.path)
                is_new = real not in seen and not root.is_relative_to(real)
                if is_new and (entry.path in opened or (has_room and not _is_shared(entry))):
                    seen.add(real)
                    project.folders.append(name)
                    waiting.append(name)
                else:
                    project.shared.append(name)
            elif entry.is_file():
                limit = _MOST_BYTES * (8 if is_source(name) else 1) * has_room
                with contextlib.suppress(OSError):  # unreadable, or gone since
                    spent += _add_file(project, name, Path(entry.path), min(SMALL_BYTES, limit - spent))
    return project


def _add_file(project: Project, name: str, path: Path, most_bytes: int) -> int:
    """Returns the bytes that were copied."""
    status = path.stat()
    if status.st_size > most_bytes:
        project.hashes[name], project.linked[name] = sampled_hash(path), status.st_size
        return 0
    content = path.read_bytes()
    project.hashes[name] = hashlib.sha256(content).hexdigest()[:16]
    project.copied[name] = FrozenFile(content, status.st_mode & 0o777, status.st_mtime_ns)
    return len(content)


def _entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        yield from entries


def _is_shared(folder: os.DirEntry[str]) -> bool:
    """A dataset is shared whole, since `rglob` and `os.walk` would not enter a link further down."""
    is_foreign = any(all(os.path.exists(os.path.join(folder, name)) for name in marks) for marks in _NOT_OURS)
    if folder.name.startswith(".") or folder.name == "node_modules" or is_foreign:
        return True
    count, waiting = 0, deque([folder.path])
    while waiting:
        for entry in _entries(waiting.popleft()):
            if is_code(entry.name):
                return False
            if (count := count + 1) > MANY_FILES:
                return not looks_like_output(folder.name) and not any(Path(folder).glob("*.py"))
            if entry.is_dir():
                waiting.append(entry.path)
    return False
