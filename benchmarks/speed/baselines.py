"""Training steps as they are done without fewsweep. Each function returns one, ready to be called."""

import random
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from benchmarks.speed import formulas

Step = Callable[[], None]
TRAINING_CLASSES, DRAWINGS = 3856, 20


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def task_loader(dataset: Dataset, way: int, shots: int, queries: int, tasks: int) -> DataLoader:
    from easyfsl.samplers import TaskSampler

    torch.utils.data.Sampler.__init__ = lambda self, data_source=None: None  # current torch takes no data_source
    sampler = TaskSampler(dataset, way, shots, queries, tasks)
    return DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)


def easyfsl(omniglot: Path, scratch: Path, device: torch.device) -> Step:
    """A dataset of image files, TaskSampler, a DataLoader and PrototypicalNetworks."""
    from easyfsl.methods import PrototypicalNetworks
    from torchvision import datasets, transforms

    folder = omniglot / "images_background"
    if folder.with_suffix(".zip").exists():
        zipfile.ZipFile(folder.with_suffix(".zip")).extractall(folder := scratch)
    files = sorted(folder.rglob("[!.]*.png"))
    labels = {parent: label for label, parent in enumerate(sorted({file.parent for file in files}))}

    class Drawings(datasets.VisionDataset):
        def __getitem__(self, index: int) -> tuple[Tensor, int]:
            return self.transform(Image.open(files[index]).convert("L")), labels[files[index].parent]

        def get_labels(self) -> list[int]:
            return [labels[file.parent] for file in files]

    dataset = Drawings(transform=transforms.Compose([transforms.Resize(28), transforms.ToTensor()]))
    tasks = iter(task_loader(dataset, way=60, shots=5, queries=5, tasks=10**6))
    model = PrototypicalNetworks(formulas.conv4(1, 64, flat=True)).to(device)
    optimiser = torch.optim.Adam(model.parameters())

    def step() -> None:
        support, support_labels, queries, query_labels = (tensor.to(device) for tensor in next(tasks)[:4])
        model.process_support_set(support, support_labels)
        _descend(optimiser, torch.nn.functional.cross_entropy(model(queries), query_labels))

    return step


def localization(device: torch.device) -> Step:
    """On one batch of noise that is already on the device, so that the baseline pays nothing for data."""
    net = formulas.conv4(3, 64, flat=False).to(device)
    optimiser = torch.optim.Adam(net.parameters())
    images, masks = torch.randn(400, 3, 84, 84, device=device), torch.rand(400, 100, device=device)
    return lambda: _descend(optimiser, formulas.localization_loss(net, images, masks, 20))


def confusable(device: torch.device) -> Step:
    """On noise in the shape of Omniglot, as floats on the device."""
    net = formulas.conv4(1, 64, flat=True).to(device)
    optimiser = torch.optim.Adam(net.parameters(), 1e-4)
    images = torch.randn(TRAINING_CLASSES, DRAWINGS, 1, 28, 28, device=device)
    matrix = torch.full((TRAINING_CLASSES, TRAINING_CLASSES), 1 / TRAINING_CLASSES, device=device)

    def drawn(classes: Tensor) -> Tensor:
        return images[classes[..., None], torch.rand(*classes.shape, DRAWINGS, device=device).argsort()[..., :10]]

    def step() -> None:
        targets = torch.tensor(random.sample(range(TRAINING_CLASSES), 23), device=device)[:, None]
        distractors = torch.multinomial(matrix[targets[:, 0]].scatter(1, targets, 1e-30) + 1e-20, 40)
        tasks = drawn(torch.cat([targets, distractors], 1))
        _descend(optimiser, formulas.confusion_loss(net.train(), tasks[:, 0, 5:], tasks[:, :, :5]))
        classes = torch.randperm(TRAINING_CLASSES, device=device)[:500]
        formulas.estimate(net, matrix, classes, drawn(classes), 5, 0.9)

    return step
