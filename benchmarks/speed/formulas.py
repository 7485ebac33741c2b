"""The papers' networks and formulas, written directly in PyTorch. A test holds their losses equal to fewsweep's."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


def conv4(channels: int, width: int, flat: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs in (channels, width, width, width):
        layers += [
            nn.Conv2d(inputs, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]
    return nn.Sequential(*layers, nn.Flatten()) if flat else nn.Sequential(*layers[:-2])


def distances(queries: Tensor, prototypes: Tensor) -> Tensor:
    return (queries[..., None, :] - prototypes).square().sum(-1)


def localization_loss(net: nn.Module, images: Tensor, box_masks: Tensor, way: int) -> Tensor:
    """Batch folding, the few-shot localizer and covariance pooling, on `images` that are sorted by class."""
    maps, count = net(images).flatten(2).mT, len(images)
    regions = torch.stack([box_masks, 1 - box_masks], 1)
    means = regions @ maps / (regions.sum(2, keepdim=True) + 0.01)
    centres = (means.sum(0) - means) / (count - 1)
    foreground, background = (-distances(maps, centres[:, None])).softmax(2).unbind(2)
    areas = (foreground.sum(1) + 0.01) * (background.sum(1) + 0.01)
    covariances = (maps * foreground[..., None]).mT @ (maps * background[..., None]) / areas.sqrt()[:, None, None]
    vectors = (covariances / (covariances.abs() + 1e-5).sqrt()).flatten(1)
    size = count // way
    labels = torch.arange(way, device=images.device).repeat_interleave(size)
    sums, own = vectors.view(way, size, -1).sum(1), nn.functional.one_hot(labels).bool()
    folded = (vectors - (sums[labels] - vectors) / (size - 1)).square().sum(1, keepdim=True)
    return cross_entropy(-torch.where(own, folded, distances(vectors, sums / size)), labels)


def confusion_loss(net: nn.Module, queries: Tensor, references: Tensor) -> Tensor:
    """The targets' `queries` [T, Q, …] against `references` [T, way, shots, …], of which class 0 is the target."""
    vectors = net(torch.cat([queries.flatten(0, 1), references.flatten(0, 2)]))
    asked, shown = vectors.split([queries.shape[:2].numel(), references.shape[:3].numel()])
    prototypes = shown.unflatten(0, references.shape[:3]).mean(2)
    return -(-distances(asked.unflatten(0, queries.shape[:2]), prototypes[:, None])).log_softmax(2)[..., 0].mean()


@torch.no_grad()
def estimate(net: nn.Module, matrix: Tensor, classes: Tensor, images: Tensor, shots: int, rho: float) -> None:
    """Equation 6 of Li et al., from `images` [way, shots + queries, …] of `classes`."""
    vectors = net.eval()(images.flatten(0, 1)).unflatten(0, images.shape[:2])
    observed = (-distances(vectors[:, shots:], vectors[:, :shots].mean(1))).softmax(2).mean(1)
    window = matrix[classes[:, None], classes]
    matrix[classes[:, None], classes] = rho * window + (1 - rho) * observed * window.sum(1, keepdim=True)
