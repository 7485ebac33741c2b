"""The cells of a study, cut from a table."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from benchmarks.tuning.problems import PROBLEMS, SWITCH, product
from benchmarks.tuning.tables import Cell, cells
from search_spaces import Param


def part(table: str, factors: int, rng: np.random.Generator) -> list[Cell]:
    """So many of its factors vary. The others keep a level that is drawn at random."""
    all_factors = PROBLEMS[table].factors
    held = {
        name: all_factors[name][rng.integers(len(all_factors[name]))]
        for name in rng.permutation(list(all_factors))[factors:]
    }
    return [cell for cell in cells(table) if held.items() <= cell.levels.items()]


def unrelated(table: str, rng: np.random.Generator) -> list[Cell]:
    """Eight cells whose best parameters lie anywhere."""
    whole = [cell for cell in cells(table) if len(cell.params) == len(PROBLEMS[table].axes)]
    grid = product(dict.fromkeys("abc", SWITCH))
    return [replace(whole[rng.integers(len(whole))].scrambled(rng), levels=levels) for levels in grid]


def moved(table: str, factors: int, rng: np.random.Generator) -> list[Cell]:
    """With a first factor that divides the best learning rate by 4, and changes nothing else."""
    rates = PROBLEMS[table].axes["lr"]
    shift = round(np.log(4) / np.log(rates[1] / rates[0]))
    while True:
        pairs = [[cell.window(start, len(rates) - shift) for start in (0, shift)] for cell in part(table, factors, rng)]
        if all(first.means.max() == second.means.max() for first, second in pairs):  # both hold the optimum
            return [
                replace(cell, levels={"moved": on, **cell.levels})
                for on in SWITCH
                for cell in (pair[on] for pair in pairs)
            ]


def bowls(parameters: int, rng: np.random.Generator) -> list[Cell]:
    """No real trainings: two parabolas of one height with their tops anywhere, and little noise. All doubt is luck."""
    axis, names = np.linspace(0, 1, 41), "xyz"[:parameters]
    grid = np.stack(np.meshgrid(*[axis] * parameters, indexing="ij"), -1)
    found = []
    for on in SWITCH:
        means = 90 - 40 * np.square(grid - rng.choice(axis[4:-4], parameters)).sum(-1)
        noise = rng.normal(0, 0.1, (*means.shape, 8, 2))
        runs = means[..., None, None] + noise - noise.mean(-2, keepdims=True)
        found.append(Cell({"moved": on}, dict.fromkeys(names, Param(low=0.0, high=1.0)), runs))
    return found
