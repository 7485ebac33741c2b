"""The data of each cell, prepared once."""

from __future__ import annotations

import filecmp
from collections.abc import Iterable
from dataclasses import replace

from fewsweep_io.errors import InputError
from orchestrator._planning.data import Data
from orchestrator._planning.hooked import AnyObjective
from orchestrator._storage.ids import digest, digest_files
from orchestrator._storage.records import Settings
from search_spaces import DATASET, Space


class Datasets:
    def __init__(self, space: Space, objective: AnyObjective, argument: str | None) -> None:
        self._objective, self._by_level = objective, space.datasets
        self._argument = argument or (space.data if isinstance(space.data, str) else None)
        self._prepared: dict[str, Data | InputError] = {}
        self._sources: dict[str | None, str | None] = {}  # by fingerprint

    def source(self, levels: Settings) -> str | None:
        """The name or path of a cell's dataset, as the user wrote it."""
        return self._by_level[levels[DATASET]] if self._by_level else self._argument

    def of(self, levels: Settings, settings: Settings) -> Data:
        source = self.source(levels)
        key = digest([source, [settings.get(name) for name in self._objective.hooks.data_settings]])
        if key not in self._prepared:
            try:
                data = self._objective.prepare(source, settings)
                if (first := self._sources.setdefault(data.fingerprint, source)) != source:
                    raise InputError(f"{first} and {source} hold the same data. Remove one of them.")
                for other in self.prepared:
                    _check_fingerprints(data, other)
                self._prepared[key] = data
            except InputError as error:
                self._prepared[key] = error
        if isinstance(found := self._prepared[key], InputError):
            raise InputError(str(found))
        return found

    @property
    def prepared(self) -> list[Data]:
        return [data for data in self._prepared.values() if isinstance(data, Data)]

    def recognise(self, stored: Iterable[tuple[str | None, str | None]]) -> bool:
        """Give each renamed file the fingerprint that it has in these `(name, fingerprint)`. Returns if any changed."""
        pairs, changed = list(stored), False
        for key, data in self._prepared.items():
            if isinstance(data, Data) and all(fingerprint != data.fingerprint for _, fingerprint in pairs):
                earlier = [(name, fingerprint) for name, fingerprint in pairs if data.was(name, fingerprint)]
                if earlier:
                    name, fingerprint = earlier[0]
                    self._prepared[key], changed = replace(data, file_name=name, fingerprint=fingerprint), True
        return changed


def _check_fingerprints(first: Data, second: Data) -> None:
    """Runs find their data by its fingerprint."""
    a, b = first.bundle, second.bundle
    if first.fingerprint != second.fingerprint or a is None or b is None or a == b:
        return
    if "." not in (a.entry, b.entry):  # single files, whatever their names
        alike = filecmp.cmp(a.root / a.entry, b.root / b.entry, shallow=False)
    else:
        alike = digest_files(a.root, a.names) == digest_files(b.root, b.names)
    if not alike:
        raise InputError(
            f"The objective's prepare gave {a.root / a.entry} and {b.root / b.entry} one fingerprint, though they "
            "differ. Let the fingerprint cover the data_settings too."
        )
