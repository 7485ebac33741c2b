"""The Python that runs a user's program, and the commit of its project."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

_MAIN_PACKAGES = ("python", "fewsweep", "ray", "optuna", "torch", "torchvision", "numpy", "pillow", "jax", "tensorflow")
_QUESTION = """
import importlib.metadata as metadata, json, os, sys, urllib.parse
packages, paths = ["python==" + sys.version.split()[0]], [path for path in sys.path if path]
for found in metadata.distributions():
    head = (found.read_text("METADATA") or found.read_text("PKG-INFO") or "")[:2000].splitlines()
    fields = dict(line.split(": ", 1) for line in reversed(head) if ": " in line)
    packages.append("%s==%s" % (fields.get("Name", "").lower(), fields.get("Version")))
    origin = json.loads(found.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable"):
        folder = urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path)
        paths += [os.path.join(folder, "src"), folder]
print(json.dumps([packages, paths]))
"""


@dataclass(frozen=True)
class Interpreter:
    packages: list[str] = field(default_factory=list)
    import_paths: list[str] = field(default_factory=list)  # with the sources of what is installed as editable

    @property
    def main_packages(self) -> str:
        versions = dict(package.split("==", 1) for package in reversed(self.packages))
        return " ".join(f"{name}=={versions[name]}" for name in _MAIN_PACKAGES if name in versions)


@cache
def interpreter(executable: str) -> Interpreter:
    answer = _output([executable, "-c", _QUESTION], Path(os.sep))
    return Interpreter(*json.loads(answer.splitlines()[-1])) if answer else Interpreter()


def git_state(root: Path) -> tuple[str | None, bool]:
    """The commit, and whether tracked files differ from it."""
    if (commit := _output(["git", "rev-parse", "HEAD"], root)) is None:
        return None, False
    return commit, bool(_output(["git", "--no-optional-locks", "status", "--porcelain", "--untracked-files=no"], root))


def git_ignored(root: Path, names: Iterable[str]) -> set[str]:
    return set((_output(["git", "check-ignore", "-z", "--stdin"], root, "\0".join(names)) or "").split("\0"))


def _output(command: list[str], folder: Path, text: str = "") -> str | None:
    try:
        done = subprocess.run(command, cwd=folder, input=os.fsencode(text), capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
