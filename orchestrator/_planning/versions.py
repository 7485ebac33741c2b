"""The versions of the code in an output folder, and which of them differ from today's in nothing that a run reads."""

from __future__ import annotations

import ast
import io
import os
import re
import tomllib
import warnings
import zipfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ruamel.yaml import YAML

from orchestrator._planning.environment import git_state
from orchestrator._planning.hooked import AnyObjective
from orchestrator._planning.project import is_code, is_source
from orchestrator._storage.ids import digest
from orchestrator._storage.records import CodeVersion
from orchestrator._storage.store import Store

# An output folder gets passed on, so these stay out of it.
_PRIVATE = re.compile(r"(?i)(^|/)\.|secret|credential|passw|(^|[\W_])(keys?|tokens?|auth|env)([\W_]|$)")


class Versions:
    def __init__(self, objective: AnyObjective, store: Store) -> None:
        self._objective, self._project, self._store = objective, objective.project, store
        self.current, self._stored = objective.version, store.code_versions()
        self._changes: dict[str, list[str]] = {}
        self._is_saved = self.current in self._stored

    def is_current(self, version: str) -> bool:
        """Without a project, the objective's revision decides, which is part of every run's key."""
        return self._project is None or version in self.equal

    @cached_property
    def equal(self) -> set[str]:
        names = [name for name in self._stored if not self.changes(name)]
        return {self.current, *names, *(other for name in names for other in self._stored[name].same_as)}

    def changes(self, version: str) -> list[str]:
        """The files that this version's runs have read, and that differ now in more than their comments.

        A new file counts if their code has its name, as in an import that used to fail.
        """
        stored = self._stored.get(version) or next((v for v in self._stored.values() if version in v.same_as), None)
        if stored is None or self._project is None:
            return []
        if version not in self._changes:
            now, read = self._project.hashes, stored.files if stored.read is None else stored.read
            outside = [name for name in stored.files if Path(name).is_absolute()]
            edited = [name for name in sorted({*read, *outside}) if stored.files.get(name) not in (None, now.get(name))]
            before, after = archived(self._store, stored, edited) if edited else {}, self._project.copied
            self._changes[version] = [
                name
                for name in edited
                if not (name in before and name in after and _mean_the_same(name, before[name], after[name].content))
            ]
            if added := [name for name in now.keys() - stored.files.keys() if is_source(name)]:
                code = (after[name].content for name in read if name in after and is_code(name))
                words = {word for content in code for word in re.findall(rb"\w+", content)}
                self._changes[version] += sorted(name for name in added if _stem(name) in words)
        return self._changes[version]

    @property
    def unchanged(self) -> set[tuple[str, str]]:
        """Each earlier version with a cell that the user has vouched for."""
        files = [self._stored[name] for name in self.equal if name in self._stored]
        return {(version, cell) for file in files for version, cells in file.unchanged.items() for cell in cells}

    def vouch_for(self, groups: Iterable[tuple[str, str]]) -> None:
        cells = {version: list(names) for version, names in self._own.unchanged.items()}
        for version, cell in sorted(groups):
            cells.setdefault(version, []).append(cell)
        self._change(unchanged=cells, read=self._read_by(cells))

    def adopt(self, names: Iterable[str]) -> None:
        """Take these as further names of the current version."""
        if new := set(names) - self.equal:
            self._change(same_as=sorted({*self._own.same_as, *new}), read=self._read_by(new))
            self.equal |= new

    def _read_by(self, versions: Iterable[str]) -> list[str]:
        """The files on which the current version's runs depend, once it has taken over those of others."""
        known = (self._stored[name].read if name in self._stored else None for name in versions)
        sources = list(filter(is_source, self._own.files))
        return sorted(
            {*(self._own.read or ()), *(name for read in known for name in (sources if read is None else read))}
        )

    def note_read(self, names: Iterable[str]) -> None:
        if (read := sorted({*(self._own.read or ()), *names})) != self._own.read:
            self._change(read=read)
            self.save()

    def _change(self, **fields: object) -> None:
        self._stored[self.current] = self._own.but(**fields)
        self._is_saved = False

    @property
    def _own(self) -> CodeVersion:
        assert self._project is not None
        if self.current not in self._stored:
            commit, uncommitted = git_state(self._project.root)
            self._stored[self.current] = CodeVersion(
                files=self._project.hashes,
                archive=f"code/{digest({name: self._project.hashes[name] for name in self._public_sources})}.zip",
                git_commit=commit,
                git_uncommitted=uncommitted,
                packages=self._objective.interpreter.packages,
            )
        return self._stored[self.current]

    @cached_property
    def _public_sources(self) -> list[str]:
        names = self._project.copied if self._project else ()
        return [name for name in names if is_code(name) or (is_source(name) and not _PRIVATE.search(name))]

    def save(self) -> None:
        if self._project is None or self._is_saved:
            return
        if not self._store.stamp(self._own.archive)[1]:
            with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for name in self._public_sources:
                    archive.writestr(name.encode(errors="replace").decode(), self._project.copied[name].content)
            self._store.write(self._own.archive, buffer.getvalue())
        self._store.save(f"code/{self.current}.json", self._own)
        self._is_saved = True


def archived(store: Store, version: CodeVersion, names: Iterable[str]) -> dict[str, bytes]:
    """Those of the files that the stored copy holds."""
    try:
        with zipfile.ZipFile(io.BytesIO(store.read(version.archive) or b"")) as archive:
            return {name: archive.read(name) for name in set(names).intersection(archive.namelist())}
    except zipfile.BadZipFile:
        return {}


def _stem(name: str) -> bytes:
    path = Path(name)
    return os.fsencode(path.parent.name if path.stem == "__init__" else path.stem)


def _mean_the_same(name: str, a: bytes, b: bytes) -> bool:
    def meaning(content: bytes) -> object:
        match Path(name).suffix.lower():
            case ".py":
                return ast.dump(ast.parse(content))
            case ".yaml" | ".yml":
                events, parts = YAML(typ="safe", pure=True).parse(content), ("value", "tag", "anchor", "style")
                return [[type(event), *(getattr(event, part, None) for part in parts)] for event in events]
            case ".toml":
                return repr(tomllib.loads(content.decode()))
            case ".sh" | ".bash" if b"<<" not in content:
                return [line for line in content.splitlines() if not re.match(rb"\s*(#(?!!)|$)", line)]
        return content

    try:
        with warnings.catch_warnings(action="ignore"):
            return meaning(a) == meaning(b)
    except Exception:  # each parser has errors of its own
        return False
