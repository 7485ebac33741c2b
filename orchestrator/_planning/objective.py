"""A Python function as the objective, and the files of its code."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from fewsweep_io.errors import InputError
from fewsweep_io.user_code import OUR_PACKAGES
from orchestrator._planning.bundles import Bundle, python_files
from orchestrator._planning.data import Data
from orchestrator._planning.hooked import AnyObjective
from orchestrator._planning.importing import checked_call, import_objective
from orchestrator._storage.ids import digest_files
from orchestrator.hooks import Hooks

__all__ = ["Data", "Objective", "checked_call"]

_FEWSWEEP_ROOT = Path(__file__).parents[2]  # the folder that holds the package orchestrator


class Objective(AnyObjective):
    """`name` is `module:attribute`. The module may lie in `folder` or the working directory, or be installed."""

    def __init__(self, name: str, folder: Path | None) -> None:
        module_name, _, attribute = name.partition(":")
        module_name = module_name.removesuffix(".py")
        if not (attribute and all(part.isidentifier() for part in module_name.split("."))):
            raise InputError(
                f"objective: {name} is not an import path. Write module:function, such as my_study:train for a "
                "file my_study.py beside the space file."
            )
        self.name = f"{module_name}:{attribute}"
        module, self.train = import_objective(module_name, attribute, folder)
        self.folder = folder
        self.hooks, self.warnings = Hooks.of(self.train)
        source = Path(os.path.abspath(module.__file__ or "."))
        self.root = source.parents[module_name.count(".") + (source.name == "__init__.py")]
        self._source, self._package = source, module_name.partition(".")[0]
        self._imported = [getattr(other, "__file__", None) for other in list(sys.modules.values())]

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The objective's package or file, and the modules beside it that it imports."""
        paths = (path for pattern in ("*.py", "*.c") for path in (self.root / self._package).rglob(pattern))
        names = {path.relative_to(self.root).as_posix() for path in paths}
        names.add(self._source.relative_to(self.root).as_posix())
        return tuple(sorted(names.union(self._neighbours if self._is_loose else [])))

    @cached_property
    def version(self) -> str:
        return self.version_of(self.sources)

    @property
    def equal_versions(self) -> list[str]:
        """The versions of the code that the objective declares to give the same numbers as this one."""
        return sorted({version for group in self.hooks.equal_versions if self.version in group for version in group})

    def version_of(self, sources: Iterable[str]) -> str:
        return digest_files(self.root, [name for name in sources if (self.root / name).is_file()])

    @cached_property
    def code(self) -> Bundle | None:
        """What other nodes need to import the objective. None if it is installed, as it then must be there too."""
        if not self._is_loose:
            return None
        names = tuple(sorted({*self.sources, *python_files(self.root)}))
        return Bundle(self.root, names, digest_files(self.root, names))

    @property
    def _is_loose(self) -> bool:
        installed = {Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib")}
        beside_fewsweep = self.root == _FEWSWEEP_ROOT and (self.root / self._package / "py.typed").exists()
        return self.root not in installed and self.root.name != "site-packages" and not beside_fewsweep

    @property
    def _neighbours(self) -> list[str]:
        paths = [Path(file) for file in self._imported if isinstance(file, str) and file.endswith(".py")]
        names = [path.relative_to(self.root) for path in paths if path.is_relative_to(self.root) and path.is_file()]
        ours = set(OUR_PACKAGES) - {"learners"}  # whose code can change an objective's numbers
        return [n.as_posix() for n in names if "site-packages" not in n.parts and n.parts[0] not in ours]
