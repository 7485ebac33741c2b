import numpy as np
import pytest
from scipy import stats

from orchestrator._statistics.design import Design
from orchestrator._statistics.effects import effects
from orchestrator._statistics.runs import FinalRun, RunTable
from orchestrator._statistics.scales import Scale
from orchestrator._statistics.tuning import Tuning
from orchestrator._storage.manifest import Meanings
from search_spaces import Space
from tests.orchestrator.fixtures import made_up

SCORES = {(0,): [1.0, 2.0, 3.0], (1,): [11.0, 13.0, 15.0]}


def effect(shortfalls):
    runs = [FinalRun(c, 3 * c[0] + n, f"{c}{n}", {"y": y}) for c, own in SCORES.items() for n, y in enumerate(own)]
    luck = dict(zip(SCORES, np.array(shortfalls, float), strict=True))
    return effects(RunTable(Design({"a": [0, 1]}), runs, luck=lambda _: luck), Scale("y")).mains[0]


def test_shortfalls_widen_welchs_interval_by_their_mean_square_unless_both_sides_share_them():
    welch = stats.ttest_ind(*reversed(SCORES.values()), equal_var=False)
    shared, own = effect([[5, 1], [5, 1]]), effect([[3, 1], [0, 0]])
    assert (shared.ci_low, shared.ci_high) == pytest.approx(tuple(welch.confidence_interval()))
    variance = 1 / 3 + 4 / 3 + (9 + 1) / 2
    assert (own.ci_low, own.ci_high) == pytest.approx(stats.t.interval(0.95, welch.df, 11, variance**0.5))
    assert own.tuning_share == pytest.approx(5 / variance)


@pytest.mark.parametrize(
    ("metric", "rate"), [("test_loss", 1), ("val_acc", 20), ("test_acc", 20), ("test_bleu", 3), ("weights", 0)]
)
def test_shortfalls_are_carried_over_to_other_metrics_in_their_own_units(metric, rate):
    tune, metrics = {"params": {"x": {"low": 0.0, "high": 1.0}}}, {"select": "val_loss", "report": "test_bleu"}
    space = Space(factors={"a": [0]}, tune=tune, metric=metrics | {"report_mode": "max"})

    def run(phase, number, x):
        loss = 1 + (x - 0.3) ** 2 + number / 100
        final = {"test_loss": loss, "test_acc": 99 - 20 * loss, "test_bleu": -3 * loss, "weights": 1e6 * number}
        found = {"val_loss": loss, "val_acc": 100 - 20 * loss} | (final if phase == "final" else {})
        place = {"run_id": f"{phase}{number}", "cell": "a=0", "study": "a=0", "trial": number, "replicate": None}
        return made_up(**place, phase=phase, seed=0, levels={"a": 0}, params={"x": x}, metrics=found)

    runs = [run("tune", n, n / 5) for n in range(6)] + [run("final", n, 0.2) for n in range(3)]
    tuning = Tuning(space, Meanings(), {"a=0": space.tune.params}, runs)
    assert tuning.luck("val_loss")[0,].mean() > 0
    assert tuning.luck(metric).get((0,), np.zeros(200)) == pytest.approx(rate * tuning.luck("val_loss")[0,])
