"""The text of a table's entries as levels and scores."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from fewsweep_io.delimited import Row
from fewsweep_io.errors import InputError
from orchestrator._importing.sheet import Sheet
from search_spaces import spelled

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_WORDS = {"true": True, "false": False, "": None, "nan": None, "null": None}
_NO_SCORE = ("", "nan", "null", "none", "na", "n/a", "#n/a", "-", "inf", "-inf", "infinity", "-infinity")
_NEUTRAL = ("false", "null", "none", "no", "off", "baseline", "base", "control", "default")


def _number(text: str, separator: str) -> float | None:
    """A comma is a decimal mark in a file that does not separate by commas, unless it could group thousands."""
    text = text.lower().replace("−", "-")
    if separator != "," and not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        text = text.replace(",", ".")
    return float(text) if re.fullmatch(_NUMBER, text) and math.isfinite(float(text)) else None


def level(text: str, separator: str = ",") -> Any:
    """`1` and `1.0` are one level, and so are `TRUE` and `true`."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"[-+]?\d{1,100}", text):
        return int(text)
    if (number := _number(text, separator)) is None:
        return " ".join(text.split())
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def key(value: Any) -> str:
    """Equal for levels that differ only in letter case, or in how an accent is encoded."""
    return unicodedata.normalize("NFC", spelled(value)).casefold()


def in_order(levels: Iterable[Any], as_listed: bool) -> list[Any]:
    """The distinct levels, with the likeliest baseline level first."""
    first: dict[str, Any] = {}
    for value in levels:
        first.setdefault(key(value), value)
    distinct = list(first.values())
    if as_listed:
        return distinct
    if all(type(value) in (int, float) for value in distinct):
        return sorted(distinct)
    return sorted(distinct, key=lambda value: key(value) not in _NEUTRAL)


def scores(sheet: Sheet, rows: Iterable[Row], column: int) -> list[float | None]:
    found: list[float | None] = []
    percent: set[bool] = set()
    for row in rows:
        text = row.values[column]
        if text.lower() in _NO_SCORE:
            found.append(None)
            continue
        percent.add(text.endswith("%"))
        number = _number(text.removesuffix("%").strip(), sheet.separator)
        if number is None or len(percent) > 1:
            problem = "is not a plain number" if number is None else "has other units than the rows above it"
            raise InputError(
                f"{sheet.name}, {row.place}: {sheet.header[column]} is {text!r}, which {problem}. Write every score "
                "in one way, such as 1234.5."
            )
        found.append(number)
    return found
