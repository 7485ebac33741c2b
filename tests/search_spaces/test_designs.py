"""Which cells a space has."""

import itertools

import numpy as np
import pytest

from search_spaces import SpaceError
from search_spaces._space.arguments import selection
from search_spaces._space.model import validate


def space(switches=0, factors=None, **more):
    return validate({"factors": {f"f{i}": [False, True] for i in range(switches)} | (factors or {}), **more}, "space")


@pytest.mark.parametrize(
    ("switches", "size"),
    [(4, 8), *((n, 16) for n in range(5, 9)), *((n, 32) for n in range(9, 17)), (17, 64), (33, 128)],
)
def test_a_fraction_keeps_main_effects_clear_of_each_other_and_of_all_pairs(switches, size):
    found = space(switches, design="fractional")
    signs = np.array([[1 if level else -1 for level in cell.values()] for cell in found.cells()])
    pairs = {(f"f{a}", f"f{b}"): signs[:, a] * signs[:, b] for a, b in itertools.combinations(range(switches), 2)}
    assert len(np.unique(signs, axis=0)) == len(signs) == size and (signs[0] == -1).all()
    assert not signs.sum(0).any() and (signs.T @ signs == size * np.eye(switches)).all()
    assert not (np.array(list(pairs.values())) @ signs).any()

    mixed = {(p, q) for p, q in itertools.combinations(pairs, 2) if pairs[p] @ pairs[q]}
    assert mixed == {two for group in found.fraction.aliases() for two in itertools.combinations(map(tuple, group), 2)}
    assert bool(mixed) == (switches != 5), "five factors get resolution V"


def test_conditions_and_factors_with_more_levels_are_crossed_with_the_fraction():
    cells = space(4, {"three": [1, 2, 3], "shots": [1, 5]}, design="fractional", conditions="shots").cells()
    assert len(cells) == 8 * 3 * 2 and len({tuple(cell.values())[:4] for cell in cells}) == 8


@pytest.mark.parametrize(
    ("switches", "more", "message"),
    [(3, {}, "needs 4 to 128"), (5, {"most_changes": 1}, "balance"), (5, {"exclude": [{"f0": True}]}, "balance")],
)
def test_a_fraction_is_refused_where_it_cannot_apply(switches, more, message):
    with pytest.raises(SpaceError, match=message):
        space(switches, design="fractional", **more)


@pytest.mark.parametrize("most", [1, 2, 9])
def test_most_changes_keeps_the_cells_and_the_order_of_a_filtered_grid(most):
    factors = {"a": [0, 1, 2], "b": [0], "c": [0, 1], "d": [0, 1, 2, 3]}
    grid = [row for row in itertools.product(*factors.values()) if np.count_nonzero(row) <= most]
    assert [tuple(cell.values()) for cell in space(0, factors, most_changes=most).cells()] == grid


def test_the_limit_counts_the_cells_that_most_changes_keeps():
    assert len(space(17, most_changes=1).cells()) == 18 and len(space(60, most_changes=2).cells()) == 1831
    with pytest.raises(SpaceError, match="past the limit"):
        space(60, most_changes=30)


def test_a_level_may_be_a_list_and_in_a_rule_a_list_means_any_of_these():
    factors = {"layers": [[], [64], [64, 64], 64]}
    assert [c["layers"] for c in space(0, factors, exclude=[{"layers": [[64], 64]}]).cells()] == [[], [64, 64]]
    assert selection(space(0, factors), ["layers=[64,64], []"]) == {"layers": [[64, 64], []]}
    for level in ([], [32, 32]):
        with pytest.raises(SpaceError, match=r"any of these levels.*write \[\["):
            space(0, {"layers": [[], [32, 32]]}, exclude=[{"layers": level}])
