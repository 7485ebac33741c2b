"""What an objective may tell a sweep beyond `train(settings, run)`.

A hook is an optional attribute of the objective. On a plain function it looks like this:

    def train(settings, run): ...

    train.revision = 2
    train.scoring_settings = ["beam_size"]

`Hooks` lists them all. In the planning hooks and in `export`, a `ValueError` means bad input: the command shows its
message, and exits with status 2.
"""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

__all__ = ["Hooks"]

_Settings = dict[str, Any]


def _nothing(*_: object) -> Any:
    return None


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """Every hook, with its type and its default. Later releases may add more."""

    # Which stored runs still count.

    revision: Any = 0
    """Raise it to do every run again, as after a change that lies outside the project's files."""
    neutral: Mapping[str, Any] = field(default_factory=dict)
    """`{setting: value}` for settings that were added later, with the value that behaves as before. That value stays
    out of run ids, so stored runs are kept."""

    # What each setting is for. No setting of the first three lists can be tuned.

    data_settings: Sequence[str] = ()
    """The settings that `prepare` depends on. It is called once for each combination of their values."""
    split_settings: Sequence[str] = ()
    """The settings that change what is held out. One that is a factor must be in `tune.per`."""
    split_seed: str = ""
    """The name of the integer setting that chooses the split. Under `repeat: [split]`, replicate n gets n plus the
    value that the space fixes, if any."""
    scoring_settings: Sequence[str] = ()
    """The settings that change how a model is scored. Final runs that differ only in these can share one training."""
    scoring_methods: Sequence[str] = ()
    """Those of `scoring_settings` that are part of the method, such as test-time augmentation. They get verdicts. The
    others change the test, and so only set a condition."""
    setting_types: Mapping[str, type] = field(default_factory=dict)
    """`{setting: bool, int, float or str}`, for the columns of results.parquet."""

    # What each metric means.

    margins: Mapping[str, float] = field(default_factory=dict)
    """`{metric: size}`. An effect that is shown to be smaller than this is called negligible. A space's own `margin`
    wins."""
    ranges: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """`{metric: (low, high)}`, the values that a metric can take. Either end may be None. No interval is shown beyond
    them. A space's own `metric.range` wins."""
    half_widths: Mapping[str, str] = field(default_factory=dict)
    """`{"acc": "acc_ci"}` says that the metric `acc_ci` is half the width of one run's own 95% interval for `acc`, such
    as the one over test episodes. Tables show it apart from the interval over seeds. It decides nothing."""
    labels: Mapping[str, Any] = field(default_factory=dict)
    """How the report speaks of factors, levels, parameters and metrics, in the form of a space's `labels`:
    `{"lr": {"name": "Learning rate", "meaning": "Adam's step size"}}`. A space's own labels win."""

    # Planning, before any run starts. `facts` is what `prepare` returned under that key.

    prepare: Callable[[str | None, _Settings], Mapping[str, Any]] | None = None
    """`prepare(data, settings)` gets the text of `--data`. It returns a dict with a `fingerprint`, which must differ
    whenever the prepared data does. Optional keys: `path` (copied to other nodes), `name`, `facts`, `notes`,
    `synthetic`, and `warnings`, which are shown beside the results."""
    adapt: Callable[[dict[str, _Settings], _Settings, Any], dict[str, _Settings]] = lambda params, *_: params
    """`adapt(params, settings, facts)` returns the parameters, as dicts by name, with bounds that fit the data."""
    resolve: Callable[[_Settings, Any], _Settings] = lambda settings, _: settings
    """`resolve(settings, facts)` returns the settings that apply, with defaults filled in. These enter the run's id and
    reach the objective. Planning tries it with all parameters at their defaults, at their lower and at their upper
    bounds."""
    impossible: Callable[[Any], Iterable[tuple[str, Any, str]]] = lambda _: ()
    """`impossible(facts)` yields `(factor, level, reason)` for levels that the data rules out. Built-in spaces drop
    them, unless `--only` names them."""
    incompatible: Callable[[_Settings], str | None] = _nothing
    """`incompatible(settings)` returns why a cell's settings do not go together, or None if they do. The reason
    completes "... are left out, since". It gets the settings as the space gives them, before `prepare` and `resolve`,
    and without the tuned parameters. Planning drops such cells and says why. It refuses a sweep that has no other."""
    align: Callable[[list[_Settings], Any], tuple[Sequence[_Settings], Iterable[str]]] | None = None
    """`align(cells, facts)` makes the cells that will be compared take the same test.

    Say that a 1-shot cell can score 12 test classes, and a 5-shot cell only 7 of them. Then `align` returns
    `([{"min_class_size": 6}, {}], ["5 test classes are left out of every cell: ..."])`.

    `cells` holds the resolved settings of all the cells on one dataset, whatever `--only` keeps. The result is a dict
    of settings to add for each cell, in the same order, and notes that name what is left out. Add only settings from
    `scoring_settings`, and `{}` for a cell whose test stays as it is: that cell keeps its stored runs. Cells that
    differ in `split_settings` hold out different things, so align each such group by itself.

    The additions reach final runs alone, through `resolve`. So no tuning is repeated, and a stored shared training is
    only scored again."""
    check: Callable[[_Settings], Iterable[str] | None] | None = None
    """`check(settings)` examines a cell's resolved settings before a sweep, and in `--dry-run`. It raises `ValueError`
    where a score would be wrong, and yields a warning for anything less. It is called for every cell that `--only`
    keeps, and for every choice of a tuned parameter, so cache what is slow. Equal warnings are shown once."""
    check_metric: Callable[[str, _Settings], None] = _nothing
    """`check_metric(name, settings)` raises `ValueError` if a cell with these resolved settings cannot give a metric
    that the space selects on or reports."""
    unused: Callable[[list[str]], None] = _nothing
    """`unused(names)` is told the settings that `resolve` kept in no cell, and may refuse them."""
    modules: Callable[[_Settings], Iterable[tuple[Path, str]]] = lambda _: ()
    """`modules(settings)` yields `(folder, file name below it)` for further Python files that workers must import."""

    # Running.

    gpu_share: Callable[[_Settings], float] | None = None
    """`gpu_share(settings)` returns the GPUs that a run with these resolved settings needs, such as 0.25 or 2. Every
    run gets the largest answer for the wanted cells, unless `--gpus-per-trial` is given. Without it, a run gets one."""
    precompute: Callable[[list[_Settings], Path, Callable[[str, int, int], None]], Iterable[Path] | None] | None = None
    """`precompute(cells, folder, progress)` does work that many runs share, such as a frozen encoder's features.

    It runs on the sweep's own machine before the first run, in a process of its own, once for each folder that
    `prepare` gave as `path`. `cells` holds the resolved settings of the wanted cells on that data. It calls
    `progress(text, done, total)` as it goes, and returns the files that it made in `folder`. Other nodes get them
    with the data, in that order.

    It is skipped where runs get a GPU and this machine has none. So a run must compute whatever it finds missing."""
    warm_up: Callable[[], None] = _nothing
    """`warm_up()` runs once in each worker process, outside any run's time."""
    estimate: Callable[[_Settings, Any], float] | None = None
    """`estimate(settings, run)` returns a run's predicted seconds. Without it, `--estimate` does two whole runs of each
    phase."""
    estimate_scoring: Callable[[_Settings, Any], float] | None = None
    """The same for a run that loads a shared training. Without it, such runs count whole."""

    # After the runs. `analysis` is an `orchestrator.analysis.Analysis`.

    caveats: Callable[[Any], Iterable[str]] = lambda _: ()
    """`caveats(analysis)` yields sentences for the summary and the report."""
    figures: Callable[[Any], Iterable[tuple[str, str, Any]]] = lambda _: ()
    """`figures(analysis)` yields `(name, caption, matplotlib figure)` for the report."""
    export: Callable[[dict[str, bytes], dict[str, Any]], dict[str, bytes]] | None = None
    """`export(files, run)` turns a run's saved files into `{name: bytes}` for `fewsweep export`. `run` is a dict of its
    `settings`, `metrics` and origin. Without it, the files are copied beside a `run.json`."""

    @classmethod
    def of(cls, objective: object) -> tuple[Hooks, list[str]]:
        """The objective's hooks, and a warning for each attribute that looks like one but has no effect."""
        found: dict[str, Any] = {}
        warnings = []
        for hook in fields(cls):
            value: Any = getattr(objective, hook.name, hook.default)
            if value is hook.default or (value is None and hook.name != "revision"):
                continue
            if (hook.default is None or callable(hook.default)) and not callable(value):
                warnings.append(f"The objective's {hook.name} is ignored, since that hook must be a function.")
            elif hook.default == ():
                found[hook.name] = (value,) if isinstance(value, str) else tuple(value)
            else:
                found[hook.name] = value
        names = [hook.name for hook in fields(cls)]
        for name in dir(objective):
            close = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.8)
            if close and name not in names and not name.startswith("_"):
                warnings.append(f"The objective's {name} is no hook, and is ignored. Did you mean {close[0]}?")
        return cls(**found), warnings
