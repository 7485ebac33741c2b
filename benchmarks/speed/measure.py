"""One measurement in a process of its own, as JSON. `benchmarks.speed` calls this."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.speed import baselines

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_SECONDS = 8  # for which a step is repeated


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def _memory_mb(peak: bool) -> float:
    if DEVICE.type == "cuda":
        return (torch.cuda.max_memory_allocated() if peak else torch.cuda.memory_allocated()) / 1e6
    kibibytes = int(Path("/proc/self/status").read_text().split("VmHWM:" if peak else "VmRSS:")[1].split()[0])
    return 1024 * kibibytes / 1e6


def timed(step: Callable[[], object]) -> dict[str, float]:
    """The median time after a warm-up, and the peak memory above what was in use before the first step."""
    before, repeats = _memory_mb(peak=False), 20 if DEVICE.type == "cuda" else 1
    _seconds(step, repeats)
    times = [_seconds(step, repeats)]
    while sum(times) * repeats < _SECONDS:
        times.append(_seconds(step, repeats))
    return {"seconds": statistics.median(times), "memory_mb": _memory_mb(peak=True) - before}


def _experiment(data: Path, settings: dict[str, Any]) -> Any:
    from learners._running.experiment import Experiment
    from learners._running.run import PrintedRun

    return Experiment({**settings, "steps": 10**6}, PrintedRun(0, "tune", Path(data)), DEVICE)


def ours(data: Path, settings: dict[str, Any]) -> dict[str, float]:
    return timed(_experiment(data, settings).trainer.step)


def scoring(data: Path, settings: dict[str, Any]) -> dict[str, float]:
    """All of scoring one draw, and the part of that time in which the images are read and embedded."""
    from learners._evaluation import scoring as scorer
    from learners._evaluation.draws import draw_tasks

    run, embedding, embed = _experiment(data, {**settings, "score_draws": 1}), [], scorer.Embedded.__init__
    scorer.Embedded.__init__ = lambda *arguments: embedding.append(_seconds(lambda: embed(*arguments)))
    for _ in range(10):
        run.trainer.step()
    draws = draw_tasks(run.images, run.split.test, run.s, 0)
    times = [_seconds(lambda: run.score(draws)) for _ in range(2 if DEVICE.type == "cuda" else 1)]  # a GPU warms up
    return {"seconds": times[-1], "embedding": embedding[-1], "memory_mb": _memory_mb(peak=True)}


def matrix_rate() -> dict[str, Any]:
    """The best that PyTorch or NumPy reaches on square float32 matrices."""
    matrix = torch.randn(size := 8192 if DEVICE.type == "cuda" else 1536, size, device=DEVICE)
    operands = [matrix, np.asarray(matrix)] if DEVICE.type == "cpu" else [matrix]
    best = min(_seconds(lambda a=a: a @ a) for a in operands for _ in range(10))
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "cpu"
    instructions = torch.backends.cpu.get_cpu_capability()
    return {"flops": 2 * size**3 / best, "device": device, "instructions": instructions, "torch": torch.__version__}


def easyfsl(omniglot: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        return timed(baselines.easyfsl(Path(omniglot), Path(scratch), DEVICE))


def formulas(name: str) -> dict[str, float]:
    return timed(getattr(baselines, name)(DEVICE))


if __name__ == "__main__":
    function, *arguments = json.loads(sys.argv[1])
    print(json.dumps(globals()[function](*arguments)))
