"""Runs of one revision are compared with each other, so the same settings must give them the same scores."""

import json

import pytest

from learners._config.settings import Settings, parse
from learners._data.catalogue import Catalogue
from learners.objective import few_shot
from tests.learners.fixtures import patterns
from tests.learners.stored_scores import CASES, FILE, scores

STORED = json.loads(FILE.read_text())
RENEW = "run python -m tests.learners.stored_scores"


def test_every_part_has_scores_of_this_revision():
    assert (STORED["revision"], STORED["cases"].keys()) == (few_shot.revision, CASES.keys()), RENEW


@pytest.mark.parametrize("name", STORED["cases"])
def test_the_same_settings_give_the_stored_scores(name):
    case = STORED["cases"][name]
    found, cure = scores(case["settings"]), f"if this change is meant, raise few_shot.revision and {RENEW}"
    for metric, stored in case["scores"].items():
        # Another CPU rounds otherwise. That moves a loss a little, and may tip one query.
        tolerance = {"rel": 3e-4} if "loss" in metric else {"abs": 0.02}
        assert found[metric] == pytest.approx(stored, **tolerance), f"{metric}: {cure}"


@pytest.mark.parametrize("given", [{}, {"confusable": True, "localizer": "few_shot", "protocol": "episodic"}])
def test_resolved_settings_hold_every_default_that_applies(given):
    """A run's id is made of them. So a new default gives new runs, and needs no new revision."""
    resolved = few_shot.resolve({**given, "n_estimate": 8}, Catalogue.load(patterns(120)))
    applying = {name for name, field in Settings.model_fields.items() if field.default is not None}
    assert set(filter(parse(resolved).applies, applying)) <= resolved.keys()
