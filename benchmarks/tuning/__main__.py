"""The tables of docs/tuning.md. Scores are accuracies in percent.

python -m benchmarks.tuning [--only shortfall claims pruning speed slots] [--share 0.1]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks.tuning import proposing, worlds
from benchmarks.tuning.problems import PROBLEMS
from benchmarks.tuning.references import optuna_shortfalls
from benchmarks.tuning.sweeps import Swept, space_of
from benchmarks.tuning.tables import Cell, cells
from orchestrator._statistics.effects import Effect
from orchestrator._statistics.verdicts import BETTER, CLAIMS

Rows = Iterator[Sequence[object]]
_GAIN = 2  # points: a real effect


def _numbers(count: int, share: float) -> Iterator[tuple[int, np.random.Generator]]:
    return ((number, np.random.default_rng(number)) for number in range(max(2, round(count * share))))


def _swept(
    world: Sequence[Cell],
    number: int,
    repeat: Sequence[str] = (),
    slots: int = 1,
    distinct: bool = False,
    **tune: object,
) -> Swept:
    return Swept(world, space_of(world, number, {"trials": 10} | tune, repeat=list(repeat)), slots, distinct)


def _mean(values: Sequence[float]) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.2f}"


def shortfall(share: float) -> Rows:
    yield "table", "cells", "parameters", "sweeps", "together, 10", "Optuna, 10", "Optuna, 30"
    for apart in (False, True):
        for name, problem in PROBLEMS.items():
            found = []
            for number, rng in _numbers(24 if apart else max(4, 200 // len(problem.cells())), share):
                world = worlds.unrelated(name, rng) if apart else cells(name)
                found.append([np.mean(_swept(world, number).shortfalls), *optuna_shortfalls(world, number, (10, 30))])
            title = f"{name}, unrelated" if apart else name
            yield title, len(world), len(problem.axes), len(found), *map(_mean, np.transpose(found))


def claims_row(name: str, factors: int, count: int, share: float, distinct: bool = False) -> Sequence[object]:
    """A real effect is a constant, so the same sweep shows how both would be judged."""

    def rates(pairs: Sequence[tuple[Effect, Effect]]) -> str:
        false = np.mean([null.verdict in CLAIMS for null, _ in pairs])
        missed = np.mean([null.ci_low > 0 or null.ci_high < 0 for null, _ in pairs])
        return f"{false:.1%} / {missed:.1%} / {np.mean([real.verdict == BETTER for _, real in pairs]):.0%}"

    def both(swept: Swept, with_luck: bool = True) -> tuple[Effect, Effect]:
        return swept.mains(with_luck)[0], swept.mains(with_luck, _GAIN)[0]

    ignored, covered, repeated = [], [], []
    for number, rng in _numbers(count, share):
        world = worlds.moved(name, factors, rng) if name in PROBLEMS else worlds.bowls(factors, rng)
        ignored.append(both(swept := _swept(world, number, distinct=distinct), False))
        covered.append(both(swept))
        if number % 3 == 0:  # it costs three times as much
            repeated.append(both(_swept(world, number, ["tuning"], distinct=distinct)))
    title = f"{name}, distinct trainings" if distinct else name
    return title, len(world), len(covered), rates(ignored), rates(covered), rates(repeated)


def claims(share: float) -> Rows:
    yield "table", "cells", "sweeps", "luck left out", "the default", "`repeat: [tuning]`"
    for name in PROBLEMS:
        yield from (claims_row(name, factors, 200 // (1 + factors // 2), share) for factors in (0, 2))
    yield claims_row("few-shot", 2, 100, share, distinct=True)
    yield from (claims_row(f"parabolas in {count} parameters", count, 100, share) for count in (1, 3))


def pruning(share: float) -> Rows:
    yield "table", "sweeps", "tuning saved", "shortfall without", "with", "verdicts that differ", "by other seeds"
    for name in PROBLEMS:
        saved, short, differ, by_luck = [], [], [], []
        for number, rng in _numbers(20, share):
            world = worlds.part(name, 3, rng)
            whole, pruned, other = (_swept(world, number, **t) for t in ({}, {"prune": True}, {"seed": 999 + number}))
            saved.append(1 - pruned.tuning_work / whole.tuning_work)
            short.append([np.mean(swept.shortfalls) for swept in (whole, pruned)])
            verdicts = np.array([[effect.verdict for effect in swept.mains()] for swept in (whole, pruned, other)])
            differ += list(verdicts[0] != verdicts[1])
            by_luck += list(verdicts[0] != verdicts[2])
        counts = (f"{sum(found)} of {len(found)}" for found in (differ, by_luck))
        yield name, len(saved), f"{np.mean(saved):.0%}", *map(_mean, np.transpose(short)), *counts


def slots(share: float) -> Rows:
    yield "cells", "trials a cell", "share of 64 slots that are busy while tuning"
    for factors, trials in ((2, 10), (4, 10), (4, 30), (5, 10), (6, 10)):
        world = worlds.part("many-cells", factors, np.random.default_rng(1))
        swept = _swept(world, 0, slots=64, trials=trials)
        yield len(world), trials, f"{swept.busy_in_tuning / swept.tuning_time / 64:.0%}"


def speed(share: float) -> Rows:
    yield "cells", "finished trials", "seconds a proposal", "to choose for all", "to judge the luck"
    for count, trials in ((96, 1000), (4, 1000), (1, 1000), (96, 10_000), (1000, 10_000), (4, 10_000)):
        yield count, f"{trials:,}", *(f"{seconds:.3f}" for seconds in proposing.seconds(count, trials))


TABLES: dict[str, Callable[[float], Rows]] = {t.__name__: t for t in (shortfall, claims, pruning, slots, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--share", type=float, default=1, help="of the usual number of sweeps")
    args = parser.parse_args()
    for name in args.only:
        for row in TABLES[name](args.share):
            print("|", " | ".join(map(str, row)), "|", flush=True)
        print()


if __name__ == "__main__":
    main()
