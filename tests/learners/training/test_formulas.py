"""Whole training steps against the benchmark's direct formulas, which must therefore do the same work."""

import pytest
import torch

from benchmarks.speed import formulas
from learners._episodes.uniform import uniform_episode
from tests.learners.fixtures import experiment, patterns

AS_IN_THE_PAPERS = {
    "logit_scale": 1,
    "mask_sharpness": 1,
    "masked_covariance": "paper",
    "shots": 2,
    "queries": 1,
    "width": 8,
}


def pair(settings, flat):
    trainer = experiment({**AS_IN_THE_PAPERS, **settings}, patterns(side=32)).trainer
    net = formulas.conv4(1, 8, flat)
    net.load_state_dict(dict(zip(net.state_dict(), trainer.model.backbone.state_dict().values(), strict=True)))

    def images(ids):
        return ((trainer.images.pixels(ids.flatten()) - trainer.model.pixel_mean) / trainer.model.pixel_std).view(
            *ids.shape, 1, 32, 32
        )

    return trainer, net, images


def assert_same_step(trainer, episode, net, expected):
    loss = trainer.loss(episode)[0]
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3) and loss > 1e-3
    ours, theirs = (
        torch.cat([part.flatten() for part in torch.autograd.grad(value, list(model.parameters()))])
        for value, model in ((loss, trainer.model.backbone), (expected, net))
    )
    assert (ours - theirs).norm() < 1e-2 * theirs.norm()


def test_the_localization_step():
    trainer, net, images = pair(
        {"batch_folding": True, "localizer": "few_shot", "covariance_pooling": True, "way": 18}, False
    )
    episode = trainer.sampler.draw(0, torch.Generator())
    ids = episode.images[0, episode.labels.argsort(stable=True)]
    masks = trainer.model.box_masks(trainer.images.boxes[ids])
    assert_same_step(trainer, episode, net, formulas.localization_loss(net, images(ids), masks, 18))


def test_the_confusable_step_and_its_estimation():
    trainer, net, images = pair({"backbone": "conv4_flat", "confusable": True, "n_distractors": 12}, True)
    episode = trainer.sampler.draw(0, torch.Generator())
    queries, references = episode.images[:, :1], episode.images[:, 1:].unflatten(1, (13, 2))
    assert_same_step(trainer, episode, net, formulas.confusion_loss(net, images(queries), images(references)))

    matrix = trainer.confusion.learned.clone()
    trainer.estimate(trainer.confusion)
    drawn = uniform_episode(trainer.pool, 6, 2, 1, False, trainer.stream("estimation"))
    formulas.estimate(net, matrix, drawn.classes[0], images(drawn.images.view(3, 6).T.roll(-1, 1)), 2, 0.9)
    torch.testing.assert_close(trainer.confusion.learned, matrix)


@pytest.mark.slow
def test_the_benchmark_of_scoring_runs():
    from benchmarks.speed import measure
    from learners.objective import few_shot

    found = measure.scoring(few_shot.prepare("glyphs", {})["path"], {"learner": "r2d2", "width": 8, "way": 5})
    assert 0 < found["embedding"] <= found["seconds"] and found["memory_mb"] > 0
