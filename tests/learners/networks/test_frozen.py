"""Frozen encoders, their weights and their feature cache. The models are timm's tiny ones, with random weights."""

import hashlib
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from fewsweep_io.errors import InputError
from learners._config.settings import parse
from learners._data.catalogue import Catalogue
from learners._data.images import Images
from learners._networks.backbones import weights
from learners._networks.backbones.encoder import Encoder
from learners._networks.feature_cache import FeatureCache
from learners._networks.frozen import model_inputs
from learners._networks.shapes import image_size
from learners._resolving.pretraining import pretraining_warnings
from learners.objective import few_shot
from tests.learners.fixtures import TINY, experiment, patterns

CPU, SIDE = torch.device("cpu"), 64
CHANCE = 1 / 6
DINOV2 = "timm:vit_small_patch14_dinov2.lvd142m"


def saved_model(path, name="test_vit", seed=0):
    torch.manual_seed(seed)
    net = timm.create_model(name, num_classes=0, **({"img_size": SIDE} if "vit" in name else {})).eval()
    safetensors.torch.save_file(net.state_dict(), path)
    return net, {"backbone": f"timm:{name}", "frozen": True, "weights": str(path), "image_size": SIDE}


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return saved_model(tmp_path_factory.mktemp("weights") / "My ViT.safetensors")[1]


