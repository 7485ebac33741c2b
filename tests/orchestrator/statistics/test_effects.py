"""The estimates against textbook fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.weightstats import ttost_ind, ttost_paired

from orchestrator._statistics import scales
from orchestrator._statistics.effects import effects
from orchestrator._statistics.scales import Scale
from orchestrator._storage.manifest import Meanings
from search_spaces import Space
from tests.orchestrator.statistics.studies import SCALE, SWITCH, judged, rows, study


def planted(seed, a, b, c):
    return 0.03 * (a == "y") + 0.05 * b - 0.02 * c + 0.02 * (a == "y") * b


def with_luck(seed, **levels):
    return 0.1 * np.sin(seed) + planted(seed, **levels)


def measured(row):
    return [row.p_value, row.ci_low, row.ci_high]


def of_test(test):
    return pytest.approx([test.pvalue, *test.confidence_interval()])


@pytest.mark.parametrize("lost", [0, 1, 3])
def test_two_cells_with_seeds_of_their_own_get_welchs_test(lost):
    table = study(lambda seed, b: b * (1 + seed), factors=SWITCH, keep=lambda cell, seed: cell["b"] or seed >= lost)
    runs, row = rows(table), judged(table).iloc[0]
    expected = stats.ttest_ind(runs.y[runs.b], runs.y[~runs.b], equal_var=False)
    assert measured(row) == of_test(expected) and row.degrees_of_freedom == pytest.approx(expected.df)
    assert (row.method, row.n) == ("Welch t", 5 - lost)


def test_a_contrast_is_tested_with_the_variances_of_all_its_cells():
    table = study(planted, 3, keep=lambda cell, seed: (cell["a"], cell["b"], seed) != ("y", True, 1))
    cells = rows(table).groupby(["a", "b", "c"]).y.agg(["mean", "var", "count"]).reset_index()
    found, b, c = judged(table), 2 * cells.b - 1, 2 * cells.c - 1
    for index, weights in ((1, (1 * (cells.a == "z") - (cells.a == "x")) / 4), (2, b / 6), (8, b * c / 3)):
        parts, value = weights**2 * cells["var"] / cells["count"], weights @ cells["mean"]
        t = stats.t(parts.sum() ** 2 / (parts**2 / (cells["count"] - 1)).sum(), value, np.sqrt(parts.sum()))
        assert measured(found.iloc[index]) == pytest.approx([2 * min(t.cdf(0), t.sf(0)), *t.interval(0.95)])
    for family, share in ((found[:4], 0.8), (found[4:], 0.2)):
        assert list(family.p_holm) == pytest.approx(multipletests(family.p_value, method="holm")[1])
        assert list(family.p_adjusted) == pytest.approx(list(np.minimum(1, family.p_holm / share)))


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_cells_that_share_their_seeds_get_the_paired_t_test(seeds):
    table = study(with_luck, seeds, shared=True)
    found, by_seed = judged(table), rows(table).pivot_table("y", "seed", "a")
    row = found.iloc[1]
    assert (row.term, row.level, row.reference, row.method, row.n) == ("a", "z", "x", "paired t", seeds)
    assert measured(row) == of_test(stats.ttest_rel(by_seed["z"], by_seed["x"]))
    assert (row.paired_ci_low, row.paired_ci_high) == (row.ci_low, row.ci_high)

    by_seed = rows(table).pivot_table("y", "seed", ["b", "c"])
    both = by_seed[True, True] - by_seed[True, False] - by_seed[False, True] + by_seed[False, False]
    assert found.p_value.iloc[-1] == pytest.approx(stats.ttest_1samp(both, 0).pvalue)


def test_a_cell_gains_nothing_by_lacking_an_unlucky_seed():
    def keep(cell, seed):
        return (cell["a"], cell["b"], cell["c"], seed) != ("x", True, False, 4)

    whole, gapped = (judged(study(with_luck, 5, 0.001, shared=True, keep=kept)) for kept in (None, keep))
    assert list(gapped.estimate) == pytest.approx(list(whole.estimate), abs=5e-4)
    assert list(gapped.matched) == list(whole.matched) and list(gapped.verdict[:4]) == list(whole.verdict[:4])


@pytest.mark.parametrize("shared", [False, True])
def test_every_finished_run_counts_though_another_is_missing(shared):
    table = study(planted, 3, shared=shared, keep=lambda cell, seed: seed or cell["a"] != "x" or cell["b"] or cell["c"])
    before = judged(table).estimate[2]
    for index in range(0, len(table.runs), 4):
        runs = [replace(run, metrics={"y": run.metrics["y"] + 0.01 * (i == index)}) for i, run in enumerate(table.runs)]
        assert abs(judged(replace(table, runs=runs)).estimate[2] - before) > 1e-4


def test_trainings_that_are_scored_in_two_ways_are_paired_there_and_independent_elsewhere():
    table = study(lambda seed, b, c: np.sin(7 * seed + b) + 0.02 * c, 4, factors={**SWITCH, "c": [False, True]})
    table = replace(table, runs=[replace(run, block=4 * run.code[0] + run.block % 4) for run in table.runs])
    found, runs = judged(table), rows(table).pivot_table("y", ["b", "seed"], "c")
    means, gains = runs.mean(axis=1), (runs[True] - runs[False]) / 2
    assert measured(found.iloc[0]) == of_test(stats.ttest_ind(means[True], means[False], equal_var=False))
    assert measured(found.iloc[1]) == of_test(stats.ttest_ind(gains[True], -gains[False], equal_var=False))


def test_with_one_run_a_cell_the_high_interactions_are_the_noise():
    factors = {name: [False, True] for name in "bcde"}
    table = study(lambda seed, b, c, d, e: 0.05 * b + 0.02 * c * d, 1, 0.002, factors=factors)
    fit = smf.ols("y ~ (C(b) + C(c, Sum) + C(d, Sum) + C(e, Sum)) ** 2", rows(table)).fit()
    row = judged(table).iloc[0]
    assert measured(row) == pytest.approx([fit.pvalues["C(b)[T.True]"], *fit.conf_int().loc["C(b)[T.True]"]])
    assert (row.method, row.verdict) == ("interactions as noise", "better") and np.isnan(row.paired_ci_low)


def test_one_run_a_cell_decides_in_a_fractional_design_too():
    factors = {name: [False, True] for name in "abcdefgh"}
    found = judged(study(lambda seed, a, b, **_: 0.1 * (a - b), 1, factors=factors, fractional=True))
    assert list(found.verdict[:8]) == ["better", "worse", *["undecided"] * 6]


def test_one_shared_seed_gives_screening_intervals_and_decides_nothing():
    table = study(planted, 1, 0.001, shared=True)
    found = judged(table)
    assert found.p_holm.isna().all() and found.paired_ci_low.isna().all() and found.ci_low[2] > 0
    assert set(found.method) == {"screening"} and set(found.verdict) == {"undecided"}


def test_two_cells_with_one_run_each_decide_nothing():
    row = judged(study(lambda seed, b: b, 1, factors=SWITCH)).iloc[0]
    assert row.verdict == "undecided" and np.isnan(row.ci_low)


def test_verdicts_follow_the_direction_and_the_margin():
    def verdicts(**scale):
        return list(judged(study(planted, 8, 0.002), Scale("y", **scale)).verdict[:4])

    assert verdicts() == ["better", "undecided", "better", "worse"]
    assert verdicts(margin=0.005) == ["better", "negligible", "better", "worse"]
    assert verdicts(margin=0.03) == ["better", "negligible", "better", "negligible"]
    assert verdicts(sign=-1)[2:] == ["worse", "better"]


@pytest.mark.parametrize("rng", range(6))
@pytest.mark.parametrize("shared", [False, True])
def test_negligible_is_the_equivalence_test(rng, shared):
    table = study(lambda **_: 0, 6, shared=shared, factors=SWITCH, rng=rng)
    off, on = (runs.to_numpy() for _, runs in rows(table).groupby("b").y)
    p = (ttost_paired(on, off, -0.02, 0.02) if shared else ttost_ind(on, off, -0.02, 0.02, usevar="unequal"))[0]
    assert (judged(table, Scale("y", margin=0.02)).verdict.item() == "negligible") == (p < 0.025)


def test_the_seeds_needed_give_80_percent_power():
    gaps = [0.01, 0.05, 0.09]
    row = judged(study(lambda seed, b: b * gaps[seed], 3, 0, shared=True, factors=SWITCH)).iloc[0]
    needed = TTestPower().solve_power(np.mean(gaps) / np.std(gaps, ddof=1), alpha=0.05, power=0.8)
    assert (row.verdict, row.seeds_needed) == ("undecided", np.ceil(needed))


def test_only_matched_cells_are_compared():
    def keep(cell, seed):
        return not (cell["a"] == "z" and cell["b"])

    found = judged(study(lambda seed, a, b, c: 10 * (a == "z") + 0.05 * b, 3, keep=keep))
    b, z_with_b = found.iloc[2], found.iloc[5]
    assert (b.matched, b.possible, b.n) == (4, 6, 3) and b.estimate == pytest.approx(0.05, abs=0.02)
    assert (z_with_b.matched, z_with_b.verdict) == (0, "undecided") and np.isnan(z_with_b.estimate)


@pytest.mark.parametrize("shared", [False, True])
def test_cells_that_share_their_runs_count_once(shared):
    half = study(planted, 3, shared=shared, keep=lambda cell, seed: not cell["c"])
    twins = [replace(run, code=(*run.code[:2], 1)) for run in half.runs]
    whole, columns = judged(replace(half, runs=[*half.runs, *twins])), ["estimate", "ci_low", "ci_high", "p_value"]
    pd.testing.assert_frame_equal(whole[columns][:3], judged(half)[columns][:3])
    assert (whole.estimate[3], whole.verdict[3]) == (0, "undecided")


@pytest.mark.parametrize("precision", [float, np.float32])
@pytest.mark.parametrize("shared", [False, True])
def test_an_objective_that_ignores_its_seed_proves_nothing(precision, shared):
    table = study(lambda **cell: float(precision(0.5 + planted(**cell))), 5, 0, shared=shared)
    found = judged(table, Scale("y", margin=0.005))
    assert found.estimate[3] == pytest.approx(-0.02, abs=1e-6)
    assert found.ci_low.isna().all() and set(found.verdict) == {"undecided"}


@pytest.mark.parametrize(
    ("metric", "more", "reach"), [("acc", {}, 100), ("val/Top-1", {}, 100), ("y", {"range": [0, 90]}, 90)]
)
def test_no_interval_goes_beyond_the_range(metric, more, reach):
    scores = {(0, False): 50, (1, False): 80, (0, True): 85, (1, True): 55}
    table = study(lambda seed, b: scores[seed, b], 2, 0, shared=True, factors=SWITCH)
    space = Space(factors=SWITCH, metric={"select": metric, "mode": "max", **more})
    row = judged(table, replace(scales.scale(space, Meanings(), metric, table.values("y")), metric="y")).iloc[0]
    assert (row.ci_low, row.ci_high) == (-reach, reach)


def test_a_dominant_interaction_splits_its_main_effect():
    table = study(lambda seed, a, b, c: b * (0.2 - 0.24 * c) + 0.1 * (a == "y") * (1 + 0.2 * b), 5, 0.002)
    assert list(judged(table).depends_on[:4]) == ["", "", "c", "b"]
    parts = effects(table, SCALE).mains[2].parts
    assert [part.verdict for part in parts] == ["better", "worse"]
    assert [part.estimate for part in parts] == pytest.approx([0.2 + 0.02 / 3, -0.04 + 0.02 / 3], abs=0.003)


def test_effects_are_given_within_each_condition_and_the_condition_gets_no_verdict():
    def score(seed, a, b, c):
        return 0.05 * b * {"x": 1, "y": -1, "z": 0}[a] + (a == "z")

    table = study(score, 6, 0.002, shared=True, conditions=["a"])
    within = effects(table, SCALE).by_condition
    assert [effect.verdict for effect in within[:3]] == ["better", "worse", "undecided"]
    by_seed = rows(table).query("a == 'y'").pivot_table("y", "seed", "b")
    assert within[1].p_value == pytest.approx(stats.ttest_rel(by_seed[True], by_seed[False]).pvalue)
    assert {effect.term for effect in within} == {((1, 1),), ((2, 1),)}
    found = judged(table)
    assert set(found.verdict[found.term.str.contains("a")]) == {"no verdict"} and found.p_value[:2].isna().all()


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("shared", [False, True])
def test_a_fractional_design_recovers_main_effects_beside_an_interaction(lost, shared):
    sizes = dict(zip("abcdefghij", np.linspace(-0.09, 0.09, 10), strict=True))

    def score(seed, **levels):
        return sum(sizes[name] * on for name, on in levels.items()) + 0.5 * levels["a"] * levels["b"]

    def keep(cell, seed):
        return seed + sum(cell.values()) >= lost

    factors = {name: [False, True] for name in sizes}
    table = study(score, 4, 0.002, shared=shared, factors=factors, fractional=True, keep=keep)
    found, truth = judged(table), [size + 0.25 * (name in "ab") for name, size in sizes.items()]
    assert len(table.runs) == 32 * 4 - lost
    assert list(found.estimate[:10]) == pytest.approx(truth, abs=0.002)
    assert (found.verdict[0], found.verdict[2]) == ("better", "worse")
    groups = Space(factors=factors, design="fractional").fraction.aliases()
    assert {":".join(pair) for group in groups for pair in group} <= set(found.term[found.estimate.isna()])
