"""A table as Markdown or CSV, and in every format. Users' names stay text in each."""

from __future__ import annotations

import csv
import io
import re

import pandas as pd

from orchestrator._report.latex import latex
from orchestrator._report.table import VIEW, Block, Document, Table


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table) -> Document:
    def line(texts: list[str]) -> str:
        return f"| {' | '.join(texts)} |\n"

    groups = table.groups or [""] * len(table.header)
    header = [markdown_text(f"{group} {heading}") for group, heading in zip(groups, table.header, strict=True)]
    rule = [":--"] * table.labels + ["--:"] * (len(table.header) - table.labels)
    rows = [[f"**{markdown_text(e.text)}**" if e.bold else markdown_text(e.text) for e in row] for row in table.rows]
    notes = f"\n{markdown_text(table.notes)}\n" if table.notes else ""
    block = Block(line(header) + line(rule), list(map(line, rows)))
    return Document("", [block], f"\n{markdown_text(table.caption)}{VIEW}\n{notes}")


def _no_formula(value: object) -> object:
    """A spreadsheet would run text that starts like a formula. Plain numbers are left alone."""
    risky = (
        isinstance(value, str)
        and re.match(r"\s*[=+\-@]|[\t\r]", value)
        and not re.fullmatch(r"-[\d.]+(e.?\d+)?", value)
    )
    return f"'{value}" if risky else value


def comma_separated(frame: pd.DataFrame) -> Document:
    def line(values: tuple[object, ...]) -> str:
        csv.writer(text := io.StringIO()).writerow("NA" if pd.isna(v) else _no_formula(v) for v in values)
        return text.getvalue()

    return Document("", [Block(line(tuple(frame.columns)), list(map(line, frame.itertuples(False, None))))])


def every_format(table: Table, name: str) -> dict[str, Document]:
    """By the ending of the file's name."""
    return {"tex": latex(table, name), "md": markdown(table), "csv": comma_separated(table.frame)}
