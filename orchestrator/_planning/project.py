"""The user's project as a sweep freezes it: small files are copied, and large ones are only pointed at."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from orchestrator._storage.ids import digest, digest_files
from orchestrator._storage.store import MANIFEST, RESOLVED_SPACE

SMALL_BYTES, MANY_FILES = 1 << 20, 1000
_MOST_BYTES, _MOST_ENTRIES = 32 << 20, 50_000  # beyond the first only code is copied; beyond the second, nothing
_HASHED_BYTES, _ALL_HASHED_BYTES = 64 << 20, 1 << 30  # a larger file is known by samples and its time of change
_SAMPLE_BYTES, _MOST_SEARCHED = 1 << 16, 200  # the second counts a folder's subfolders
_CODE = re.compile(r"(?i).+\.(py|pyx|sh|bash|r|jl|m|lua|js|mjs|ts|rb|pl|c|cc|cpp|cu|h|hpp|rs|go|java|scala)")
_CONFIGURATION = re.compile(r"(?i).+\.(ya?ml|toml|jsonnet|ini|cfg|conf|gin)|.*(conf|param|setting).*\.json")
_OUTPUT = re.compile(
    r"(?i)(^|[\W_])(out(put)?|run|log|result|metric|checkpoint|ckpt|model|weight|save|best|last)s?([\W_]|$)"
)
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
        size = os.fstat(file.fileno()).st_size
        offsets = (0, size // 2, max(0, size - _SAMPLE_BYTES))
        samples = b"".join(os.pread(file.fileno(), _SAMPLE_BYTES, offset) for offset in offsets)
    return digest([size, hashlib.sha256(samples).hexdigest()])


@dataclass(frozen=True)
class FrozenFile:
    content: bytes
    mode: int
    modified_ns: int


@dataclass
class Project:
    """Names start from `root`, and those of its neighbours with `../`."""

    root: Path
    folders: list[str] = field(default_factory=list)
    copied: dict[str, FrozenFile] = field(default_factory=dict)
    linked: dict[str, int] = field(default_factory=dict)  # large files, with their sizes
    shared: list[str] = field(default_factory=list)  # datasets and environments, which runs get as they are
    datasets: list[str] = field(default_factory=list)  # those among them that are shared for their number of files
    aliases: dict[str, str] = field(default_factory=dict)  # links to a folder that is copied under another name
    hashes: dict[str, str] = field(default_factory=dict)

    @cached_property
    def version(self) -> str:
        return digest(self.hashes)


def project_root(folder: Path, also: Iterable[Path] = ()) -> Path:
    """The repository around `folder`. Or else its package, widened to hold the paths `also` but not to a home."""
    above = [path for path in (folder, *folder.parents) if path == folder or not Path.home().is_relative_to(path)]
    marked = (path for marks in ([".git"], ["pyproject.toml", "setup.py"]) for path in above if _has(path, marks))
    if _has(root := next(marked, folder), [".git"]):
        return root
    roots = [root, *(Path(os.path.commonpath([folder, path])) for path in also)]
    return min((root for root in roots if root in above), key=lambda root: len(root.parts))


def _has(folder: Path, names: Iterable[str]) -> bool:
    return any(os.path.exists(folder / name) for name in names)


@dataclass(frozen=True)
class Extent:
    """What belongs to a project, where the usual rules do not tell."""

    entered: Iterable[Path] = ()  # the folders on the way to these are never shared
    shared: Iterable[Path] = ()
    left_out: Iterable[Path] = ()
    neighbours: Iterable[Path] = ()  # outside the root, directly in a folder above it
    only: str | None = None  # the project is this one entry of the root


def named_neighbours(root: Path, start: Path, text: str = "") -> list[Path]:
    """What `text`, or the code and configuration directly in `start`, reach with a path such as ../models."""
    files = (path for path in start.iterdir() if is_source(path.name) and path.is_file() and os.access(path, os.R_OK))
    texts = [text, *(os.fsdecode(path.read_bytes()) for path in files if path.stat().st_size <= SMALL_BYTES)]
    paths = {
        Path(os.path.normpath(start / name)) for text in texts for name in re.findall(r"(?:\.\./){1,9}\w[\w.-]*", text)
    }
    return sorted(p for p in paths if p.parent in root.parents and not root.is_relative_to(p) and os.path.exists(p))


def freeze(root: Path, extent: Extent) -> Project:
    project, seen, copied, hashed = Project(root), {os.path.realpath(root): "."}, 0, 0
    opened = {str(path) for inner in extent.entered for path in (inner, *inner.parents)}
    shared, left_out = (set(map(str, paths)) for paths in (extent.shared, extent.left_out))
    waiting = deque([*_names(root, ""), *(os.path.relpath(path, root) for path in extent.neighbours)])
    while waiting:
        name = waiting.popleft()
        path, has_room = os.path.normpath(f"{root}/{name}"), len(project.folders) + len(project.hashes) < _MOST_ENTRIES
        if path in left_out or path.endswith("/__pycache__"):
            continue
        if path in shared or extent.only not in (None, name.partition("/")[0]):
            project.shared.append(name)
        elif os.path.isdir(path):
            if (real := os.path.realpath(path)) in seen:
                project.aliases[name] = seen[real]
            elif root.is_relative_to(real) or (path not in opened and _is_foreign(path)):
                project.shared.append(name)
            elif path not in opened and (not has_room or _is_dataset(path)):
                project.shared.append(name)
                project.datasets.append(name)
            else:
                seen[real] = name
                project.folders.append(name)
                waiting += _names(path, name)
        elif os.path.isfile(path):
            with contextlib.suppress(OSError):  # unreadable, or gone since
                size, limit = (status := os.stat(path)).st_size, _MOST_BYTES * (8 if is_source(name) else 1) * has_room
                if size <= min(SMALL_BYTES, limit - copied):
                    content, copied = Path(path).read_bytes(), copied + size
                    project.hashes[name] = hashlib.sha256(content).hexdigest()[:16]
                    project.copied[name] = FrozenFile(content, status.st_mode & 0o777, status.st_mtime_ns)
                elif size <= min(_HASHED_BYTES, _ALL_HASHED_BYTES - hashed):
                    project.hashes[name], project.linked[name], hashed = digest_files(root, [name]), size, hashed + size
                else:
                    project.hashes[name] = digest([sampled_hash(Path(path)), status.st_mtime_ns])
                    project.linked[name] = size
    return project


def _entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        yield from entries


def _names(folder: Path | str, name: str) -> list[str]:
    names = sorted((entry.name for entry in _entries(folder)), key=lambda entry: (not is_source(entry), entry))
    return [os.path.join(name, entry) for entry in names]


def _is_foreign(folder: str) -> bool:
    is_marked = any(all(os.path.exists(f"{folder}/{name}") for name in marks) for marks in _NOT_OURS)
    return is_marked or os.path.basename(folder).startswith(".") or folder.endswith("/node_modules")


def _is_dataset(folder: str) -> bool:
    """It is shared whole, since `rglob` and `os.walk` would not enter a link further down."""
    count, searched, waiting = 0, 0, deque([folder])
    while waiting and (count <= MANY_FILES or searched < _MOST_SEARCHED):
        entries, searched = list(itertools.islice(_entries(place := waiting.popleft()), MANY_FILES + 1)), searched + 1
        if any(is_code(entry.name) for entry in entries):
            return False
        is_few = place == folder and len(entries) <= MANY_FILES
        if is_few and any(looks_like_output(entry.name) and entry.is_file() for entry in entries):
            return False
        count += len(entries)
        waiting += (entry.path for entry in entries if entry.is_dir())
    return count > MANY_FILES and not looks_like_output(os.path.basename(folder)) and not any(Path(folder).glob("*.py"))
