"""Backbone, localizer and pooling against their formulas."""

import pytest
import torch
from torch import nn

from learners._networks.localizers.few_shot import FewShotLocalizer, box_masks
from learners._networks.poolings.average import AveragePooling
from learners._networks.poolings.covariance import CovariancePooling
from tests.learners.fixtures import BACKBONES, experiment


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("name", "side", "expected"), [("conv4", 84, 10), ("conv4", 28, 3), ("conv4_flat", 28, 1), ("conv4_flat", 84, 5)]
)
def test_backbone_equals_the_textbook_order_of_layers(name, side, expected):
    backbone, images = BACKBONES[name](3, 6), torch.randn(4, 3, side, side)
    layers = [layer for block in backbone for layer in (block.conv, block.norm, nn.ReLU(), nn.MaxPool2d(2))]
    plain = nn.Sequential(*(layers[:-2] if name == "conv4" else layers))
    assert backbone(images).shape == (4, 6, expected, expected)
    torch.testing.assert_close(backbone(images), plain(images))


@pytest.mark.parametrize("grid_pixels", [28, 24])
def test_box_mask_is_the_covered_share_of_each_cell(grid_pixels):
    pixels = torch.zeros(2, 28, 28)
    pixels[0, 3:17, 5:27] = pixels[1, 10:28, 0:9] = 1
    cells = nn.functional.avg_pool2d(pixels[:, :grid_pixels, :grid_pixels], grid_pixels // 4).flatten(1)
    boxes = torch.tensor([[[5, 3, 27, 17], [0, 10, 9, 28], [0, 0, 0, 0]]]) / 28
    torch.testing.assert_close(box_masks(boxes, 4, grid_pixels / 28)[0], 1 - (1 - cells[0]) * (1 - cells[1]))


def test_mask_is_a_softmax_over_squared_distances():
    maps, centres = torch.randn(3, 9, 5), torch.randn(3, 2, 5)
    expected = (-0.3 * torch.cdist(maps, centres).square()).softmax(2)[..., 0]
    torch.testing.assert_close(FewShotLocalizer(5, 0.3)(maps, centres), expected)


def test_folded_centres_average_the_other_distinct_images():
    copies, readable = torch.tensor([0, 1, 0, 3, 4, 1]), torch.tensor([True, True, True, False, True, False])
    maps, masks = torch.randn(6, 9, 5)[copies], torch.rand(6, 9)[copies]
    found = FewShotLocalizer(5, 1).folded_centres(maps, masks, readable, copies)
    for slot, image in enumerate(copies.tolist()):
        for side, weights in enumerate([masks, 1 - masks]):
            means = [(weights[j, :, None] * maps[j]).sum(0) / (weights[j].sum() + 0.01) for j in {0, 1, 4} - {image}]
            torch.testing.assert_close(found[slot, side], torch.stack(means).mean(0))


@pytest.mark.parametrize("confusable", [False, True])
@pytest.mark.parametrize("folded", [False, True])
def test_no_image_sees_its_own_box_and_no_query_box_is_read_without_folding(folded, confusable):
    settings = {"localizer": "few_shot", "batch_folding": folded, "confusable": confusable, "n_tasks": 10}
    trainer = experiment(settings).trainer
    episode, model = trainer.draw(), trainer.model.double()
    ids = episode.images.flatten()
    queries = set(episode.images[:, episode.queries][episode.present[:, episode.queries]].tolist())
    references = episode.images[:, episode.references][episode.present[:, episode.references]].tolist()
    if confusable:
        assert len(set(references)) < len(references) and queries & set(references), "images must recur here"
    maps, boxes = model.feature_maps(trainer.images.pixels(ids)), trainer.images.boxes[ids]
    before = model.episode_vectors(episode, maps, boxes).flatten(0, 1)
    for image in queries | set(references):
        moved = boxes.clone()
        moved[ids == image] = torch.tensor([0.0, 0.0, 0.3, 0.3])
        change = (model.episode_vectors(episode, maps, moved).flatten(0, 1) - before).abs().amax(1)
        assert change[ids == image].max() < 1e-12
        if image in queries and not folded:
            assert change.max() == 0
        else:
            assert change[ids != image].min() > 1e-9


@pytest.mark.parametrize("masked", [False, True])
def test_covariance_pooling_has_the_inner_products_of_the_whole_matrix(masked):
    maps = torch.randn(4, 9, 6, dtype=torch.float64)
    mask = torch.rand(4, 9, dtype=torch.float64) if masked else None
    outer = maps[..., :, None] * maps[..., None, :]
    if masked:
        areas = (mask.sum(1) + 0.01) * ((1 - mask).sum(1) + 0.01)
        whole = ((mask * (1 - mask))[..., None, None] * outer).sum(1).flatten(1) / areas.sqrt()[:, None]
    else:
        whole = outer.mean(1).flatten(1)
    whole = whole / (whole.abs() + 1e-5).sqrt()
    vectors = CovariancePooling(6, "paper")(maps, mask)
    assert vectors.shape == (4, 21)
    torch.testing.assert_close(vectors @ vectors.T, whole @ whole.T)


def test_masked_covariance_puts_the_foregrounds_beside_the_backgrounds():
    maps, mask = torch.randn(4, 9, 6, dtype=torch.float64), torch.rand(4, 9, dtype=torch.float64)
    mask[0], mask[1] = 1, mask[1].round()  # as an oracle's

    def matrix(features, weights):
        mean = sum(w * torch.outer(f, f) for w, f in zip(weights, features, strict=True)) / (weights.sum() + 0.01)
        return (mean / (mean.abs() + 1e-5).sqrt()).flatten()

    whole = torch.stack([torch.cat([matrix(f, m), matrix(f, 1 - m)]) for f, m in zip(maps, mask, strict=True)])
    vectors = CovariancePooling(6)(maps, mask)
    torch.testing.assert_close(vectors @ vectors.T, whole @ whole.T / 2)


def test_covariance_pooling_has_a_gradient_at_zero():
    maps = torch.zeros(1, 4, 3, requires_grad=True)
    CovariancePooling(3)(maps, None).sum().backward()
    assert maps.grad.isfinite().all()


def test_average_pooling_joins_foreground_and_background():
    maps, mask = torch.tensor([[[2.0], [6.0]]]), torch.tensor([[1.0, 0.0]])
    assert AveragePooling()(maps, None).tolist() == [[4.0]]
    torch.testing.assert_close(AveragePooling()(maps, mask), torch.tensor([[2.0, 6.0]]) / 1.01)
