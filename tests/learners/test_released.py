"""Files in every released format still open, and mean the same. Add to released/; never change what is there."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from learners._data.catalogue import Catalogue
from learners.objective import few_shot
from learners.predict import Predictor
from tests.learners.fixtures import TINY, experiment, patterns

FORMAT_1 = Path(__file__).with_name("released") / "1"
FITTED = FORMAT_1.with_name(
    "2"
)  # by the second release's `fit`, from synthetic stripes and an encoder with random weights
RUN = json.loads((FORMAT_1 / "run.json").read_text())


def probabilities(model):
    images = [Image.fromarray((np.arange(256).reshape(16, 16) * step % 251).astype(np.uint8)) for step in range(1, 7)]
    found = Predictor(model, "cpu").fit({"a": images[:1], "b": images[1:4]}).predict(images[4:])
    return found.sort_values(["path", "label"])["probability"].tolist()


def test_a_checkpoint_resumes_to_the_same_scores():
    resumed = experiment(RUN["settings"], start_from=(FORMAT_1 / "checkpoint.pt").read_bytes())
    metrics = resumed.train_and_score()  # of which a later release may have more
    assert {name: metrics[name] for name in RUN["metrics"]} == pytest.approx(RUN["metrics"], rel=1e-3)


def test_a_stored_run_keeps_its_id_and_the_papers_covariance_and_a_new_one_has_regions():
    stored, catalogue = RUN["settings"], Catalogue.load(patterns())
    again = few_shot.resolve(stored, catalogue)
    assert again["masked_covariance"] == "paper"
    assert again.items() - few_shot.neutral.items() == stored.items() - few_shot.neutral.items()
    new = few_shot.resolve({**TINY, "localizer": "few_shot", "covariance_pooling": True}, catalogue)
    assert new["masked_covariance"] == "regions" and few_shot.resolve(new, catalogue) == new


def test_stored_weights_export_and_an_exported_model_predicts_the_same(tmp_path):
    for name, data in few_shot.export(
        {"weights.safetensors": (FORMAT_1 / "weights.safetensors").read_bytes()}, RUN
    ).items():
        (tmp_path / name).write_bytes(data)
    assert probabilities(tmp_path) == probabilities(FORMAT_1) == pytest.approx(RUN["probabilities"], rel=1e-3)


def test_a_fitted_model_predicts_the_same_with_nothing_but_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWSWEEP_CACHE", str(tmp_path))
    found = Predictor(FITTED / "model", "cpu").predict(FITTED / "queries")
    stored = pd.read_csv(FITTED / "predictions.csv", dtype={"label": str})
    pd.testing.assert_frame_equal(found[stored.columns], stored, check_dtype=False, rtol=1e-3)
