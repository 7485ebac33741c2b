"""The true box as a localizer, and the overlap of any mask with that box."""

import numpy as np
import pytest
import torch

from fewsweep_io.errors import InputError
from learners._data.catalogue import Catalogue
from learners._evaluation.embedded import Embedded
from learners._evaluation.overlap import overlap
from learners._networks.localizers.localizer import EPSILON
from learners.objective import few_shot
from tests.learners.fixtures import TINY, experiment, patterns

ORACLE = {"localizer": "oracle"}


@torch.no_grad()
def test_each_image_is_pooled_inside_its_own_box_in_training_and_in_scoring():
    run = experiment(ORACLE, patterns(side=32, boxed_every=2))
    model, images, episode = run.trainer.model.eval(), run.images, run.trainer.draw()
    ids = episode.images.flatten()
    maps, expected = model.embed(images.inputs(ids)), []
    for features, mask, boxed in zip(maps, model.box_masks(images.boxes[ids]), images.boxed[ids], strict=True):
        mask = mask if boxed else torch.ones_like(mask)
        expected.append(torch.cat([part @ features / (part.sum() + EPSILON) for part in (mask, 1 - mask)]))
    expected = torch.stack(expected) * run.s.logit_scale**0.5
    assert 0 < images.boxed[ids].sum() < len(ids)
    torch.testing.assert_close(model.episode_vectors(episode, maps, images.boxes[ids])[0], expected)
    embedded = Embedded(model, images, ids.numpy())
    torch.testing.assert_close(embedded.all_vectors(ids.numpy(), embedded.centres(np.arange(0))), expected)


def test_overlap_by_hand():
    found, inside = np.array([[1, 1, 0, 0], [0, 0, 0, 0]], bool), np.array([[0, 1, 1, 1], [1, 0, 0, 0]], bool)
    assert overlap(found, inside) == {"test_mask_iou": 1 / 8, "test_mask_in_box": 1 / 4, "test_box_area": 1 / 2}


def test_a_final_run_with_a_localizer_records_the_overlap():
    def iou(localizer):
        return experiment({"localizer": localizer}, patterns(side=32)).train_and_score().get("test_mask_iou")

    assert iou("oracle") == 1 and iou("none") is None
    assert 0 < iou("few_shot") < 1 and 0 < iou("unsupervised") < 1


def test_the_oracle_is_refused_where_it_would_mean_nothing():
    covariance = {**ORACLE, "covariance_pooling": True}
    assert "except on its edge" in few_shot.incompatible({**covariance, "masked_covariance": "paper"})
    assert experiment(covariance).train_and_score()["test_top1"] > 0.3  # chance is a sixth
    resolved = few_shot.resolve({**TINY, **ORACLE}, Catalogue.load(patterns()))
    assert not {"box_fraction", "mask_sharpness"} & resolved.keys()
    with pytest.raises(InputError, match="needs the true box of every image"):
        few_shot.export({}, {"settings": resolved})
