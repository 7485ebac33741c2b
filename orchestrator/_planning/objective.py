"""A Python function as the objective."""

from __future__ import annotations

import os
import sysconfig
from dataclasses import replace
from pathlib import Path

from fewsweep_io.errors import InputError
from fewsweep_io.user_code import OUR_PACKAGES
from orchestrator._planning.hooked import AnyObjective
from orchestrator._planning.importing import import_objective
from orchestrator._planning.project import Extent, freeze, named_neighbours, project_root
from orchestrator.hooks import Hooks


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
        self._entry = source.relative_to(self.root).parts[0]  # its package, or its file

    def freeze(self, extent: Extent) -> None:
        if self._entry in OUR_PACKAGES and self.root == Path(__file__).parents[2]:
            return
        installed = {Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib", "stdlib")}
        if self.root in installed or self.root.name in ("site-packages", "dist-packages"):
            self.project = freeze(self.root, replace(extent, entered=[self.root / self._entry], only=self._entry))
        else:
            around = [Path.cwd()] if self.root.is_relative_to(Path.cwd()) else []
            root, entered = project_root(self.root, around), [self.root / self._entry, Path.cwd()]
            self.project = freeze(root, replace(extent, entered=entered, neighbours=named_neighbours(root, Path.cwd())))
