"""The estimates against textbook fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from orchestrator._statistics.evidence import Evidence
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.weightstats import ttost_paired

from tests.orchestrator.statistics.studies import judged, table


def planted(seed, a, b, c):
    return 0.1 * np.sin(seed) + 0.03 * (a == "y") + 0.05 * b - 0.02 * c + 0.02 * (a == "y") * b


def runs(evidence):
    return pd.DataFrame({**run["levels"], "seed": run["seed"], **run["metrics"]} for run in evidence.finals)


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_effects_are_the_paired_t_test_from_two_seeds_up(seeds):
    evidence = judged(planted, seeds)
    found, by_seed = evidence.effects.averaged.frame, runs(evidence).pivot_table("y", "seed", "a")
    expected, row = stats.ttest_rel(by_seed["z"], by_seed["x"]), found.iloc[1]
    assert (row.term, row.level, row.reference, row.method, row.n) == ("a", "z", "x", "paired t", seeds)
    assert [row.p_value, row.ci_low, row.ci_high] == pytest.approx([expected.pvalue, *expected.confidence_interval()])
    assert (row.paired_ci_low, row.paired_ci_high) == (row.ci_low, row.ci_high)

    by_seed = runs(evidence).pivot_table("y", "seed", ["b", "c"])
    both = by_seed[True, True] - by_seed[True, False] - by_seed[False, True] + by_seed[False, False]
    assert found.p_value.iloc[-1] == pytest.approx(stats.ttest_1samp(both, 0).pvalue)
    for family, share in ((found[:4], 0.8), (found[4:], 0.2)):
        assert list(family.p_holm) == pytest.approx(multipletests(family.p_value, method="holm")[1])
        assert list(family.p_adjusted) == pytest.approx(list(np.minimum(1, family.p_holm / share)))


def test_the_pooled_extra_is_the_randomised_block_analysis():
    evidence = judged(planted, 3)
    fit = smf.ols("y ~ C(a, Sum) * C(b) * C(c) + C(seed)", runs(evidence)).fit()
    row = evidence.effects.averaged.frame.iloc[-1]
    expected = fit.conf_int().loc["C(b)[T.True]:C(c)[T.True]"]
    assert [row.pooled_ci_low, row.pooled_ci_high] == pytest.approx(list(expected))


def test_one_seed_gives_screening_intervals_and_decides_nothing():
    evidence = judged(planted, 1, noise=0.001)
    fit = smf.ols("y ~ (C(a, Sum) + C(b) + C(c, Sum)) ** 2", runs(evidence)).fit()
    found = evidence.effects.averaged.frame
    assert [found.ci_low[2], found.ci_high[2]] == pytest.approx(list(fit.conf_int().loc["C(b)[T.True]"]))
    assert found.p_holm.isna().all() and found.paired_ci_low.isna().all()
    assert set(found.method) == {"screening"} and set(found.verdict) == {"undecided"}


def test_verdicts_follow_the_direction_and_the_margin():
    assert list(table(planted, 8, 0.002).verdict[:4]) == ["better", "undecided", "better", "worse"]
    assert list(table(planted, 8, 0.002, margin=0.005).verdict[:4]) == ["better", "negligible", "better", "worse"]
    assert list(table(planted, 8, 0.002, margin=0.03).verdict[:4]) == ["better", "negligible", "better", "negligible"]
    lower = judged(planted, 8, 0.002)
    assert list(Evidence(lower.space, {}, lower.finals, "y", "min").effects.mains.frame.verdict[2:]) == [
        "worse",
        "better",
    ]


@pytest.mark.parametrize("rng", range(6))
def test_negligible_is_the_equivalence_test(rng):
    evidence = judged(lambda **_: 0, 6, factors={"b": [False, True]}, margin=0.02, rng=rng)
    by_seed = runs(evidence).pivot_table("y", "seed", "b")
    equivalent = ttost_paired(by_seed[True], by_seed[False], -0.02, 0.02)[0] < 0.025
    assert (evidence.effects.mains.frame.verdict.item() == "negligible") == equivalent


def test_the_seeds_needed_give_80_percent_power():
    gaps = [0.01, 0.05, 0.09]
    row = table(lambda seed, b: b * gaps[seed], 3, 0, factors={"b": [False, True]}).iloc[0]
    needed = TTestPower().solve_power(np.mean(gaps) / np.std(gaps, ddof=1), alpha=0.05, power=0.8)
    assert (row.verdict, row.seeds_needed) == ("undecided", np.ceil(needed))


def test_only_matched_cells_are_compared():
    def keep(levels, seed):
        return not (levels["a"] == "z" and levels["b"] and (not levels["c"] or seed == 1))

    found = table(lambda seed, a, b, c: 10 * (a == "z") + 0.05 * b, 3, keep=keep)
    b, z_with_b = found.iloc[2], found.iloc[5]
    assert (b.matched, b.possible, b.n) == (4, 6, 3) and b.estimate == pytest.approx(0.05, abs=0.02)
    assert (z_with_b.matched, z_with_b.verdict) == (0, "undecided") and np.isnan(z_with_b.estimate)


def test_a_seed_that_has_hardly_begun_is_left_out():
    begun = table(planted, 4, keep=lambda levels, seed: seed < 3 or (levels["a"] == "x" and not levels["b"]))
    pd.testing.assert_frame_equal(begun, table(planted, 4, keep=lambda levels, seed: seed < 3))


def test_cells_that_share_their_runs_count_once():
    half = judged(planted, 3, keep=lambda levels, seed: not levels["c"])
    twins = [{**run, "levels": {**run["levels"], "c": True}} for run in half.finals]
    whole = Evidence(half.space, {}, [*half.finals, *twins], "y").effects.mains.frame
    columns = ["estimate", "ci_low", "ci_high", "p_value", "pooled_ci_low"]
    pd.testing.assert_frame_equal(whole[columns][:3], half.effects.mains.frame[columns][:3])
    assert (whole.estimate[3], whole.verdict[3]) == (0, "undecided")


@pytest.mark.parametrize("precision", [float, np.float32])
def test_an_objective_that_ignores_its_seed_proves_nothing(precision):
    found = table(lambda **cell: float(precision(0.5 + planted(**cell))), 5, 0, margin=0.005)
    assert found.estimate[3] == pytest.approx(-0.02, abs=1e-6)
    assert found.ci_low.isna().all() and set(found.verdict) == {"undecided"}


@pytest.mark.parametrize(
    ("metric", "space", "reach"), [("acc", {}, 100), ("val/Top-1", {}, 100), ("y", {"range": [0, 90]}, 90)]
)
def test_no_interval_goes_beyond_the_range(metric, space, reach):
    scores = {(0, False): 50, (1, False): 80, (0, True): 85, (1, True): 55}
    evidence = judged(lambda seed, b: scores[seed, b], 2, 0, metric=metric, factors={"b": [False, True]})
    ranged = evidence.space.model_copy(update={"metric": evidence.space.metric.model_copy(update=space)})
    row = Evidence(ranged, {}, evidence.finals, metric).effects.mains.frame.iloc[0]
    assert (row.ci_low, row.ci_high) == (-reach, reach)


def test_a_dominant_interaction_splits_its_main_effect():
    effects = judged(lambda seed, a, b, c: b * (0.2 - 0.24 * c) + 0.1 * (a == "y") * (1 + 0.2 * b), 5, 0.002).effects
    assert list(effects.averaged.frame.depends_on[:4]) == ["", "", "c", "b"]
    split = effects.dependent[((1, 1),)].frame
    assert list(split.verdict) == ["better", "worse"]
    assert list(split.estimate) == pytest.approx([0.2 + 0.02 / 3, -0.04 + 0.02 / 3], abs=0.003)


def test_effects_are_given_within_each_condition():
    evidence = judged(lambda seed, a, b, c: 0.05 * b * {"x": 1, "y": -1, "z": 0}[a], 6, 0.002, conditions=["a"])
    found = evidence.effects.by_condition.frame.query("term == 'b'")
    assert dict(zip(found.condition, found.verdict, strict=True)) == {
        "a=x": "better",
        "a=y": "worse",
        "a=z": "undecided",
    }
    by_seed = runs(evidence).query("a == 'y'").pivot_table("y", "seed", "b")
    assert found.p_value.iloc[1] == pytest.approx(stats.ttest_rel(by_seed[True], by_seed[False]).pvalue)
    assert set(evidence.effects.by_condition.frame.term) == {"b", "c"}


@pytest.mark.parametrize("lost", [0, 1])
def test_a_fractional_design_recovers_main_effects_beside_an_interaction(lost):
    sizes = dict(zip("abcdefghij", np.linspace(-0.09, 0.09, 10), strict=True))

    def score(seed, **levels):
        return sum(sizes[name] * on for name, on in levels.items()) + 0.5 * levels["a"] * levels["b"]

    factors = {name: [False, True] for name in sizes}
    evidence = judged(
        score, 4, 0.002, factors=factors, design="fractional", keep=lambda cell, seed: seed + sum(cell.values()) >= lost
    )
    found, truth = evidence.effects.averaged.frame, [size + 0.25 * (name in "ab") for name, size in sizes.items()]
    assert (len(evidence.block.codes), len(evidence.block.seeds)) == (32, 4 - lost)
    assert list(found.estimate[:10]) == pytest.approx(truth, abs=0.002)
    assert (found.verdict[0], found.verdict[2]) == ("better", "worse")
    aliased = {":".join(pair) for group in evidence.space.fraction.describe()["aliases"] for pair in group}
    assert aliased <= set(found.term[found.estimate.isna()])
