"""The versions of the code in an output folder, and which of them differ from today's in nothing that a run reads."""

from __future__ import annotations

import ast
import io
import re
import tomllib
import warnings
import zipfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ruamel.yaml import YAML

from orchestrator._planning.environment import git_ignored, git_state
from orchestrator._planning.hooked import AnyObjective
from orchestrator._planning.mentions import imported_by, would_be_read
from orchestrator._planning.project import is_code, is_source
from orchestrator._storage.ids import digest
from orchestrator._storage.records import CodeVersion, Record
from orchestrator._storage.store import Store

# An output folder gets passed on, so these stay out of it.
_PRIVATE = re.compile(r"(?i)(^|/)\.|secret|credential|passw|api.?key|rclone")
_PRIVATE_CONFIGURATION = re.compile(r"(?i)(^|[\W_])(keys?|tokens?|auth|env)([\W_]|$)")


class Versions:
    """`counted` holds the runs of the folder's last plan."""

    def __init__(self, objective: AnyObjective, store: Store, counted: Iterable[Record]) -> None:
        self._objective, self._project, self._store, self._counted = objective, objective.project, store, list(counted)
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
        """The files on which this version's runs depend, and that differ now in more than their comments."""
        stored = self._stored.get(version) or next((v for v in self._stored.values() if version in v.same_as), None)
        if stored is None or (project := self._project) is None:
            return []
        if version not in self._changes:
            now, read = project.hashes, set(stored.files if stored.read is None else stored.read)
            edited = {name for name, old in stored.files.items() if old != now.get(name)}
            if unread := set(filter(is_code, edited - read)):  # perhaps imported past the copy, from the project itself
                read |= imported_by(project, read) if any(map(is_code, read)) else unread
            edited = {name for name in edited if name in read or Path(name).is_absolute()}
            before, after = archived(self._store, stored, edited) if edited else {}, project.copied
            same = {n for n in before.keys() & after.keys() if _mean_the_same(n, before[n], after[n].content)}
            added = now.keys() - stored.files.keys()
            self._changes[version] = sorted(edited - same) + (would_be_read(project, read, added) if added else [])
        return self._changes[version]

    @property
    def unchanged(self) -> set[str]:
        """The runs of other code that the user has vouched for."""
        return {run_id for name in self.equal & self._stored.keys() for run_id in self._stored[name].unchanged}

    def vouch_for(self, runs: Iterable[Record]) -> bool:
        """For those that counted before the edit. Returns whether any is new."""
        earlier = {run_id for name in self.equal & self._stored.keys() for run_id in self._stored[name].earlier}
        earlier = {*earlier, *self._earlier} - self.unchanged
        if new := [run for run in runs if run.run_id in earlier]:
            ids, read = (
                {*self._own.unchanged, *(run.run_id for run in new)},
                self._read_by({r.code_version for r in new}),
            )
            self._change(unchanged=sorted(ids), read=read)
        return bool(new)

    @property
    def _earlier(self) -> list[str]:
        return [run.run_id for run in self._counted if not self.is_current(run.code_version)]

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
                earlier=self._earlier,
            )
        return self._stored[self.current]

    @cached_property
    def _public_sources(self) -> list[str]:
        assert self._project is not None
        names = [name for name in self._project.copied if is_source(name) and not _PRIVATE.search(name)]
        others = [name for name in names if not is_code(name)]
        private = {*filter(_PRIVATE_CONFIGURATION.search, others), *git_ignored(self._project.root, others)}
        return [name for name in names if name not in private]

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


def _mean_the_same(name: str, a: bytes, b: bytes) -> bool:
    def meaning(content: bytes) -> object:
        match Path(name).suffix.lower():
            case ".py":
                return ast.dump(ast.parse(content))
            case ".yaml" | ".yml":
                events, parts = YAML(typ="safe", pure=True).parse(content), ("value", "tag", "anchor", "style")
                nodes = [[type(event), *(getattr(event, part, None) for part in parts)] for event in events]
                return nodes, re.findall(rb"#\s*@package.*", content)  # which Hydra obeys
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