@pytest.fixture
def data(tmp_path):
    """A copy that has no features yet."""
    return shutil.copytree(patterns(side=SIDE), tmp_path / "data", ignore=shutil.ignore_patterns(".features"))


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the batches of real images that pass through an encoder."""
    sizes, encode = [], Encoder.encode

    def counted(self, pixels, kinds):
        sizes.extend([len(pixels)] if pixels.dtype == torch.uint8 else [])
        return encode(self, pixels, kinds)

    monkeypatch.setattr(Encoder, "encode", counted)
    return sizes


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_cached_features_are_timms(name, data, tmp_path):
    net, settings = saved_model(tmp_path / "weights.safetensors", name)
    ids, config = torch.tensor([40, 3, 3, 17]), net.pretrained_cfg
    flipped = torch.tensor([False, True, False, True])
    pixels = Images(data, CPU).inputs(ids, flipped).expand(-1, -1, -1, 3) / 255
    inputs = ((pixels - torch.tensor(config["mean"])) / torch.tensor(config["std"])).permute(0, 3, 1, 2)
    with torch.no_grad():
        own, maps = net(inputs), net.forward_intermediates(inputs, indices=1, norm=True, intermediates_only=True)[0]
    for more, expected in [
        ({}, own[..., None, None]),
        ({"pooling": "average"}, maps.mean((2, 3), keepdim=True)),
        ({"localizer": "few_shot"}, maps),
    ]:
        found = model_inputs(parse({**settings, **more, "flip": True}), data, CPU).inputs(ids, flipped)
        torch.testing.assert_close(found, expected.permute(0, 2, 3, 1), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("more", "own"),
    [
        ({}, True),
        ({"head": "linear", "learner": "r2d2"}, True),
        ({"frozen": False}, True),
        ({"frozen": False, "weights": None}, False),
        ({"pooling": "average"}, False),
        ({"covariance_pooling": False}, False),  # as stored runs and models have it
        ({"covariance_pooling": True}, False),
        ({"localizer": "unsupervised"}, False),
        ({"head": "conv"}, False),
        ({"learner": "dn4"}, False),
    ],
    ids=str,
)
def test_a_pretrained_encoder_gives_its_own_vector_unless_its_map_is_asked_for(vit, more, own):
    catalogue = Catalogue.load(patterns(side=SIDE))
    resolved = few_shot.resolve({**TINY, **vit, **more}, catalogue)
    assert resolved.get("pooling") == parse(resolved).pooling == ("own" if own else None)
    assert few_shot.resolve(resolved, catalogue) == resolved


def test_weights_that_have_only_a_url_are_downloaded_once(tmp_path, monkeypatch):
    net, settings = saved_model(tmp_path / "unused.safetensors", "test_resnet")
    torch.save(timm.create_model("test_resnet").state_dict() | net.state_dict(), published := tmp_path / "at-url.pth")
    config = timm.get_pretrained_cfg("test_resnet")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(config, "hf_hub_id", None)
    monkeypatch.setattr(config, "url", (tmp_path / "gone.pth").as_uri())
    monkeypatch.setitem(timm.models._registry._model_pretrained_cfgs, "test_resnet", config)
    monkeypatch.setattr(weights, "configuration", lambda *_: config)
    s = parse({**settings, "weights": None})
    with pytest.raises(InputError, match=r"Download file:.*gone\.pth"):
        Encoder(s)
    config.url = published.as_uri()
    name = weights.weights_hash(s)
    assert name == hashlib.sha256(published.read_bytes()).hexdigest()[:16]
    published.unlink()
    torch.testing.assert_close(Encoder(s).net.state_dict(), net.state_dict())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "side"), [("cait_xxs24_384", 384), ("eva02_tiny_patch14_336", 224)])
def test_weights_of_a_fixed_larger_size_load_at_the_size_that_is_chosen(name, side, tmp_path):
    net = timm.create_model(name, num_classes=0)
    safetensors.torch.save_file(net.state_dict(), path := tmp_path / "weights.safetensors")
    s = parse({"backbone": f"timm:{name}", "frozen": True, "weights": str(path)})
    assert image_size(s, 84) == side
    encoder = Encoder(s.model_copy(update={"image_size": side}))
    assert encoder.features(torch.zeros(1, side, side, 3)).shape == (1, 1, 1, net.num_features)


def test_runs_share_features_and_compute_only_what_they_use(vit, data, encoded):
    run = experiment({**vit, "steps": 0, "pooling": "own"}, data)
    metrics = run.train_and_score()
    assert metrics["test_top1"] > 2 * CHANCE and metrics["train_steps"] == metrics["images_seen"] == 0
    assert sum(encoded) == len(run.images.of_classes(run.split.val + run.split.test))
    encoded.clear()
    experiment({**vit, "steps": 0, "learner": "pmn"}, data, seed=1).train_and_score()
    assert not encoded and not list(data.rglob("map.*"))


@pytest.mark.parametrize(
    "more",
    [
        {"steps": 0, "pooling": "own"},
        {"steps": 0, "learner": "simpleshot"},
        {"head": "conv", "flip": True, "way": 10, "steps": 10},
    ],
    ids=["scored classes", "their mean too", "mirrored maps"],
)
def test_precompute_embeds_what_the_run_would_have(vit, data, tmp_path, encoded, more):
    lazy = experiment({**vit, **more}, shutil.copytree(data, tmp_path / "lazy"))
    expected, images, shown = lazy.train_and_score(), sum(encoded), []
    encoded.clear()
    files = few_shot.precompute([lazy.settings] * 2, data, lambda *progress: shown.append(progress))
    assert sum(encoded) == images and shown[1][:2] == ("Embedding with test_vit", encoded[0])

    node = shutil.copytree(data, tmp_path / "node", ignore=shutil.ignore_patterns(".features"))
    for file in files:
        (copy := node / file.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    assert experiment({**vit, **more}, node).train_and_score() == expected and sum(encoded) == images


def test_the_cache_survives_a_kill_and_follows_the_weights(vit, data, tmp_path, encoded, monkeypatch):
    ids, sizes = np.arange(18), Catalogue.load(data).sizes
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def die_in_the_third_block(descriptor):
            if len(encoded) == 3:
                raise KeyboardInterrupt

        patch.setattr("os.fsync", die_in_the_third_block)
        FeatureCache(data, parse(vit), CPU).read("own", ids)
    encoded.clear()
    resumed = FeatureCache(data, parse(vit), CPU).read("own", ids)
    assert encoded == list(sizes[2:4])
    shutil.rmtree(data / ".features")
    assert np.array_equal(FeatureCache(data, parse(vit), CPU).read("own", ids[::-1])[::-1], resumed)
    other = saved_model(tmp_path / "other.safetensors", seed=1)[1]
    assert not np.allclose(FeatureCache(data, parse(other), CPU).read("own", ids), resumed)


def test_a_run_is_named_by_the_content_of_its_weights(vit, tmp_path):
    catalogue, small = Catalogue.load(patterns(side=SIDE)), {"steps": 0, "score_shots": 2}
    resolved = few_shot.resolve({**vit, **small}, catalogue)
    assert resolved["pretrained"] and not {"weights", "lr", "way", "shots", "reports"} & resolved.keys()
    moved = shutil.copy(vit["weights"], tmp_path / "moved.safetensors")
    assert few_shot.resolve({**vit, **small, "weights": str(moved)}, catalogue) == resolved
    assert few_shot.resolve(resolved, catalogue) == resolved
    assert few_shot.resolve({**saved_model(moved, seed=1)[1], **small}, catalogue) != resolved


def test_weights_that_are_missing_or_wrong_are_named(vit, tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    (tmp_path / "page.pth").write_text("<html>")
    for file, message in [
        (None, "Download https://huggingface.co/timm/test_vit.r160_in1k/resolve/main/model.safetensors"),
        (str(tmp_path / "absent.pth"), "is not a file"),
        (str(tmp_path / "page.pth"), "does not hold the weights of test_vit"),
        (saved_model(tmp_path / "resnet.safetensors", "test_resnet")[1]["weights"], "test_vit: it has no"),
    ]:
        with pytest.raises(InputError, match=message):
            Encoder(parse({**vit, "weights": file}))


@pytest.mark.parametrize(
    "more",
    [
        {"head": "conv", "localizer": "few_shot", "covariance_pooling": True, "batch_folding": True, "flip": True},
        {"head": "linear", "pooling": "own", "confusable": True},
        {"localizer": "unsupervised"},
    ],
    ids=["the paper's", "own vector", "no head"],
)
def test_parts_train_on_frozen_features(vit, more):
    run = experiment({**vit, **more}, patterns(side=SIDE))
    before = {name: weight.clone() for name, weight in run.trainer.model.named_parameters()}
    assert run.train_and_score()["test_top1"] > 2 * CHANCE
    assert all(not torch.equal(weight, before[name]) for name, weight in run.trainer.model.named_parameters())


def test_a_run_with_nothing_to_train_may_test_on_every_class(vit):
    settings = {**vit, "steps": 0, "test_fraction": 1}
    run = experiment(settings, patterns(side=SIDE))
    assert "val_top1" not in run.train_and_score() and len(run.run.saved["classes"]["class"]) == 30
    with pytest.raises(InputError, match="leaves no validation classes"):
        experiment(settings, patterns(side=SIDE), phase="tune")
    with pytest.raises(InputError, match="leaves no class to train on"):
        experiment({**settings, "steps": 1}, patterns(side=SIDE))
    assert experiment({"steps": 0, "test_fraction": 1}).train_and_score()["test_top1"] > 0.2


@pytest.mark.parametrize(
    ("settings", "side"),
    [
        ({"frozen": True, "max_image_size": 32}, 224),
        ({"frozen": True, "image_size": 112}, 112),
        ({"pretrained": True}, 224),
        ({"pretrained": True, "max_image_size": 28}, 28),
        ({"frozen": True, "backbone": "timm:test_vit"}, 160),
        ({"frozen": True, "backbone": "timm:maxvit_tiny_tf_384.in1k"}, 384),
        ({"frozen": True, "backbone": "timm:swinv2_tiny_window16_256.ms_in1k"}, 256),
        ({"frozen": True, "backbone": "timm:convnext_tiny.fb_in22k_ft_in1k_384"}, 224),
    ],
    ids=str,
)
def test_only_the_user_shrinks_a_frozen_encoders_images_and_a_budget_is_warned_of(settings, side):
    s = parse({"backbone": DINOV2, **settings})
    assert image_size(s, 84) == side
    warnings = list(pretraining_warnings(s, replace(Catalogue.load(patterns()), image_size=side)))
    assert ["shrinks its images to 28 px" in warning for warning in warnings] == [True] * (side == 28)


@pytest.mark.parametrize(
    ("backbone", "name", "warned"),
    [
        (DINOV2, "CUB_200_2011", True),
        ("timm:vit_small_patch16_224.dino", "cifar-fs", True),
        ("resnet50", "mini-imagenet", True),
        ("timm:resnet18.a1_in1k", "cubes", False),
        ("timm:vit_base_patch32_clip_224.openai", "mini-imagenet", False),
        ("conv4", "mini-imagenet", False),
    ],
)
def test_pretraining_on_the_test_classes_is_warned_of(backbone, name, warned):
    catalogue = replace(Catalogue.load(patterns()), name=name, image_size=224)
    warnings = list(pretraining_warnings(parse({"backbone": backbone, "pretrained": True}), catalogue))
    assert ["ImageNet, which holds" in warning for warning in warnings] == [True] * warned


@pytest.mark.parametrize(("name", "side"), [("coat_tiny", 224), ("crossvit_tiny_240", 240), ("pit_ti_224", 224)])
def test_a_model_without_a_map_is_refused_in_planning_unless_its_own_vector_is_used(name, side):
    catalogue, settings = replace(Catalogue.load(patterns()), image_size=side), {**TINY, "backbone": f"timm:{name}"}
    with pytest.raises(InputError, match="gives no feature map"):
        few_shot.resolve(settings, catalogue)
    assert few_shot.resolve({**settings, "pooling": "own"}, catalogue)["pooling"] == "own"
