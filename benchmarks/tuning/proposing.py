"""What the model costs the driver once it has many trials behind it."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from benchmarks.tuning.tables import cells
from orchestrator._search import beliefs, joint
from orchestrator._search.surface import Searched, Surface
from orchestrator._search.trials import Trial


def seconds(count: int, trials: int) -> tuple[float, float, float]:
    """CPU time for one proposal, for all choices, and for the doubt about them. Five parameters are tuned.

    A proposal's is the mean over the next rounds, of at least 200 trials in all.
    """
    table, rng = cells("five-parameters"), np.random.default_rng(0)
    levels = [
        {f"f{bit}": index >> bit & 1 for bit in range(max(1, (count - 1).bit_length()))} for index in range(count)
    ]
    studies = [Searched(str(index), own, table[0].params, []) for index, own in enumerate(levels)]
    keys, coordinates = {study.key for study in studies}, Surface(studies).coordinates

    def trial(study: Searched, params: dict[str, object]) -> Trial:
        score = table[int(study.key) % len(table)].run(params, seed := int(rng.integers(4)))[-2]
        return Trial(params, seed, None if np.isnan(score) else score)

    def with_random_trials(study: Searched) -> Searched:
        points = coordinates.spread(study.params, rng.random((-(-trials // count), len(study.params))))
        return replace(study, trials=[trial(study, coordinates.values(study.params, point)) for point in points])

    studies, rounds = list(map(with_random_trials, studies)), -(-200 // count)
    times = [time.process_time()]
    for number in range(rounds):
        found = joint.next_round(studies, {}, {}, keys, number, lambda *_: True)
        studies = [replace(study, trials=[*study.trials, trial(study, found[study.key])]) for study in studies]
    times.append(time.process_time())
    chosen = joint.choices(studies, keys, lambda *_: True)
    times.append(time.process_time())
    beliefs.shortfalls(Surface(studies), chosen)
    proposing, choosing, judging = np.diff([*times, time.process_time()])
    return proposing / (rounds * count), choosing, judging
