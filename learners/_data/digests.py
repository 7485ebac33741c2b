"""Content hashes of source files."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fewsweep_io.cache import cache_root


def digest_files(root: Path, names: Sequence[str], most_bytes: float = math.inf) -> str:
    """A hash of the files' names and bytes. The bytes are read again only when a file's size or times have changed."""
    signature = hashlib.sha256(os.fsencode(root.resolve()))
    for name in names:
        try:
            stat = os.stat(os.path.join(root, name))
            signature.update(ascii((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_mode)).encode())
        except OSError:
            signature.update(ascii(name).encode())
    memo = cache_root() / "digests" / signature.hexdigest()
    if not memo.exists() or len(known := memo.read_text()) != 64:
        digest = hashlib.sha256(ascii(list(names)).encode())
        with ThreadPoolExecutor() as pool:
            for start in range(0, len(names), 4096):
                parts = pool.map(lambda name: _digest(root / name, most_bytes), names[start : start + 4096])
                digest.update(b"".join(parts))
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(known := digest.hexdigest())
    return known


def _digest(path: Path, most_bytes: float) -> bytes:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > most_bytes:
                return b"too large"
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # named later, when it fails to decode
        return b"unreadable"
