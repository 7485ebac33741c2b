"""Where a stored sweep's objective lies now, after its project may have been moved or copied."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from orchestrator._storage.ids import digest_files
from orchestrator._storage.manifest import Manifest


def objective_folder(manifest: Manifest, out: Path | None) -> Path:
    """A folder with the very code that the sweep used, or else the nearest that has a module of its name."""
    stored, starts = Path(manifest.objective_folder), [Path.cwd()]
    candidates = [stored]
    if out is not None:
        starts = [*out.parents, *starts]
        if relative := manifest.objective_folder_from_out:
            candidates.insert(0, Path(os.path.normpath(out / relative)))
    # The first release stored only the absolute path, whose last parts a move leaves as they were.
    tails = [stored.parts[index:] for index in range(len(stored.parts), 0, -1)]
    candidates += [start.joinpath(*tail) for start in starts for tail in tails]

    module = manifest.space.objective.partition(":")[0].removesuffix(".py").replace(".", "/")
    files = (f"{module}.py", f"{module}/__init__.py")
    found = [folder for folder in candidates if module and any(os.path.isfile(folder / file) for file in files)]
    for folder in found:
        with contextlib.suppress(OSError):
            if digest_files(folder, manifest.objective_sources) == manifest.code_version:
                return folder
    return found[0] if found else stored
