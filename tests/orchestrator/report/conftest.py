import random

import pytest

from orchestrator import analysis, report
from orchestrator._terminal.summary import summary
from tests.orchestrator.fixtures import SEARCH, simulate, write_space

NASTY = "a$b_%&<i>#"
LEVELS = ["<img src=x onerror=window.hacked=1>", "=SUM(A1)", r"\end{table}$^~", '[ρ é 鳥] | *x*\n--"\x07']
# The right edge of everything that shows, apart from what scrolls sideways on purpose.
RIGHT_EDGE = """Math.max(...[...document.querySelectorAll("body *")]
    .filter(element => !element.closest(".wide > *")).map(element => element.getBoundingClientRect().right))"""


def train(settings, run):
    """`b` helps by 5 points. The last level is best on validation, and the first on test."""
    rng = random.Random(repr((settings, run.seed)))
    level = LEVELS.index(settings[NASTY])
    score = 0.5 + 0.05 * settings["b"] + 0.05 * settings.get("x", 0) + rng.gauss(0, 0.002)
    if (level, settings["b"], settings["c"], run.phase) == (1, False, 10, "final"):
        raise ValueError("</details><script>window.hacked=1</script>")
    for step in range(5):
        run.report(step, val_top1=score * min(1, step / 2))
    return {"val_top1": score + 0.02 * level, "test_top1": score - 0.02 * level, "loss": 1 - score}


@pytest.fixture(scope="package")
def out(tmp_path_factory):
    factors = {NASTY: LEVELS, "b": [False, True], "c": [9, 10]}
    tune = {**SEARCH, "per": ["b"], "sampler": "grid", "params": {**SEARCH["params"]}}
    folder = write_space(tmp_path_factory.mktemp("report"), factors=factors, seeds=4, tune=tune)
    simulate(folder, train=train)
    assert report.main([str(folder / "out")]) == 0
    return folder / "out"


@pytest.fixture(scope="package")
def large(tmp_path_factory):
    """More cells than the table shows at first."""

    def train(settings, run):
        score = 0.5 + 0.001 * settings["n"] + random.Random(repr((settings, run.seed))).gauss(0, 0.002)
        return {"val_top1": score, "test_top1": score}

    factors = {"learner": ["pn", "mn", "pmn"], "n": list(range(9)), "m": list(range(8))}
    labels = {"learner": {"name": "Learner", "levels": {"mn": {"name": "Matching network", "meaning": "Attends."}}}}
    folder = tmp_path_factory.mktemp("large")
    simulate(write_space(folder, factors=factors, labels=labels, title="Which learner?"), train=train)
    assert report.main([str(folder / "out")]) == 0
    return folder / "out"


def said(out, *options):
    """The summary, on one line."""
    return " ".join(summary(analysis.load(out, *options)).split())
