"""Short runs of every built-in learner, pooling and localizer, and the scores that the trainer's revision gives them.

    python -m tests.learners.stored_scores

That adds the cases that stored_scores.json lacks. Once `revision` has risen, it scores all cases anew.
"""

import json
from functools import partial
from pathlib import Path
from unittest import mock

import timm
import torch

from learners._config import registry
from learners._data.catalogue import Catalogue
from learners._networks import frozen
from learners.objective import few_shot
from tests.learners.fixtures import POOLED, TINY, experiment, patterns

FILE = Path(__file__).with_suffix(".json")
METRICS = ("val_loss", "test_loss", "val_top1", "test_top1")

_UNEQUAL = {"protocol": "long_tail"}  # so that reweighting has an effect
_FOR_LEARNER = {
    **dict.fromkeys(("softmax", "softmax_reweighted", "softmax_resampled"), _UNEQUAL),
    **dict.fromkeys(("transfer_top", "transfer_full"), _UNEQUAL | {"backbone": "resnet50"}),
}
_COVARIANCE = {"pooling": "covariance", "width": 4, "steps": 2}  # in a larger run, its root amplifies rounding
_PAPERS_COVARIANCE = {**_COVARIANCE, "masked_covariance": "paper"}
_FOR_POOLING = {"own": {"backbone": "timm:test_vit"}, "covariance": _COVARIANCE}
CASES = {
    **{f"learner={name}": {"learner": name, **_FOR_LEARNER.get(name, {})} for name in registry.LEARNERS},
    **{f"pooling={name}": {"pooling": name, **_FOR_POOLING.get(name, {})} for name in registry.POOLINGS},
    **{f"localizer={name}": {"localizer": name} for name in registry.LOCALIZERS},
    **{
        f"{name}, folded and confusable": {"learner": name, "batch_folding": True, "confusable": True}
        for name in ("pn", "mn", "pmn", "r2d2")
    },
    **{
        f"{name}, folded with covariance": {"localizer": name, "batch_folding": True, **_PAPERS_COVARIANCE}
        for name in ("few_shot", "unsupervised")
    },
    **{
        f"{name}, covariance by region": {"localizer": name, "masked_covariance": "regions", **_COVARIANCE}
        for name in ("few_shot", "oracle")
    },
    "pooled tasks": {**POOLED, "affine": 1, "flip": True, "lr_schedule": "cosine"},
}


def _data(settings):
    """No other test has this data, so none finds the cached features of the random stem."""
    return patterns(side=16 if settings.get("backbone", "conv4") == "conv4" else 32, spread=3)


def _seeded(create, name, **options):
    """Random weights in the place of those that would be downloaded."""
    torch.manual_seed(0)
    return create(name, **{**options, "pretrained": False})


def scores(settings):
    with (
        mock.patch("timm.create_model", partial(_seeded, timm.create_model)),
        mock.patch.object(frozen, "_frozen_stem", frozen._frozen_stem.__wrapped__),  # without its cache
    ):
        metrics = experiment(settings, _data(settings)).train_and_score()
    return {name: metrics[name] for name in METRICS}


def _scored(case):
    """The settings are stored resolved, as in a run's id. So a new default does not change a stored case."""
    settings = few_shot.resolve({**TINY, "batch_size": 8, **case}, Catalogue.load(_data(case)))
    return {"scores": scores(settings), "settings": settings}


if __name__ == "__main__":
    stored = json.loads(FILE.read_text())
    kept = stored["cases"] if stored["revision"] == few_shot.revision else {}
    lines = ",\n".join(f'"{name}": {json.dumps(kept.get(name) or _scored(case))}' for name, case in CASES.items())
    FILE.write_text(f'{{"revision": {few_shot.revision}, "cases": {{\n{lines}\n}}}}\n')
