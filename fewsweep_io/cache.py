"""The folder for what can be downloaded or computed again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("FEWSWEEP_CACHE") or user_cache_path("fewsweep")).resolve()
