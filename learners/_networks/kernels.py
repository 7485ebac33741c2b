"""The C files beside the modules that use them, compiled on first use into the cache."""

from __future__ import annotations

import ctypes
import hashlib
import logging
import os
import subprocess
from functools import cache
from pathlib import Path

import torch

from fewsweep_io.cache import cache_root

_FLAGS = ("-O2", "-mavx2", "-mfma", "-ffp-contract=fast", "-fopenmp", "-fPIC", "-shared")
_INSTRUCTION_SETS = {"AVX2": (), "AVX512": ("-mavx512f", "-mavx512dq")}  # by PyTorch's names


def library(source: Path, *flags: str) -> ctypes.CDLL | None:
    """None where PyTorch's own operations must do the work."""
    more = _INSTRUCTION_SETS.get(torch.backends.cpu.get_cpu_capability())
    return None if more is None or os.environ.get("FEWSWEEP_KERNELS") == "0" else _compiled(source, *more, *flags)


@cache
def _compiled(source: Path, *flags: str) -> ctypes.CDLL | None:
    key = hashlib.sha256(repr((_FLAGS, flags, source.read_bytes())).encode()).hexdigest()[:24]
    path = cache_root() / "kernels" / f"{key}.so"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.urandom(8).hex()}")
            subprocess.run(["gcc", *_FLAGS, *flags, "-o", partial, source], check=True, capture_output=True)
            partial.replace(path)
        return ctypes.CDLL(str(path))
    except (OSError, subprocess.CalledProcessError) as error:
        notice = f"Using PyTorch's slower operations, since gcc could not build {source.name}: {error}"
        logging.getLogger("fewsweep").warning(notice)
        return None
