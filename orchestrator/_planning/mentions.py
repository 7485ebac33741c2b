"""Which files a program may depend on, as far as its text shows."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from orchestrator._planning.project import Project, is_code, is_source, looks_like_output

_IMPORT = re.compile(rb"(?m)^[ \t]*(?:from|import)[ \t][^\n(#]*(?:\([^)]{0,4000})?")


def _stem(name: str) -> bytes:
    path = Path(name)
    return os.fsencode(path.parent.name if path.stem in ("__init__", "__main__") else path.stem)


def imported_by(project: Project, names: Iterable[str]) -> set[str]:
    """The project's code whose names these files import, directly or not. In another language, any word counts."""
    by_stem, found = defaultdict(list), set[str]()
    for name in filter(is_code, project.copied):
        by_stem[_stem(name)].append(name)
    waiting = [name for name in names if name in project.copied and is_code(name)]
    while waiting:
        content = project.copied[name := waiting.pop()].content
        lines = b" ".join(_IMPORT.findall(content)) if name.endswith(".py") else content
        new = {other for word in set(re.findall(rb"\w+", lines)) for other in by_stem.pop(word, ())}
        found |= new
        waiting += new
    return found


def would_be_read(project: Project, read: Iterable[str], added: Iterable[str]) -> list[str]:
    """The `added` files that the files which were `read` name, and new data beside data of its kind that was read."""
    read = list(read)
    text = b"\n".join(project.copied[name].content for name in read if name in project.copied and is_source(name))
    words = set(re.findall(rb"[\w.-]+", text)) | set(re.findall(rb"\w+", text))
    kinds = {(Path(name).parent, Path(name).suffix) for name in read if not is_source(name)}

    def counts(name: str) -> bool:
        if is_source(name):
            return _stem(name) in words
        path = Path(name)
        return not looks_like_output(name) and (os.fsencode(path.name) in words or (path.parent, path.suffix) in kinds)

    return sorted(filter(counts, added))
