"""A table, whatever its format, and a table's file in pieces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import pandas as pd

VIEW = "\0"
"""In a document, where the page says how it has filtered and sorted the rows."""


@dataclass(frozen=True)
class Entry:
    text: str
    number: float | None = None  # by which the page sorts
    bold: bool = False
    verdict: str = ""  # by which the page colours it


@dataclass(frozen=True)
class Table:
    caption: str  # short enough for a paper
    header: list[str]
    rows: list[list[Entry]]
    labels: int  # so many leading columns are text, and the rest numbers
    frame: pd.DataFrame  # the unrounded values of the same rows, for CSV
    notes: str = ""  # for the author. LaTeX has them as a comment
    groups: list[str] = field(default_factory=list)  # for each column, a heading above its own
    is_main: bool = False  # its rows have a meaningful order, and it is laid out for two columns too

    def spans(self, columns: Sequence[int]) -> list[tuple[str, list[int]]]:
        """Each run of these columns that has one upper heading."""
        runs = groupby(columns, lambda column: self.groups[column] if self.groups else "")
        return [(heading, list(members)) for heading, members in runs]

    def blocks(self, widths: Sequence[float], room: float) -> list[list[int]]:
        """The columns of numbers, cut into blocks that fit the room. A group stays whole if it can."""
        found: list[list[int]] = [[]]
        for heading, members in self.spans(range(self.labels, len(self.header))):
            is_whole = heading and sum(widths[column] for column in members) <= room
            for piece in [members] if is_whole else [[column] for column in members]:
                if found[-1] and sum(widths[column] for column in found[-1] + piece) > room:
                    found.append([])
                found[-1] += piece
        return [[*range(self.labels), *block] for block in found]


@dataclass(frozen=True)
class Block:
    head: str
    rows: list[str]
    foot: str = ""


@dataclass(frozen=True)
class Document:
    """The page's script puts it together as `text` does, from the rows that its reader has chosen."""

    start: str
    blocks: list[Block]
    end: str = ""
    rows_at_once: int = 10**9
    joint: str = ""

    def text(self) -> str:
        count, step = len(self.blocks[0].rows) if self.blocks else 0, self.rows_at_once
        pieces = (
            block.head + "".join(block.rows[first : first + step]) + block.foot
            for first in range(0, max(1, count), step)
            for block in self.blocks
        )
        return self.start.replace(VIEW, "") + self.joint.join(pieces) + self.end.replace(VIEW, "")
