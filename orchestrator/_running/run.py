"""The `run` that an objective receives."""

from __future__ import annotations

import json
import logging
import math
import re
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from orchestrator._running.state import NOTICES, RunState
from orchestrator._storage.records import FORMAT_VERSION, Job, checkpoint_name
from orchestrator._storage.text import encodable


class Pruned(BaseException):
    """Ends a hopeless trial. Not an Exception, so that it passes through the objective's handlers."""


class Sink(Protocol):
    """The part of a store that a run uses."""

    def write(self, name: str, data: bytes) -> None: ...
    def read(self, name: str) -> bytes | None: ...


def numbers(metrics: Mapping[str, Any]) -> dict[str, int | float | None]:
    """Plain numbers, with None in place of NaN and the infinities."""
    plain: dict[str, int | float | None] = {}
    for name, value in metrics.items():
        if not isinstance(name, str) or not hasattr(value, "__float__"):
            raise TypeError(f"A metric is a number under a name, which {name!r}: {value!r} is not.")
        number = value if type(value) is int and abs(value) < 2**63 else float(value)
        plain[encodable(name)] = number if math.isfinite(number) else None
    return plain


def _step(step: Any) -> int | float:
    try:
        number = step if type(step) is int else float(step)
    except (TypeError, ValueError):
        number = math.nan
    if not abs(number) < 2**63:
        raise ValueError(f"The step of run.report must be a finite number, such as 3 or 0.5, but is {step!r}.")
    return int(number) if number == int(number) else number


class Run:
    """One run, as its objective sees it. Sweeps create these; the constructor is internal."""

    seed: int
    """Seed everything from this. It lies below 2³¹. Under `shared_seeds`, final runs have 0, 1, 2 …"""
    phase: str
    """`tune`, which must not touch test data, or `final`."""
    data: Path | None
    """The prepared data, or what --data names, on this node."""
    shares_training: bool
    """Whether `save_training` and `load_training` have any effect."""

    def __init__(
        self,
        job: Job,
        data: Path | None,
        sink: Sink,
        state: RunState,
        select: str,
        sign: int,
        checkpoint_every: float,
        last_checkpoint_at: float = math.inf,
    ) -> None:
        self.seed, self.phase, self.data = job.place.seed, job.place.phase, data
        self._id, self._sink, self._checkpoint_every = job.place.run_id, sink, checkpoint_every
        self._select, self._sign, self._thresholds = select, sign, job.thresholds
        self._state, self._training, self.shares_training = state, job.training, bool(job.training)
        self._checkpointed, self._last_checkpoint_at = time.monotonic(), last_checkpoint_at

    @property
    def folder(self) -> Path:
        """An empty folder of this run's own, on its node. It is removed afterwards; `save_file` keeps a file."""
        return self._state.folder

    def report(self, step: float, **metrics: float) -> None:
        """Add a point to the learning curve. Where the space prunes, this may end the run."""
        if "run_id" in metrics:
            raise ValueError("run_id is a fixed column of the curves. Rename that metric.")
        point = {"step": _step(step), **numbers(metrics)}
        self._state.add_point(point)
        if self._thresholds and (value := point.get(self._select)) is not None:
            index = sum(earlier.get(self._select) is not None for earlier in self._state.curve) - 1
            threshold = self._thresholds[index] if index < len(self._thresholds) else None
            if threshold is not None and self._sign * value < self._sign * threshold:
                raise Pruned

    @property
    def checkpoint_due(self) -> bool:
        """Whether --checkpoint-every seconds have passed since the start or the last checkpoint.

        One more is due shortly before --max-hours ends the sweep.
        """
        return time.monotonic() - self._checkpointed >= self._checkpoint_every or self._is_last_call()

    def _is_last_call(self) -> bool:
        return time.time() >= self._last_checkpoint_at

    def save_checkpoint(self, data: bytes) -> None:
        """Keep `data`, and the curve so far, until the run is finished."""
        if self._is_last_call():
            self._last_checkpoint_at = math.inf
        self._write(checkpoint_name(self._id), data, curve=self._state.curve, saved=self._state.saved)
        self._checkpointed = time.monotonic()

    def load_checkpoint(self) -> bytes | None:
        """What an interrupted attempt saved last, if anything. The curve continues from there."""
        return self._read(checkpoint_name(self._id), "curve", "saved")

    def save_training(self, data: bytes) -> None:
        """Keep a trained model for the runs that differ from this one only in the objective's `scoring_settings`."""
        if self.shares_training:
            self._write(f"trainings/{self._training}", data)

    def load_training(self) -> bytes | None:
        """What such a run saved, if any. Its time then counts as this run's too, so that costs compare."""
        return self._read(f"trainings/{self._training}") if self.shares_training else None

    def _write(self, name: str, data: bytes, **more: Any) -> None:
        header = {"format_version": FORMAT_VERSION, "bytes": memoryview(data).nbytes, "crc32": zlib.crc32(data), **more}
        header |= {"seconds": self._state.seconds, "code_version": self._state.code_version}
        self._sink.write(name, json.dumps(header).encode() + b"\n" + data)

    def _read(self, name: str, *more: str) -> bytes | None:
        """A damaged file counts as none, so that its work is done again."""
        if (stored := self._sink.read(name)) is None:
            return None
        line, _, data = stored.partition(b"\n")
        try:
            header = json.loads(line)
            earlier = {key: header[key] for key in ("seconds", "code_version", *more)}
            whole = header["bytes"] == len(data) and header.get("crc32") in (None, zlib.crc32(data))
        except (ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            logging.getLogger(NOTICES).warning("%s is damaged, so the work that it held is done again.", name)
            return None
        self._state.resume(**earlier)
        return data

    def save_file(self, name: str, data: bytes) -> None:
        """Store `data` as OUT/files/RUN_ID/NAME."""
        if not re.fullmatch(r"\w[\w .+-]*", name):
            raise ValueError(f"{name!r} is not a plain file name. Use letters, digits and . _ + -")
        self._sink.write(f"files/{self._id}/{name}", bytes(data))
        self._state.saved = list(dict.fromkeys([*self._state.saved, name]))

    def save_table(self, name: str, table: Any) -> None:
        """Store a data frame, or columns by name, as OUT/files/RUN_ID/NAME.parquet, with a `run_id` column."""
        import pyarrow as pa

        from orchestrator._storage.parquet import parquet

        columns = pa.table(table)
        if "run_id" not in columns.column_names:
            columns = columns.add_column(0, "run_id", pa.repeat(self._id, columns.num_rows))
        self.save_file(f"{name}.parquet", parquet(columns))


def set_code_version(run: Run, version: str) -> None:
    """For a command, which loads its code anew in every run."""
    run._state.code_version = version  # noqa: SLF001 (a method would become part of the public Run)
