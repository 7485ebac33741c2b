"""What every run would fetch or prepare anew, such as a dataset beside the script, is handed on to later runs.

Nothing tells a download from a checkpoint but this: several runs made the very same. A later run gets it if each of its
settings is one under which it was made. For the seed and the tuned parameters, any two values stand for all.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from fewsweep_io.cache import cache_root
from orchestrator._planning.project import MANY_FILES, sampled_hash
from orchestrator._running.context import Context
from orchestrator._storage.ids import digest
from orchestrator._storage.records import Job

_DATA = re.compile(r"(?i)data|download|corpus|cache|raw|\.(zip|gz|tgz|tar|bz2|xz)$")
_LEAST_BYTES, _COPIED_BYTES = 1 << 16, 8 << 20  # the first for what has no such name
_MOST_VARIANTS = 12  # of one path. Beyond that, it is a run's own result


def files_below(path: Path) -> Iterator[Path]:
    """Or the file itself. A link is none."""
    below = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return iter(()) if path.is_symlink() else (f for f in (below if path.is_dir() else [path]) if not f.is_symlink())


class Downloads:
    """In this node's cache: a folder for each path, and in that one for each content."""

    def __init__(self, context: Context, mirror: Path) -> None:
        self._mirror, self._sweep = mirror, cache_root() / "downloads" / digest(context.out)
        versions = sorted(context.equal_versions or ())
        kept = [self._sweep / version for version in versions if (self._sweep / version).exists()]
        self._folder = next(iter(kept), self._sweep / context.code_version)
        for old in self._sweep.glob("*"):  # other code may prepare something else
            if old != self._folder:
                shutil.rmtree(old, ignore_errors=True)
        self._linked: dict[Path, list[int]] = {}

    def provide(self, job: Job) -> None:
        self._linked = {}
        for content in self._folder.glob("*/*/content"):
            path = self._mirror / os.fsdecode((content.parents[1] / "path").read_bytes())
            is_free = path.parent.is_dir() and not os.path.lexists(path)
            if is_free and not (content.parents[1] / "varies").exists() and _suits(content.parent, job):
                files = list(itertools.islice(files_below(content), MANY_FILES))
                if len(files) < MANY_FILES and sum(file.stat().st_size for file in files) <= _COPIED_BYTES:
                    (shutil.copytree if content.is_dir() else shutil.copy2)(content, path)
                else:
                    path.symlink_to(content)
                    self._linked[content] = _times(content)

    def were_rewritten(self) -> bool:
        """Then runs may have disturbed each other, and from now on each makes its own."""
        rewritten = [content for content, times in self._linked.items() if _times(content) != times]
        for content in rewritten:
            (content.parents[1] / "varies").touch()
        return bool(rewritten)

    def take(self, path: Path, job: Job) -> bool:
        """Note what a finished run has added. Returns whether an earlier run made the same, and may move it away."""
        name = os.fsencode(path.relative_to(self._mirror))
        folder = self._folder / digest(name.hex())
        if (folder / "varies").exists() or not (files := sorted(files_below(path))):
            return False
        is_named = _DATA.search(f"{path.parent.name}/{path.name}")
        if not is_named and sum(file.stat().st_size for file in files) < _LEAST_BYTES:
            return False
        variant = folder / digest([[str(file.relative_to(path)), sampled_hash(file)] for file in files])
        with contextlib.suppress(OSError):  # without a cache, every run makes its own
            variant.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "lock"):
                (folder / "path").write_bytes(name)
                if len(list(folder.glob("*/"))) > _MOST_VARIANTS:
                    (folder / "varies").touch()
                if not _suits(variant, job):
                    (variant / "partial").write_text(json.dumps(_conditions(job)))
                    (variant / "partial").replace(variant / f"{job.place.run_id}.json")
                is_known = len(list(variant.glob("*.json"))) > 1
                if is_known and not (variant / "content").exists():
                    shutil.rmtree(variant / "moving", ignore_errors=True)
                    Path(shutil.move(path, variant / "moving")).rename(variant / "content")
                return is_known
        return False


def _conditions(job: Job) -> dict[str, str]:
    return {
        name: repr(value) for name, value in {**job.settings, "seed": job.place.seed, "": job.data_fingerprint}.items()
    }


def _suits(variant: Path, job: Job) -> bool:
    makers, own = [json.loads(file.read_bytes()) for file in variant.glob("*.json")], _conditions(job)
    seen = {name: {maker.get(name) for maker in makers} for name in {*own, *itertools.chain(*makers)}}
    free = {"seed", *job.params}
    return len(makers) > 1 and all(
        own.get(n) in values or (n in free and len(values) > 1) for n, values in seen.items()
    )


def _times(content: Path) -> list[int]:
    return [file.stat().st_mtime_ns for file in itertools.islice(files_below(content), MANY_FILES)]
