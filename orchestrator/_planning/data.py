"""A dataset as a sweep knows it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewsweep_io.errors import InputError
from orchestrator._planning.bundles import Bundle, data_files
from orchestrator._storage.ids import digest, digest_files


@dataclass(frozen=True)
class Data:
    name: str | None = None
    fingerprint: str | None = None
    bundle: Bundle | None = None
    facts: Any = None
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    file_hash: str | None = None  # of a single file
    file_name: str | None = None  # the name that its fingerprint also covers, which may be an earlier one
    warnings: tuple[str, ...] = ()

    def was(self, name: str | None, fingerprint: str | None) -> bool:
        """Whether a stored run with this `data_name` and `data_fingerprint` had the same content."""
        return fingerprint == self.fingerprint or (
            bool(self.file_hash) and fingerprint == digest({name: self.file_hash})
        )


def plain_data(text: str, space_folder: Path | None) -> Data:
    """A file or folder for an objective that has no `prepare`. A relative path may also start at the space file."""
    path, file_hash = Path(text).expanduser(), None
    try:
        if not path.exists() and not (space_folder and (path := space_folder / path).exists()):
            raise InputError(f"--data {text} does not exist. Give a file or a folder.")
        root, names, entry = data_files(path.absolute())
        if path.is_file():
            with path.open("rb") as file:
                file_hash = hashlib.file_digest(file, "sha256").hexdigest()
        fingerprint = digest({entry: file_hash}) if file_hash else digest_files(root, names)
    except OSError as error:
        raise InputError(f"--data {text} cannot be read: {error}.") from None
    bundle = Bundle(root, names, digest([fingerprint, names]), entry)
    return Data(path.resolve().name, fingerprint, bundle, file_hash=file_hash, file_name=file_hash and entry)
