"""A cached dataset as tensors on a run's device."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from learners._data.cache import BOXES, known_copies, pixel_array
from learners._data.catalogue import Catalogue

_RESIDENT_BYTES = 2 << 30  # several runs share a GPU, so larger data stays in the host's page cache
_STATISTICS_IMAGES = 2000


class Images:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.catalogue = catalogue = Catalogue.load(folder)
        self.device, self._folder = device, folder
        self.sizes = np.array(catalogue.sizes)
        self.starts = np.cumsum(self.sizes) - self.sizes
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            self._pixels = torch.from_numpy(pixel_array(folder, catalogue))
        if self._pixels.nbytes <= _RESIDENT_BYTES:
            self._pixels = self._pixels.to(device)
        boxes = np.load(folder / BOXES)
        self.boxes, self.boxed = torch.from_numpy(boxes).to(device), boxes.any((1, 2))

    @cached_property
    def originals(self) -> np.ndarray:
        """For each image, the first one of its class that shows the same picture."""
        return known_copies(self._folder).originals

    def pixels(self, ids: Tensor) -> Tensor:
        """uint8 [N, side, side, channels]"""
        return self._pixels.index_select(0, ids.to(self._pixels.device)).to(self.device)

    def inputs(self, ids: Tensor, flipped: Tensor | None = None) -> Tensor:
        """What the trained layers read, [N, h, w, channels], mirrored where `flipped` [N] says so."""
        pixels = self.pixels(ids)
        return pixels if flipped is None else torch.where(flipped[:, None, None, None], pixels.flip(2), pixels)

    def of_classes(self, classes: Sequence[int]) -> np.ndarray:
        return self.catalogue.images_of(classes)

    def channel_statistics(self, ids: np.ndarray) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation [channels] of the inputs, over an evenly spaced sample of these images alone."""
        pixels = self.pixels(torch.from_numpy(ids[:: 1 + len(ids) // _STATISTICS_IMAGES].copy())).flatten(0, 2)
        counts = torch.stack([channel.bincount(minlength=256) for channel in pixels.T]).cpu().double() / len(pixels)
        levels = torch.arange(256).double()
        mean = counts @ levels
        return mean.float(), (counts @ levels.square() - mean.square()).clamp_min(1).sqrt().float()
