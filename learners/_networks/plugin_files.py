"""The files of a user's part: what other nodes need of it, and what its runs' ids depend on."""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import os
import sys
from functools import cache
from pathlib import Path

from fewsweep_io.user_code import OUR_PACKAGES


def _roots(top: str) -> list[Path]:
    """The folders from which a top-level name is imported."""
    try:
        spec = None if top in OUR_PACKAGES or top in sys.stdlib_module_names else importlib.util.find_spec(top)
    except ValueError:  # such as __main__
        return []
    places = [] if spec is None else spec.submodule_search_locations or [spec.origin or "."]
    return [Path(os.path.abspath(place)).parent for place in places]


def is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages")


@cache
def files(path: str, kind: type) -> dict[str, Path]:
    """The root of each file by its name there: the modules that name and define the class, and all that they
    import in turn, apart from other installed packages."""
    waiting = [name.split(".") for name in (path.partition(":")[0], kind.__module__)]
    own, found = {parts[0] for parts in waiting}, {}
    while waiting:
        parts = waiting.pop()
        if len(parts) > 1:
            waiting.append(parts[:-1])
        for root in (root for root in _roots(parts[0]) if parts[0] in own or not is_installed(root)):
            for name in ("/".join(parts) + ".py", "/".join([*parts, "__init__.py"])):
                if name not in found and (root / name).is_file():
                    found[name] = root
                    waiting += _imports(ast.parse((root / name).read_bytes()), name.split("/")[:-1])
    return dict(sorted(found.items()))


def _imports(tree: ast.AST, package: list[str]) -> list[list[str]]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            names += [[*start, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names]
    return names


@cache
def code(path: str, kind: type) -> dict[str, str]:
    """The text of those files, as it was when this process first used the class."""
    return {name: importlib.util.decode_source((root / name).read_bytes()) for name, root in files(path, kind).items()}


@cache
def revision(path: str, kind: type) -> str:
    """The class's own `revision`, or else a hash of its code that ignores comments and layout."""
    if (declared := vars(kind).get("revision")) is not None:
        return str(declared)
    plain = [ast.unparse(ast.parse(text)) for text in code(path, kind).values()]
    return "code " + hashlib.sha256(ascii(plain).encode()).hexdigest()[:12]
