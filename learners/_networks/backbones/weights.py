"""Where the pretrained weights of a timm model are: in a user's file, in a cache of downloads, or to download."""

from __future__ import annotations

import hashlib
import shutil
import sys
import tempfile
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlparse

import torch

from fewsweep_io.cache import cache_root
from fewsweep_io.errors import InputError
from learners._config.settings import Settings
from learners._networks.backbones.timm_facts import configuration

_HASH_LENGTH = 16


def weights_hash(s: Settings) -> str | None:
    """Names the weights by their content, so that a run's id follows neither a file's path nor a stale name.

    A user's file is copied into the cache under that name. None where timm finds the weights by itself.
    """
    if s.weights is not None:
        return _kept(Path(s.weights).expanduser())
    if s.weights_hash is None and s.frozen and s.timm_name:
        return _hash(_published(s.timm_name))
    return s.weights_hash


def own_file(s: Settings) -> Path | None:
    """The cache's copy of the user's file, if the weights are from one."""
    name = weights_hash(s)
    return next((cache_root() / "weights").glob(f"{name}.*"), None) if name else None


def weights_file(s: Settings) -> Path | None:
    """None where timm finds the weights by itself."""
    if (name := weights_hash(s)) is None:
        return None
    assert s.timm_name is not None
    if path := own_file(s):
        return path
    if _hash(path := _published(s.timm_name)) != name:
        raise InputError(
            f"This run was planned with weights of {s.timm_name} that this machine lacks (weights_hash={name}). "
            "On a cluster, set FEWSWEEP_CACHE to a folder that all nodes share. Otherwise run the command again."
        )
    return path


def unavailable(name: str) -> InputError:
    config = configuration(name, True)
    address = config.url
    if config.hf_hub_id:
        address = f"https://huggingface.co/{config.hf_hub_id}/resolve/main/{_file_name(name)}"
    return InputError(
        f"The weights of {name} are not on this machine, and could not be downloaded. Download {address} on a "
        "machine with a network, and name that file with weights=FILE (for `fewsweep fit`, --weights FILE)."
    )


def _file_name(name: str) -> str:
    return configuration(name, True).hf_hub_filename or "model.safetensors"


def _published(name: str) -> Path:
    """A file that is in the cache is used without asking the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if not (repository := configuration(name, True).hf_hub_id):
        return _from_url(name)
    repository, _, revision = repository.partition("@")
    if isinstance(path := try_to_load_from_cache(repository, _file_name(name), revision=revision or None), str):
        return Path(path)
    try:
        return Path(hf_hub_download(repository, _file_name(name), revision=revision or None))
    except Exception as error:  # the errors of its HTTP client share no base class with its own
        raise unavailable(name) from error


def _from_url(name: str) -> Path:
    """Into the cache of torch.hub, where timm looks for it."""
    url = configuration(name, True).url
    path = Path(torch.hub.get_dir(), "checkpoints", Path(urlparse(url).path).name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path), progress=sys.stderr.isatty())
        except (OSError, HTTPException) as error:
            raise unavailable(name) from error
    return path


def _hash(path: Path) -> str:
    status = path.stat()
    return _content_hash(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=64)
def _content_hash(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_HASH_LENGTH]


def _kept(path: Path) -> str:
    if not path.is_file():
        raise InputError(
            f"weights={path} is not a file. Give a .safetensors, .pth or .bin file of the model's weights."
        )
    copy = cache_root() / "weights" / f"{_hash(path)}{path.suffix.lower() or '.pth'}"
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=copy.parent) as folder:
            Path(shutil.copyfile(path, Path(folder, copy.name))).rename(copy)
    return copy.stem
