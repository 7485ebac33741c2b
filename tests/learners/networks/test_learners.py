"""Each learner against its definition, written as a loop over classes and images."""

import math

import pytest
import torch

from learners._networks.learners.learner import References
from learners._networks.learners.mahalanobis import WhitenedPrototypes
from tests.learners import fixtures

LEARNERS = {**fixtures.LEARNERS, "mahalanobis": WhitenedPrototypes}
LABELS = torch.tensor([0, 1, 2, 3, 0, 1, 2, 3, 0, 0, 1, 0, 2, 3, 3])
ABSENT = [[4, 14], [10]]  # by task


def definition(name, learner, features, labels, query):
    scale, logits = learner.log_scale.exp(), []
    if name == "r2d2":
        x = torch.cat([features, torch.ones(len(features), 1)], 1)
        ridge = learner.log_ridge.exp() * torch.eye(x.shape[1], dtype=x.dtype)
        weights = torch.linalg.inv(x.T @ x + ridge) @ x.T @ torch.eye(4, dtype=x.dtype)[labels]
        return scale * torch.cat([query, torch.ones(1)]) @ weights
    if name == "mahalanobis":  # by distances, less the part that all classes share
        x, q = torch.cat([features, torch.ones(len(features), 1)], 1), torch.cat([query, torch.ones(1)])
        metric = torch.linalg.inv(x.T @ x + learner.log_ridge.exp() * torch.eye(x.shape[1], dtype=x.dtype))
        gaps = [q - x[labels == label].mean(0) for label in range(4)]
        return scale * len(x) / 4 * torch.stack([q @ metric @ q - gap @ metric @ gap for gap in gaps]) / 2
    for label in range(4):
        members = features[labels == label]
        if name == "pn":
            logits.append(-scale * (query - members.mean(0)).square().sum())
        elif name == "pmn":
            logits.append(scale * torch.cosine_similarity(query, members.mean(0), dim=0))
        else:
            logits.append((scale * torch.cosine_similarity(query[None], members)).exp().mean().log())
    return torch.stack(logits)


def task(dimensions):
    rng = torch.Generator().manual_seed(dimensions)
    features = torch.randn(2, len(LABELS), dimensions, generator=rng, dtype=torch.float64, requires_grad=True)
    present = torch.ones(2, len(LABELS), dtype=torch.bool)
    for row, absent in zip(present, ABSENT, strict=True):
        row[absent] = False
    return References(features, LABELS, present, 4)


def assert_same_with_gradients(fast, slow, inputs):
    torch.testing.assert_close(fast, slow, rtol=1e-11, atol=1e-11)
    weights = torch.randn(fast.shape, generator=torch.Generator().manual_seed(1), dtype=fast.dtype)
    gradients = [torch.autograd.grad((logits * weights).sum(), inputs) for logits in (fast, slow)]
    torch.testing.assert_close(*gradients, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("count", [6, len(LABELS)])
@pytest.mark.parametrize("dimensions", [5, 40], ids=["primal", "dual"])
@pytest.mark.parametrize("name", LEARNERS)
def test_folding_equals_leaving_each_image_out(name, dimensions, count):
    learner, references = LEARNERS[name]().double(), task(dimensions)
    slow = []
    for features, present in zip(references.features, references.present, strict=True):
        for image in present[:count].nonzero()[:, 0]:
            others = present & (torch.arange(len(LABELS)) != image)
            slow.append(definition(name, learner, features[others], LABELS[others], features[image]))
    fast = learner.fold(references, count)[references.present[:, :count]]
    assert_same_with_gradients(fast, torch.stack(slow), [references.features, *learner.parameters()])


@pytest.mark.parametrize("dimensions", [5, 40], ids=["primal", "dual"])
@pytest.mark.parametrize("name", LEARNERS)
def test_fitting_equals_the_definition(name, dimensions):
    learner, references = LEARNERS[name]().double(), task(dimensions)
    queries = torch.randn(2, 3, dimensions, generator=torch.Generator().manual_seed(2), dtype=torch.float64)
    slow = [
        torch.stack([definition(name, learner, features[present], LABELS[present], query) for query in of_task])
        for features, present, of_task in zip(references.features, references.present, queries, strict=True)
    ]
    inputs = [references.features, *learner.parameters()]
    assert_same_with_gradients(learner.fit(references)(queries), torch.stack(slow), inputs)


@pytest.mark.parametrize("name", ["r2d2", "mahalanobis"])
def test_only_ridge_regression_gives_a_small_classs_queries_to_a_large_one(name):
    rng, labels = torch.Generator().manual_seed(0), torch.tensor([0] * 300 + [1] * 20)
    features = torch.randn(1, 320, 2, generator=rng) + 1.5 * labels[:, None]
    classify = LEARNERS[name]().eval().fit(References(features, labels, torch.ones(1, 320).bool(), 2))
    recall = classify(torch.randn(1, 2000, 2, generator=rng) + 1.5).argmax(2).float().mean()
    best_for_equal_classes = 0.856  # Φ(1.5 √2 / 2)
    assert recall < 0.3 if name == "r2d2" else recall == pytest.approx(best_for_equal_classes, abs=0.08)


def test_a_sharp_matching_network_keeps_far_classes_finite():
    learner = LEARNERS["mn"]()
    learner.log_scale.data.fill_(math.log(500))
    references = References(torch.tensor([[[1.0, 0], [-1, 0]]]), torch.tensor([0, 1]), torch.ones(1, 2).bool(), 2)
    logits = learner.fit(references)(torch.tensor([[[1.0, 0]]]))
    torch.testing.assert_close(logits, torch.tensor([[[500.0, -500]]]))
