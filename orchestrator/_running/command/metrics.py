"""The numbers in a program's output, or in a file that it writes."""

from __future__ import annotations

import ast
import contextlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fewsweep_io import delimited
from fewsweep_io.errors import InputError
from search_spaces import STEP_NAMES

Point = dict[str, Any]  # numbers by name, and text where a number was expected


def matched(patterns: Mapping[str, re.Pattern[str]], line: str) -> Iterator[Point]:
    found = {name: pattern.findall(line) for name, pattern in patterns.items()}
    for texts in itertools.zip_longest(*found.values()):
        yield {name: _number(text) for name, text in zip(found, texts, strict=True) if text is not None}


def json_line(line: str) -> Iterator[Point]:
    """A line that holds one JSON object, or one dict as Python prints it."""
    if not (line := line.strip()).startswith("{"):
        return
    for parse in (json.loads, _python_dict):
        try:
            value = parse(line)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, dict):
            yield _flat(value)
        return


def _python_dict(line: str) -> Any:
    return ast.literal_eval(re.sub(r"(?<=: )(-?inf|nan)\b", r"'\1'", line))


def in_file(path: Path, finished: bool) -> list[Point]:
    """While the program runs, its last line may be cut short, and is left for later."""
    text = delimited.read_text(path, errors="replace")
    text = text if finished else text[: text.rfind("\n") + 1]
    if path.suffix.lower() == ".csv":
        rows = _csv_rows(path, text, finished)
        return [_flat({name: cell for name, cell in row.items() if name and cell}) for row in rows]
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        return [point for line in text.splitlines() for point in json_line(line)]
    if not isinstance(whole, dict):
        return [_flat(item) for item in whole if isinstance(item, dict)] if isinstance(whole, list) else []
    histories = {name: values for name, values in whole.items() if isinstance(values, list)}
    steps = [dict(zip(histories, values, strict=True)) for values in itertools.zip_longest(*histories.values())]
    return [_flat(point) for point in (*steps, whole)]


def _csv_rows(path: Path, text: str, finished: bool) -> Iterator[dict[str, str]]:
    with contextlib.nullcontext() if finished else contextlib.suppress(InputError):  # a quote may yet be closed
        table = delimited.parse(text, path, ignore_extra=True)
        yield from (dict(zip(table.header, row.values, strict=True)) for row in table.rows)


def _flat(values: Mapping[Any, Any], prefix: str = "") -> Point:
    """`{"val": {"acc": 1}}` becomes `{"val.acc": 1}`."""
    point: Point = {}
    for name, value in values.items():
        if isinstance(value, dict):
            point |= _flat(value, f"{prefix}{name}.")
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            point[f"{prefix}{name}"] = _number(str(value))
    return point


def _number(text: str) -> float | str:
    """Without the punctuation that `\\S+` catches after a number."""
    try:
        return float(text.strip().rstrip(",;:|%)]}").removesuffix("."))
    except ValueError:
        return text


class Curve:
    """Hands points on with their step: the last that the program named, or else the count of that metric's points."""

    def __init__(self, report: Callable[[float, dict[str, float]], None], taken: Iterable[str]) -> None:
        self._report, self._taken = report, {name.lower() for name in (*taken, *STEP_NAMES)}
        self._step: float | None = None
        self._counts: Counter[str] = Counter()
        self.last: Point = {}

    def add(self, point: Point) -> None:
        steps = (point.get(name) for name in STEP_NAMES)
        self._step = next((step for step in steps if isinstance(step, float) and abs(step) < 2**63), self._step)
        self.settle(point)
        if numbers := {name: value for name, value in self._metrics(point).items() if isinstance(value, float)}:
            self._counts.update(numbers.keys())
            self._report(max(self._counts[name] for name in numbers) if self._step is None else self._step, numbers)

    def settle(self, point: Point) -> None:
        """Take these as the latest values, without a new point."""
        self.last |= self._metrics(point)

    def _metrics(self, point: Point) -> Point:
        """A program often prints its settings too."""
        return {name: value for name, value in point.items() if name.lower() not in self._taken}
