"""One run from start to finish: train, report, checkpoint, score."""

from __future__ import annotations

import io
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import safetensors.torch
import torch

from learners import _diagnostics
from learners._allocator import keep_freed_memory
from learners._budget import adaptations, step_cost
from learners._data.split import LONG_TAIL_SHARE, split_classes
from learners._errors import InputError
from learners._images import Images
from learners._resolve import resolve
from learners._scoring import Draw, Scores, draw_tasks, score
from learners._settings import parse
from learners._trainer import Trainer

FORMAT_VERSION = 1  # of checkpoints and weights
_CHECK_EVERY = 100  # steps between looks at the loss
_PROBE_CLASSES, _PROBE_QUERIES = 32, 3  # per scoring draw of the budget


class Run(Protocol):
    """What the trainer needs of whoever runs it."""

    seed: int
    phase: str
    data: Path

    @property
    def checkpoint_due(self) -> bool: ...
    def report(self, step: int, **metrics: float) -> None: ...
    def save_checkpoint(self, data: bytes) -> None: ...
    def load_checkpoint(self) -> bytes | None: ...
    def save_table(self, name: str, table: Any) -> None: ...
    def save_file(self, name: str, data: bytes) -> None: ...


def choose_device(name: str | None = None) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda was asked for, but PyTorch finds no GPU. Use --device cpu.")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def warm_up() -> None:
    """Pay for PyTorch's lazy imports and the GPU's context before a run's clock starts."""
    torch.optim.Adam([torch.zeros(1, device=choose_device(), requires_grad=True)]).step()


class Experiment:
    """A `tune` run reads no image of a test class."""

    def __init__(self, settings: Mapping[str, Any], run: Run, device: torch.device) -> None:
        keep_freed_memory()
        self.run, self.images = run, Images(run.data, device)
        self.settings = resolve(settings, self.images.catalogue)
        self.s = parse(self.settings)
        self.split = split_classes(self.images.catalogue, self.s)
        self.trainer = Trainer(self.s, self.images, self.split.train, run.seed)
        self.val_draws = draw_tasks(self.images, self.split.val, self.s, run.seed)
        self.probes = self._probes() if run.phase == "final" else {}

    def train_and_score(self) -> dict[str, float]:
        s, trainer = self.s, self.trainer
        if (checkpoint := self.run.load_checkpoint()) is not None:
            trainer.restore(torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True))
        else:
            self._report()
        report_steps = {-(-point * trainer.steps // s.reports) for point in range(1, s.reports + 1)}
        while trainer.steps_done < trainer.steps:
            trainer.step()
            if trainer.steps_done % _CHECK_EVERY == 0:
                trainer.check_finite()
            if trainer.steps_done in report_steps:
                self._report()
            if self.run.checkpoint_due:
                file = io.BytesIO()
                torch.save({"format_version": FORMAT_VERSION, **trainer.state()}, file)
                self.run.save_checkpoint(file.getvalue())

        metrics = self._score(self.val_draws).metrics("val")
        if self.run.phase == "final":
            scores = self._score(draw_tasks(self.images, self.split.test, s, self.run.seed))
            metrics |= scores.metrics("test")
            self._save(scores)
        if s.confusable:
            metrics["confusion_adaptations"] = adaptations(s, len(self.split.train))
        return {**metrics, "train_steps": trainer.steps, "images_seen": self._images_seen()}

    def predict_seconds(self) -> float:
        """The duration of `train_and_score`, from a few steps and the first scoring draws."""

        def seconds(work: Callable[[], object], repeats: int = 1) -> float:
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            self.trainer.take_averages()  # waits for the GPU
            return (time.perf_counter() - start) / repeats

        def scoring(draws: list[Draw]) -> float:
            one = seconds(lambda: self._score(draws[:1]))
            more = max(0, seconds(lambda: self._score(draws[:2])) - one) if len(draws) > 1 else 0
            return one + more * (len(draws) - 1)

        def step() -> None:
            self.trainer.steps_done = 0
            self.trainer.step()

        seconds(step, 2)  # the first steps pay for choosing kernels
        total = self.trainer.steps * seconds(step, max(3, int(0.3 / seconds(step))))
        total += (min(self.s.reports, self.trainer.steps) + 1) * seconds(self._report) + scoring(self.val_draws)
        if self.run.phase == "final":
            total += scoring(draw_tasks(self.images, self.split.test, self.s, self.run.seed))
        return total

    def _score(self, draws: list[Draw]) -> Scores:
        return score(self.trainer.model, self.images, draws)

    def _images_seen(self) -> int:
        return round(self.trainer.steps_done * step_cost(self.s))

    def _probes(self) -> dict[str, list[Draw]]:
        """Small tasks of one way on training and on test classes, whose losses show over-fitting."""
        s, parts = self.s, {"train_class_loss": self.split.train, "test_class_loss": self.split.test}
        minimum = max(s.score_shots + 1, LONG_TAIL_SHARE)
        usable = {name: [c for c in part if self.images.sizes[c] >= minimum] for name, part in parts.items()}
        way = min(_PROBE_CLASSES * s.score_draws, *map(len, usable.values()))
        if way < 2:
            return {}
        probe = s.model_copy(update={"score_draws": 1, "score_queries": _PROBE_QUERIES * s.score_draws})
        return {
            name: draw_tasks(self.images, classes[:: len(classes) // way][:way], probe, self.run.seed)
            for name, classes in usable.items()
        }

    def _report(self) -> None:
        self.trainer.check_finite()
        val = self._score(self.val_draws[:1])
        self.run.report(
            self.trainer.steps_done,
            images_seen=self._images_seen(),
            **self.trainer.take_averages(),
            val_top1=float(val.top1.mean()),
            val_loss=float(val.loss.mean()),
            **{name: float(self._score(draws).loss.mean()) for name, draws in self.probes.items()},
        )

    def _save(self, scores: Scores) -> None:
        for name, table in _diagnostics.tables(self.trainer, self.split.train, self.split.test, scores).items():
            self.run.save_table(name, table)
        weights = self.trainer.model.state_dict()
        if scores.centres is not None:
            weights["centres"] = scores.centres.detach().clone()
        metadata = {"format_version": str(FORMAT_VERSION), "settings": json.dumps(self.settings)}
        tensors = {name: tensor.cpu().contiguous() for name, tensor in weights.items()}
        self.run.save_file("weights.safetensors", safetensors.torch.save(tensors, metadata))
