"""The fused CPU kernels of Conv-4, and the fast passes of scoring, against plain PyTorch."""

import copy
import shutil

import pytest
import torch
from torch import nn

from learners._evaluation import scoring
from learners._networks import kernels
from learners._networks.backbones import fused
from learners._networks.learners.learner import References
from tests.learners.fixtures import BACKBONES, LEARNERS, experiment

needs_kernels = pytest.mark.skipif(
    not shutil.which("gcc") or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="needs gcc and AVX2",
)


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def pair(name, channels, width):
    """A backbone with norm weights of both signs, and its layers in the textbook order in float64."""
    torch.manual_seed(width)
    backbone = BACKBONES[name](channels, width)
    for block in backbone:
        for parameter in block.norm.parameters():
            nn.init.normal_(parameter)
    layers = [layer for b in copy.deepcopy(backbone) for layer in (b.conv, b.norm, nn.ReLU(), nn.MaxPool2d(2))]
    left_out = {"conv4": (14, 15), "conv4_flat": (), "conv5": (11, 15, 18, 19)}[name]
    return backbone, nn.Sequential(*(layer for place, layer in enumerate(layers) if place not in left_out)).double()


def assert_near(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape and (ours - theirs).double().norm() <= 5e-5 * theirs.double().norm()


@needs_kernels
@pytest.mark.parametrize("threads", [1, 3], indirect=True)
@pytest.mark.parametrize(
    ("name", "channels", "width", "side", "count"),
    [
        ("conv4", 1, 64, 28, 7),
        ("conv4_flat", 3, 24, 37, 5),
        ("conv4", 3, 8, 84, 2),
        ("conv4", 1, 8, 9, 70),
        ("conv5", 1, 16, 28, 7),
    ],
)
def test_outputs_gradients_and_statistics_equal_the_plain_layers(name, channels, width, side, count, threads):
    backbone, plain = pair(name, channels, width)
    images = torch.randn(count, channels, side, side) + 0.5
    if channels == 1:
        images[..., : side // 2] = -0.3  # blank paper, on which pooling meets ties
    assert fused.applies(images, width, training=True)
    maps, expected = backbone(images), plain(images.double())
    weights = torch.randn_like(maps)
    maps.backward(weights)
    expected.backward(weights.double())
    assert_near([maps, *backbone.buffers()], [expected, *plain.buffers()])
    assert_near([p.grad for p in backbone.parameters()], [p.grad for p in plain.parameters()])
    with torch.no_grad():
        assert_near([backbone.eval()(images)], [plain.eval()(images.double())])
        assert torch.equal(backbone(images[1:2]), backbone(images)[1:2])


@needs_kernels
@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() != "AVX512", reason="needs AVX-512")
def test_avx2_and_avx512_give_the_same_bits(monkeypatch):
    def results():
        backbone = pair("conv4", 1, 64)[0]
        maps = backbone(torch.randn(7, 1, 28, 28))
        maps.square().sum().backward()
        references = References(torch.randn(1, 90, 16), torch.arange(90) % 9, torch.ones(1, 90, dtype=torch.bool), 9)
        with torch.no_grad():
            logits = LEARNERS["mn"]().fit(references)(torch.randn(1, 64, 16))
        return [maps, logits, *(parameter.grad for parameter in backbone.parameters())]

    wide = results()
    monkeypatch.setitem(kernels._INSTRUCTION_SETS, "AVX512", ())
    torch.testing.assert_close(results(), wide, rtol=0, atol=0)


@needs_kernels
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("block", range(4))
def test_a_nan_is_not_swallowed(block, training):
    backbone = pair("conv4_flat", 1, 8)[0].train(training)
    with torch.no_grad():
        backbone[block].conv.weight[0, 0, 0, 0] = torch.nan
        assert backbone(torch.randn(4, 1, 16, 16)).isnan().any()


@needs_kernels
def test_conv5_has_the_same_layers_without_the_kernels():
    backbone, plain = pair("conv5", 3, 5)
    images = torch.randn(4, 3, 20, 20)
    assert not fused.applies(images, 5, training=True)
    assert_near([backbone(images)], [plain(images.double())])


@needs_kernels
def test_a_run_scores_the_same_without_the_kernels(monkeypatch, tmp_path, caplog):
    fast = experiment({}).train_and_score()
    monkeypatch.setenv("FEWSWEEP_KERNELS", "0")
    plain = experiment({}).train_and_score()
    assert plain != fast == pytest.approx(plain, rel=1e-3)
    monkeypatch.delenv("FEWSWEEP_KERNELS")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("FEWSWEEP_CACHE", str(tmp_path))
    (source := tmp_path / "unbuilt.c").touch()
    assert kernels.library(source) is None and "gcc could not build" in caplog.text


@pytest.mark.parametrize("scale", [8, 59, 500])
def test_scoring_a_matching_network_equals_its_training_form(scale):
    rng = torch.Generator().manual_seed(0)
    labels = torch.cat([torch.arange(300), torch.randint(300, (900,), generator=rng)])
    present = torch.cat([torch.ones(300, dtype=torch.bool), torch.rand(900, generator=rng) < 0.8])[None]
    references = References(torch.randn(1, 1200, 4, generator=rng), labels, present, 300)
    learner, queries = LEARNERS["mn"](), torch.randn(1, 9, 4, generator=rng)
    learner.log_scale.data = torch.tensor(scale).log()
    expected = learner.fit(references)(queries)
    with torch.no_grad():
        torch.testing.assert_close(learner.fit(references)(queries), expected, atol=1e-4, rtol=1e-5)
        assert learner.fit(references)(queries * torch.nan).isnan().all()


def test_the_fast_argmax_and_loss_equal_pytorchs():
    logits = 20 * torch.randint(-9, 9, (200, 30), generator=torch.Generator().manual_seed(0)).float()
    labels = torch.arange(200) % 30
    expected = logits.argmax(1), nn.functional.cross_entropy(logits, labels, reduction="none")
    for stored in (logits, logits.T.contiguous().T):
        torch.testing.assert_close(scoring.argmax_and_loss(stored, labels), expected)


@pytest.mark.slow
def test_a_compiled_backbone_trains_as_the_plain_one():
    plain, compiled = (experiment({"steps": 13, "compile": mode}).train_and_score() for mode in ("off", "kernels"))
    assert compiled != plain == pytest.approx(compiled, rel=1e-2)
