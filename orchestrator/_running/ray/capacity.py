"""What a run asks of the cluster, and how many such runs the cluster holds."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
from ruamel.yaml import YAML

from fewsweep_io.errors import InputError

DEFAULT_GPU_SHARE = 0.25
_MAX_SLOTS = 1000
_JOIN_SECONDS = 900


@dataclass(frozen=True)
class Share:
    """What one run occupies."""

    cpus: float
    gpus: float

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")

    def slots(self, node: Mapping[str, float]) -> int:
        by_cpu = int(node.get("CPU", 0) / self.cpus + 1e-9)
        gpus = node.get("GPU", 0)
        if not self.gpus:
            return by_cpu
        # A fraction never spans two GPUs.
        return min(by_cpu, int(gpus) * int(1 / self.gpus + 1e-9) if self.gpus < 1 else int(gpus / self.gpus))


def _live_nodes() -> list[Mapping[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def has_gpu_here() -> bool:
    here = ray.get_runtime_context().get_node_id()
    return any(node["Resources"].get("GPU") for node in ray.nodes() if node["NodeID"] == here)


def dead_nodes() -> int:
    return sum(not node["Alive"] for node in ray.nodes())


def live_slots(share: Share) -> int:
    return sum(map(share.slots, _live_nodes()))


@dataclass(frozen=True)
class Autoscaler:
    """What the cluster may yet grow to."""

    kinds: tuple[tuple[Mapping[str, float], int], ...] = ()  # resources of a worker, and the most there may be
    max_workers: int = 0
    undeclared: int = 0  # machines that will join, whose resources show only then

    @classmethod
    def find(cls) -> Autoscaler:
        """Ray has no call for this, so it is read from the file that the head's monitor process was started with."""
        port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
        for process in psutil.process_iter(["cmdline"]):
            options = dict(word.partition("=")[::2] for word in process.info["cmdline"] or [])
            if "--autoscaling-config" in options and options.get("--gcs-address", "").endswith(f":{port}"):
                return cls.from_config(
                    YAML(typ="safe", pure=True).load(Path(options["--autoscaling-config"]).expanduser())
                )
        return cls()

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Autoscaler:
        most = config.get("max_workers", _MAX_SLOTS)
        types = config.get("available_node_types", {}).values()
        kinds = [(kind.get("resources") or {}, kind.get("max_workers", most)) for kind in types]
        undeclared = sum(kind.get("min_workers", 0) for kind in types if not kind.get("resources"))
        return cls(tuple(kind for kind in kinds if kind[1]), most, undeclared)

    def most_slots(self, share: Share) -> int:
        sizes = sorted(
            (share.slots(node) for node, count in self.kinds for _ in range(min(count, _MAX_SLOTS))), reverse=True
        )
        heads = [node for node in _live_nodes() if "node:__internal_head__" in node]
        return max(live_slots(share), min(sum(map(share.slots, heads)) + sum(sizes[: self.max_workers]), _MAX_SLOTS))

    def choose_share(
        self, cpus: float, gpus: float | None, say: Callable[[str], None], most_seconds: float = math.inf
    ) -> Share:
        """By default a run asks for a GPU if the cluster has or can get one, so that it scales from zero workers."""
        deadline, told = time.monotonic() + min(_JOIN_SECONDS, most_seconds), False
        while True:
            nodes = _live_nodes() + [node for node, _ in self.kinds]
            any_gpu = any(node.get("GPU") for node in nodes)
            share = Share(cpus, DEFAULT_GPU_SHARE * any_gpu if gpus is None else gpus)
            missing = self.undeclared + 1 - len(_live_nodes())
            if missing <= 0 or time.monotonic() > deadline or (self.most_slots(share) and (any_gpu or gpus == 0)):
                break
            if not told:
                say(f"Waiting for {missing} more of the cluster's machines to join, since they may bring GPUs.")
                told = True
            time.sleep(1)
        if not self.most_slots(share):
            largest = max((node.get("GPU", 0), node.get("CPU", 0)) for node in nodes)
            raise InputError(
                f"A run asks for {share}, which no node has or can be started with; the largest has "
                f"{Share(largest[1], largest[0])}. Lower --cpus-per-trial or --gpus-per-trial, or add nodes."
            )
        return share
