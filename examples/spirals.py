"""An ablation of an ordinary training loop: python -m orchestrator.sweep --space examples/spirals.yaml"""

from typing import Any

import torch
from torch import nn

from orchestrator import Run


def spirals(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    rng = torch.Generator().manual_seed(seed)
    labels, radius = torch.randint(3, (count,), generator=rng), torch.rand(count, generator=rng)
    angle = 9 * radius + 2.1 * labels + 0.3 * torch.randn(count, generator=rng)
    return radius[:, None] * torch.stack([angle.cos(), angle.sin()], 1), labels


def train(settings: dict[str, Any], run: Run) -> dict[str, float]:
    torch.manual_seed(run.seed)
    norm = nn.BatchNorm1d if settings["batch_norm"] else nn.Identity
    model = nn.Sequential(nn.Linear(2, 64), norm(64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3))
    optimiser = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[settings["optimiser"]]
    steps, (points, labels) = optimiser(model.parameters(), lr=settings["lr"]), spirals(1024, seed=0)

    def accuracy(points: torch.Tensor, labels: torch.Tensor) -> float:
        return (model.eval()(points).argmax(1) == labels).float().mean().item()

    for epoch in range(settings["epochs"]):
        for batch in torch.randperm(len(points)).split(64):
            steps.zero_grad()
            nn.functional.cross_entropy(model.train()(points[batch]), labels[batch]).backward()
            steps.step()
        run.report(epoch, val_top1=accuracy(*spirals(1000, seed=1)))
    metrics = {"val_top1": accuracy(*spirals(1000, seed=1))}
    if run.phase == "final":  # tuning never sees the test points
        metrics["test_top1"] = accuracy(*spirals(1000, seed=2))
    return metrics
