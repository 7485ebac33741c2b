"""A CSV file, as people save it, as a header and rows of text."""

from __future__ import annotations

import codecs
import contextlib
import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fewsweep_io.errors import InputError

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_LONGEST_FIELD = 1 << 26  # a tracker's export can hold a whole configuration, or a table, in one field
_TITLE_LINES = 100  # above the header, at most
_HEADER_LINES = 20  # that quoted names may span


@dataclass(frozen=True)
class Row:
    place: str  # "line 7"
    values: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: list[str]  # empty if the file is
    rows: Iterator[Row]  # stripped, as wide as the header, and without empty rows or the header again
    separator: str


def read_text(path: Path, errors: str = "strict") -> str:
    """UTF-8, or UTF-16 as Excel's "Unicode text" is. No other encoding says which it is."""
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        return path.read_text("utf-16" if is_utf16 else "utf-8-sig", errors)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8; Excel calls that CSV UTF-8.") from None


def parse(text: str, name: object, fit: Callable[[list[str]], int] = any, ignore_extra: bool = False) -> Table:
    """The header is the first line with the highest `fit`, or the widest if none fits. It decides the separator.

    A value beyond the header is an error, unless `ignore_extra`. Messages call the file `name`.
    """
    lines = [*io.StringIO(text), "\n"]  # a quote that is left open takes in this last line

    def rank(start: int, separator: str) -> tuple[int, int, int]:
        names: list[str] = []
        with contextlib.suppress(csv.Error):
            names = [cell.strip() for cell in next(_reader(lines[start : start + _HEADER_LINES], separator))]
        return (score, -start, len(names) > 1) if (score := fit(names)) else (0, len(names) * any(names), -start)

    places = ((start, separator) for start in range(min(len(lines), _TITLE_LINES)) for separator in _SEPARATORS)
    start, separator = max(places, key=lambda place: rank(*place))
    records = _records(name, lines, start, separator)
    header = list(next(records, Row("", [])).values)
    return Table(header, _body(name, records, header, separator, ignore_extra), separator)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Reader:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))  # one limit serves the whole process
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _records(name: object, lines: list[str], start: int, separator: str) -> Iterator[Row]:
    reader, line = _reader(lines[start:], separator), start
    try:
        for cells in reader:
            if (end := start + reader.line_num) > line + 1:
                _check_quotes(lines[line:end], separator)
            if any(values := [cell.strip() for cell in cells]):
                yield Row(f"line {line + 1}", values)
            line = end
    except csv.Error as error:
        raise InputError(f"{name}, line {line + 1} cannot be read: {error}. Mend it.") from None


def _check_quotes(lines: list[str], separator: str) -> None:
    """A note may span lines, but a stray quote would swallow the rows below it."""
    try:
        next(_reader(lines, separator, strict=True))
    except csv.Error:
        raise csv.Error("a quote is not closed") from None


def _body(name: object, rows: Iterable[Row], header: list[str], separator: str, ignore_extra: bool) -> Iterator[Row]:
    width = len(header)
    for row in rows:
        if any(row.values[width:]) and not ignore_extra:
            raise InputError(
                f"{name}, {row.place}: there are {len(row.values)} values for {width} columns. Put quotes round a "
                f"value that holds {separator!r}."
            )
        if row.values != header:  # as where two exports were joined
            yield Row(row.place, [*row.values, *[""] * width][:width])
