"""Which files a program may depend on, as far as its text shows."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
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


def would_be_read(project: Project, read: Iterable[str], added: Collection[str]) -> list[str]:
    """The `added` files that those which were `read` name or import, and new data beside data that was read."""
    read = list(read)
    text = b"\n".join(project.copied[name].content for name in read if name in project.copied and is_source(name))
    named = {*re.findall(rb"[\w-]+\.[\w.]+", text), *re.findall(rb"[\"'/]([\w.-]+)(?=[\"'])", text)}
    kinds = {(Path(name).parent, Path(name).suffix) for name in read if not is_source(name)}

    def counts(name: str) -> bool:
        is_named = os.fsencode((path := Path(name)).name) in named
        if is_source(name):
            return is_named
        return not looks_like_output(name) and (is_named or (path.parent, path.suffix) in kinds)

    return sorted({*filter(counts, added), *imported_by(project, read).intersection(added)})
