"""The process's device and memory."""

from __future__ import annotations

import ctypes
import platform

import torch

from fewsweep_io.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(name: str | None = None) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda was asked for, but PyTorch finds no GPU. Use --device cpu.")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def warm_up() -> None:
    """Pay for PyTorch's lazy imports and the GPU's context before a run's clock starts."""
    torch.optim.Adam([torch.zeros(1, device=choose_device(), requires_grad=True)]).step()


def keep_float32() -> None:
    """By default cuDNN rounds the factors of a convolution to TF32, which keeps 10 of their 23 bits."""
    torch.backends.cudnn.allow_tf32 = False


def keep_freed_memory() -> None:
    """Keep glibc from returning each step's large buffers to the kernel, which then faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
