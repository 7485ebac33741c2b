"""A study's ranges and pace, and the samplers with which it searches alone. All are pure functions."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from fewsweep_io.errors import InputError
from orchestrator._storage.ids import digest
from orchestrator._storage.records import Record, Settings
from search_spaces import MAX_TRIALS, Metric, Param, Tune

Params = Mapping[str, Param]
Trials = Sequence[tuple[Settings, Record]]

_STARTUP = 10
_IN_FLIGHT = 128  # trials. Twice the slots of a large cluster, since one slow trial holds back the next round


def _at(param: Param, share: float) -> Any:
    """The value `share` of the way through a range, in its own scale, with an equal part for each integer."""
    if param.choices is not None:
        return param.choices[min(int(share * len(param.choices)), len(param.choices) - 1)]
    low, high = (param.low - 0.5, param.high + 0.5) if param.integer else (param.low, param.high)
    value = low * (high / low) ** share if param.log else low + (high - low) * share
    # Rounded, so that the last bit of a platform's pow() stays out of run ids.
    value = round(value) if param.integer else float(f"{value:.12g}")
    return type(value)(min(max(value, param.low), param.high))


def default(param: Param) -> Any:
    if param.default is not None:
        return param.default
    return param.choices[0] if param.choices is not None else _at(param, 0.5)


def extremes(params: Params) -> list[Settings]:
    """Points that together hold every bound and every choice."""
    ends = {name: param.choices or [param.low, param.high] for name, param in params.items()}
    count = max(map(len, ends.values()), default=0)
    return [{name: values[min(index, len(values) - 1)] for name, values in ends.items()} for index in range(count)]


def _axis(param: Param) -> list[Any]:
    return param.choices if param.choices is not None else _spaced(param.low, param.high, param.log, param.points)


@lru_cache(maxsize=256, typed=True)
def _spaced(low: float, high: float, log: bool, points: int) -> list[Any]:
    real = Param(low=float(low), high=float(high), log=log)
    values = [_at(real, index / (points - 1)) for index in range(points)]
    return list(dict.fromkeys(map(round, values) if isinstance(low, int) and isinstance(high, int) else values))


def trial_count(params: Params, tune: Tune) -> int:
    if tune.sampler != "grid":
        return tune.trials
    size = 1
    for done, param in enumerate(params.values(), 1):
        size *= len(_axis(param))
        if size > MAX_TRIALS or (done == len(params) and size > tune.trials):
            amount = f"{size:,}" if done == len(params) else f"at least {size:,}"
            raise InputError(
                f"The grid has {amount} points, but tune.trials is {tune.trials}. Raise it, or lower `points`."
            )
    return size


def paced(tune: Tune, studies: int, parameters: int) -> Tune:
    """With `startup_trials` and `parallel` filled in, for so many studies that are tuned together."""
    if tune.sampler != "gp":
        return tune.model_copy(update={"startup_trials": _startup(tune)})
    # Enough at once to keep the slots busy, while a third of a study's trials at most go without news of each other.
    parallel = tune.parallel or max(2, min(-(-_IN_FLIGHT // studies), tune.trials // 3))
    startup = min(max(2, -(-(3 * parameters + 3) // studies)), _STARTUP, -(-tune.trials // 2))
    return tune.model_copy(update={"parallel": parallel, "startup_trials": tune.startup_trials or startup})


def _startup(tune: Tune) -> int:
    return tune.startup_trials or _STARTUP


def _learns(tune: Tune) -> bool:
    return tune.sampler in ("gp", "tpe") or tune.prune


def identity(params: Params, tune: Tune, metric: Metric) -> dict[str, Any]:
    """All that decides a study's proposals. The number of trials does not, so a study can be extended."""
    ranges = {
        name: _axis(p) if tune.sampler == "grid" else [p.low, p.high, p.integer, p.log, p.choices, p.default]
        for name, p in params.items()
    }
    pace = [] if tune.sampler == "gp" else [_startup(tune), tune.parallel or 1]  # its proposals say what they knew
    learning = [metric.select, metric.mode, *pace, tune.prune]
    return {"params": ranges, "sampler": tune.sampler, "seed": tune.seed, "learning": _learns(tune) and learning}


def awaited(number: int, tune: Tune) -> int:
    """How many of the first trials must be finished before this one starts."""
    if not _learns(tune):
        return 0 if tune.parallel is None else max(0, number - tune.parallel + 1)
    return max(number - (tune.parallel or 1) + 1, _startup(tune) if number >= _startup(tune) else 0)


def learns(number: int, tune: Tune) -> bool:
    """Whether this trial depends on the results of earlier ones."""
    return _learns(tune) and number >= _startup(tune)


def propose(draws: object, params: Params, tune: Tune, metric: Metric, number: int, history: Trials) -> Settings:
    """The parameters of trial `number`. `history` holds the trials that it `awaited`.

    Studies with equal `draws` get the same random numbers, parameter by parameter. So two levels try the same values
    of the parameters that both have, and the luck of the draw does not pass for an effect.
    """
    names = sorted(params)
    if tune.sampler == "grid":
        point = {}
        for name in reversed(names):
            number, index = divmod(number, len(axis := _axis(params[name])))
            point[name] = axis[index]
        return point
    if tune.sampler == "quasi_random":
        shares = _sobol(sorted({*tune.params, *names}), tune.seed, number)
    elif tune.sampler == "random" or number < _startup(tune):
        shares = {name: random.Random(digest([draws, name, number])).random() for name in names}
    else:
        return _tpe(random.Random(digest([draws, number])).getrandbits(32), params, metric, history)
    point = {name: _at(params[name], shares[name]) for name in names}
    if tune.sampler == "tpe" and number == 0:
        point |= {name: param.default for name, param in params.items() if param.default is not None}
    return point


def _sobol(names: list[str], seed: int, number: int) -> dict[str, float]:
    """Each of the space's parameters has its own dimension, whichever of them a study tunes."""
    from scipy.stats import qmc

    engine = qmc.Sobol(len(names), rng=seed)
    shares = (engine.fast_forward(number) if number else engine).random(1)[0]
    return dict(zip(names, shares.tolist(), strict=True))


def _tpe(seed: int, params: Params, metric: Metric, history: Trials) -> Settings:
    """A study is rebuilt for each proposal: one that lives on would depend on the order of completion."""
    import optuna

    from orchestrator._search.optuna_terms import Terms

    terms, sampler = Terms(params, metric), optuna.samplers.TPESampler(seed=seed, n_startup_trials=0)
    study = optuna.create_study(direction=terms.direction, sampler=sampler)
    study.add_trials([terms.trial(point, record, penalise=True) for point, record in history])
    return terms.point(study.ask(terms.distributions).params)


def best(metric: Metric, history: Trials) -> Settings | None:
    """The parameters of the best finished trial; the earliest among equals."""
    sign = -1 if metric.mode == "max" else 1
    scored = [(sign * score, params) for params, run in history if (score := run.score(metric.select)) is not None]
    return min(scored, key=lambda trial: trial[0])[1] if scored else None


def beyond(param: Param, end: str) -> Any:
    """A value just outside this end of a range."""
    bound, step = (param.low, -1) if end == "low" else (param.high, 1)
    if param.integer:
        return bound + step
    return bound * 1.01**step if param.log else bound + step * (param.high - param.low) / 100
