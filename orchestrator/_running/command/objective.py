"""A command, dressed as an objective."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fewsweep_io.errors import InputError
from orchestrator._planning.bundles import Bundle, python_files
from orchestrator._planning.checks import check_names
from orchestrator._planning.data import Data
from orchestrator._planning.hooked import AnyObjective
from orchestrator._planning.scripts.spellings import spellings
from orchestrator._running.command import files
from orchestrator._running.command.attempt import alone_with, keep_files, results
from orchestrator._running.command.metrics import Source
from orchestrator._running.command.process import search_path
from orchestrator._running.run import Run, set_code_version
from orchestrator._storage.ids import digest_files
from orchestrator.hooks import Hooks
from search_spaces import JSON_LINES, OF_THE_RUN, SPLIT_SEED, Metric, Space, Spelling, Template, Word

_MOST_FILLINGS = 1000  # of one word, when looking for the files that it can name


@dataclass(frozen=True)
class Command:
    """All that a worker needs to know of it."""

    text: str
    metrics: dict[str, str] | str
    metric: Metric
    spellings: dict[int, Spelling]  # of true, false and null, by the position of the word
    revision: int
    settings: tuple[str, ...]  # their names
    listed: tuple[str, ...]  # the space's `files`
    named: tuple[str, ...]  # the files that the command can name
    executables: tuple[str, ...]  # a copy on another node loses that mark


class CommandObjective(AnyObjective):
    def __init__(self, command: Command, folder: Path) -> None:
        self.command, self.name, self.root, self.folder = command, command.text, folder, folder
        self._template, self._files = Template(command.text, command.spellings), files.Files(folder, command.listed)
        self.hooks = Hooks(revision=command.revision, split_seed=SPLIT_SEED if self._uses(SPLIT_SEED) else "")
        self.warnings = []
        self.train = self._train
        for name in command.executables:
            if (folder / name).is_file() and not os.access(folder / name, os.X_OK):
                (folder / name).chmod(0o755)

    @classmethod
    def of(cls, space: Space, folder: Path) -> CommandObjective:
        """Raises `InputError` where no run could work."""
        assert space.command is not None and space.metrics is not None
        check_names(space.metrics if isinstance(space.metrics, dict) else [])
        files.check_listed(folder, space.files)
        template = Template(space.command)
        _check_program(template, folder)
        named = sorted({name for words in _fillings(space, template) for name in files.named_files(folder, words)})
        present = [*named, *(name for entry in space.files for name in files.listed_files(folder, entry))]
        command = Command(
            text=space.command.strip(),
            metrics=space.metrics,
            metric=space.metric,
            spellings=spellings(space.command, space.listed_values(), folder),
            revision=space.revision,
            settings=tuple(space.listed_values()),
            listed=tuple(space.files),
            named=tuple(named),
            executables=tuple(name for name in present if files.is_inside(name) and os.access(folder / name, os.X_OK)),
        )
        objective = cls(command, folder)
        objective.warnings = list(objective._caveats(space))
        return objective

    def _uses(self, name: str) -> bool:
        return name in self._template.names

    def _caveats(self, space: Space) -> Iterator[str]:
        if not self._uses("seed"):
            yield (
                "The command does not use {seed}. If the program draws a seed of its own, no run can be repeated. If "
                "it has a fixed seed, every run of a cell is the same, and intervals say nothing about chance."
            )
        if space.metric.select == space.metric.report:
            chosen = "tunes the parameters" if space.tune.params and space.tune.trials else "chooses the best cell"
            yield (
                f"{space.metric.select} both {chosen} and is reported, so the best figures are too good. Let the "
                "program print a score on held-out test data, and name it as metric.report."
            )
        for name in self.command.settings:
            if not self._uses(name) and name not in space.factors:
                yield f"{name} has no effect, since the command does not use {{{name}}}."
        if self._shares_metrics_file:
            yield (
                f"Runs take turns, since they could all write {self.command.metrics}. To run them side by side, let "
                "the program write it into {folder}."
            )

    @cached_property
    def _metrics_file(self) -> Word | None:
        source = self.command.metrics
        return Word(source) if isinstance(source, str) and source.lower() != JSON_LINES else None

    @property
    def _shares_metrics_file(self) -> bool:
        return self._metrics_file is not None and all(p.name != "folder" for p in self._metrics_file.placeholders)

    # Planning.

    def prepare(self, data: str | None, settings: Mapping[str, Any]) -> Data:
        passes_data = self._uses("data") and "data" not in self.command.settings
        if passes_data and data is None:
            raise InputError("The command uses {data}. Give the path with --data, or as `data` in the space.")
        if data is not None and not passes_data:
            self.warnings.append(f"The program is not told of {data}, since the command does not use {{data}}.")
        return super().prepare(data, settings)

    def identity(self, settings: Mapping[str, Any], data: Data) -> dict[str, Any]:
        used = {name: value for name, value in settings.items() if self._uses(name)}
        words = [word.written for word in self._template.words]
        identity = {**super().identity(used, data), "objective": words, "metrics": self.command.metrics}
        if (arguments := self._arguments(self._template, settings)) != self._arguments(self._plain, settings):
            identity["arguments"] = arguments
        if (metric := self.command.metric).epoch == "best":
            identity["best"] = [metric.select, metric.mode]
        return identity

    @cached_property
    def _plain(self) -> Template:
        return Template(self.command.text)

    @staticmethod
    def _arguments(template: Template, settings: Mapping[str, Any]) -> list[str]:
        return template.fill({**{name: f"{{{name}}}" for name in OF_THE_RUN}, **settings}, safe_numbers=False)

    def training(self, settings: Mapping[str, Any], data: Data) -> dict[str, Any]:
        """The command line, so that a switch which is off changes no seed."""
        return {"arguments": self._arguments(self._template, settings), "data": data.fingerprint}

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(sorted({name for part in self._files.parts(self.command.named) for name, *_ in part}))

    @cached_property
    def version(self) -> str:
        return self.version_of(self.sources)

    def version_of(self, sources: Iterable[str]) -> str:
        """Of the code alone. A run adds the other files that it did not write."""
        code = [part for part, is_code in self._files.parts(self.command.named).items() if is_code]
        return "+".join(self._files.versions(code)) or files.NO_FILES

    @cached_property
    def equal_versions(self) -> list[str]:
        return [files.NO_FILES, *self._files.versions(self._files.parts(self.command.named))]

    @cached_property
    def code(self) -> Bundle:
        names = tuple(sorted({*filter(files.is_inside, self.sources), *python_files(self.root)}))
        return Bundle(self.root, names, digest_files(self.root, names))

    # Running.

    def _train(self, settings: Mapping[str, Any], run: Run) -> dict[str, float]:
        of_the_run = [name for name in OF_THE_RUN if self._uses(name) and name not in self.command.settings]
        values = {name: run.seed if name == "seed" else str(getattr(run, name)) for name in of_the_run} | dict(settings)
        arguments = self._template.fill(values)
        source = self._source(values)
        named = [n for n in files.named_files(self.root, arguments) if n in self.command.named and n != source]
        before = self._files.parts(named)
        code = self._files.versions(part for part, is_code in before.items() if is_code)
        set_code_version(run, "+".join(code) or files.NO_FILES)

        found = self._results(arguments, source, run)

        untouched = self._files.versions(before.keys() & self._files.parts(named).keys())
        set_code_version(run, "+".join(sorted({*code, *untouched})) or files.NO_FILES)
        if "folder" in of_the_run and run.phase == "final":
            keep_files(run)
        return found

    def _results(self, arguments: list[str], source: Source, run: Run) -> dict[str, float]:
        command = self.command
        with alone_with(self.root / str(source)) if self._shares_metrics_file else contextlib.nullcontext():
            return results(run, arguments, self.root, source, command.metric, [*command.settings, SPLIT_SEED])

    def _source(self, values: Mapping[str, Any]) -> Source:
        return os.path.normpath(self._metrics_file.fill(values)[0]) if self._metrics_file else self.command.metrics


def _fillings(space: Space, template: Template) -> Iterator[list[str]]:
    """Each word with the values that the space lists for it, behind the word before it."""
    listed = space.listed_values()
    for before, word in zip([Word(""), *template.words], template.words, strict=False):
        names = [placeholder.name for placeholder in word.placeholders]
        combinations = itertools.product(*(listed.get(name, []) for name in names))
        for values in itertools.islice(combinations, _MOST_FILLINGS):
            yield [before.written, *word.fill(dict(zip(names, values, strict=True)))]


def _check_program(template: Template, folder: Path) -> None:
    first, *others = template.words
    if not first.placeholders:
        program = first.fill({})[0]
        if not shutil.which(folder / program if "/" in program else program, path=search_path()):
            if (folder / program).is_file():
                cure = f"Name its interpreter, as in `python {program}`, or make it executable and write a path to it."
            else:
                cure = f"It is neither on the PATH nor in {folder}, where the command runs."
            raise InputError(f"command: {program} cannot be run. {cure}")
    script = others[0].written if others and not others[0].placeholders else ""
    if files.is_code(script) and not re.search("^-|=", script) and not (folder / script).exists():
        raise InputError(f"command: there is no {script} in {folder}. The command runs in the space file's folder.")
