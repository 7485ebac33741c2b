"""One model's training, a step at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from learners._budget import step_count
from learners._episodes.confusable import ConfusionEstimate, confusion_episode
from learners._episodes.episode import Episode
from learners._episodes.uniform import uniform_episode
from learners._images import Images
from learners._model import Model
from learners._settings import Settings
from learners._streams import stream_seed

DISTRACTOR_PERIODS = 20


class Trainer:
    """Each step's randomness is a function of the seed and the step's number, so `state` need not hold any."""

    def __init__(self, s: Settings, images: Images, classes: Sequence[int], seed: int) -> None:
        self.s, self.images, self.seed = s, images, seed
        device = images.device
        self.pool = images.pool(classes)
        self.model = Model(s, *images.channel_statistics(classes), seed).to(device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=s.lr, fused=True)
        self.steps, self.steps_done = step_count(s), 0
        self.confusion = ConfusionEstimate(len(classes), s.rho, device) if s.confusable else None
        self.distractor_counts = torch.zeros(min(DISTRACTOR_PERIODS, self.steps), len(classes), device=device)
        self._totals = torch.zeros(3, device=device)  # loss, accuracy and steps since the last report
        self._rng = torch.Generator(device)

    def step(self) -> None:
        self.model.train()
        if self.s.lr_schedule == "cosine":
            self.optimizer.param_groups[0]["lr"] = (
                self.s.lr * (1 + math.cos(math.pi * self.steps_done / self.steps)) / 2
            )
        self._rng.manual_seed(stream_seed(self.seed, "episodes", self.steps_done))
        loss, accuracy = self.loss(self._draw())
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self._totals += torch.stack([loss.detach(), accuracy, torch.ones_like(accuracy)])
        if self.confusion is not None:
            self._estimate(self.confusion)
        self.steps_done += 1

    def loss(self, episode: Episode) -> tuple[Tensor, Tensor]:
        """Cross-entropy and accuracy, as means over the present queries."""
        ids = episode.images.flatten()
        maps = self.model.feature_maps(self.images.pixels(ids), self.s.precision == "bfloat16")
        logits = self.model(episode, maps, self.images.boxes[ids])
        labels = episode.labels[episode.queries].expand(len(logits), -1)
        present = episode.present[:, episode.queries]
        losses = -logits.log_softmax(2).gather(2, labels[..., None])[..., 0]
        return (losses * present).sum() / present.sum(), ((logits.argmax(2) == labels) & present).sum() / present.sum()

    def _draw(self) -> Episode:
        s = self.s
        if self.confusion is None:
            return uniform_episode(self.pool, s.way, s.shots, s.queries, s.batch_folding, self._rng)
        assert s.n_tasks is not None
        targets = self.pool.draw_classes(s.n_tasks, self._rng)
        distractors = self.confusion.draw_distractors(targets, s.n_distractors, self._rng)
        counts = self.distractor_counts[self.steps_done * len(self.distractor_counts) // self.steps]
        counts.index_add_(0, distractors.flatten(), counts.new_ones(distractors.numel()))
        return confusion_episode(self.pool, targets, distractors, s.shots, s.queries, s.batch_folding, self._rng)

    @torch.no_grad()
    def _estimate(self, confusion: ConfusionEstimate) -> None:
        s = self.s
        self.model.eval()
        self._rng.manual_seed(stream_seed(self.seed, "estimation", self.steps_done))
        for _ in range(s.m_steps):
            episode = uniform_episode(self.pool, s.n_estimate, s.shots, s.queries, False, self._rng)
            ids = episode.images.flatten()
            maps = self.model.embed(self.images.pixels(ids), s.precision == "bfloat16")
            logits = self.model(episode, maps, self.images.boxes[ids])[0]
            confusion.observe(episode, (logits / s.confusion_temperature).softmax(1))

    def check_finite(self) -> None:
        """Makes the host wait for a GPU, so it is not part of a step."""
        if not self._totals.isfinite().all():
            raise FloatingPointError(f"The training loss is not finite by step {self.steps_done}.")
        if self.confusion is not None and not self.confusion.matrix.isfinite().all():
            raise FloatingPointError(f"The confusion estimate is not finite by step {self.steps_done}.")

    def take_averages(self) -> dict[str, float]:
        """Mean loss and accuracy of the steps since the last call."""
        loss, accuracy, steps = self._totals.tolist()
        self._totals.zero_()
        return {"train_loss": loss / steps, "train_top1": accuracy / steps} if steps else {}

    def state(self) -> dict[str, Any]:
        return {
            "steps_done": self.steps_done,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "confusion": None if self.confusion is None else self.confusion.matrix,
            "distractor_counts": self.distractor_counts,
            "totals": self._totals,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.steps_done = state["steps_done"]
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.confusion is not None:
            self.confusion.matrix.copy_(state["confusion"])
        self.distractor_counts.copy_(state["distractor_counts"])
        self._totals.copy_(state["totals"])
