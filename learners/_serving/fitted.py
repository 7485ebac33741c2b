"""An exported model that has been given the references of its classes."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from fewsweep_io.errors import InputError
from learners._data.wording import some
from learners._serving import inputs
from learners._serving.inference import Network
from learners._serving.model_files import Labelled

_Path = str | os.PathLike[str]
_References = _Path | Mapping[str, Iterable[Any]]


class Fitted:
    def __init__(self, network: Network, references: _References | None) -> None:
        """Without `references`, those that the model holds."""
        self._network = network
        if references is not None:
            self.labels, vectors, indices = _embedded(network, references)
        elif network.references is not None:
            self.labels, vectors, indices = network.references
        else:
            raise InputError(f"{network.path} holds no classes. Give labelled images of yours with --reference.")
        self._classify, self._references = network.fit(vectors, indices), len(indices)

    def tables(self, images: _Path | Iterable[Any], top: int) -> Iterator[pa.Table]:
        """Chunks of rows, `top` for each image that can be read."""
        if top < 1:
            raise InputError(f"top={top} asks for no label. Give 1 or more.")
        found, names, left_out = inputs.queries(images)
        paths, labels, top, rows = _texts(names), _texts(self.labels), min(top, len(self.labels)), 0
        ranked = self._network.rank(self._classify, self._references, len(labels), found, top, left_out)
        for positions, best, chances in ranked:
            rows += len(positions)
            columns = {"path": paths.take(np.repeat(positions, top)), "rank": np.tile(1 + np.arange(top), len(best))}
            yield pa.table({**columns, "label": labels.take(best.ravel()), "probability": chances.ravel()})
        if not rows:
            raise InputError(f"There is no image to classify: {some(left_out, 3) or 'none was found'}.")
        _warn("Queries", left_out, stacklevel=3)


def _embedded(network: Network, references: _References) -> Labelled:
    found, names, left_out = inputs.references(references)
    chunks = list(network.vectors(found, left_out))
    _warn("References", left_out, stacklevel=5)
    kept = [names[position] for positions, _ in chunks for position in positions]
    labels = {label: index for index, label in enumerate(sorted(set(kept)))}
    if lost := sorted(set(names) - labels.keys()):
        raise InputError(f"No reference of the class {lost[0]} can be read. Mend its images, or remove the class.")
    if len(labels) < 2:
        raise InputError(f"The references hold {len(labels)} class, and at least 2 are needed. Add another.")
    if network.references is not None:
        warnings.warn("The model's own classes are not used, and its probabilities are not calibrated.", stacklevel=4)
    indices = torch.tensor([labels[name] for name in kept])
    return Labelled(list(labels), torch.cat([vectors for _, vectors in chunks]), indices)


def _texts(texts: Sequence[str]) -> pa.Array:
    return pa.array([text.encode(errors="backslashreplace") for text in texts], pa.string())


def _warn(what: str, left_out: Sequence[str], stacklevel: int) -> None:
    if left_out:
        warnings.warn(f"{what} left out ({len(left_out):,}): {some(left_out, len(left_out))}", stacklevel=stacklevel)
