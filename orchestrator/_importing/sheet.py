"""A CSV or Parquet file as rows of text, under the column names that the user asked for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fewsweep_io import delimited
from fewsweep_io.delimited import Row
from fewsweep_io.errors import InputError
from search_spaces import spelled, unknown

MOST_BYTES, MOST_ROWS = 500 * 2**20, 1_000_000
_TRACKER_PREFIX = r"^((params|metrics|tags|config|summary)[./]|(params|user_attrs)_)"


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    rows: list[Row]
    separator: str = ","

    def find(self, name: str) -> int | None:
        found = _columns_named(name, self.header)
        if len(found) > 1:
            same = ", ".join(self.header[index] for index in found)
            raise InputError(f"{self.name} has several columns that {name} could mean: {same}. Name or keep one.")
        return found[0] if found else None

    def column(self, name: str) -> int:
        if (index := self.find(name)) is None:
            raise InputError(f"{self.name}: {unknown('column', name, filter(None, self.header))}")
        return index


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _columns_named(name: str, header: Sequence[str]) -> list[int]:
    """By the exact name; else whatever its case and spacing; else without a tracker's prefix, as in `params.lr`."""
    loose = [_folded(column) for column in header]
    bare = [re.sub(_TRACKER_PREFIX, "", column) for column in loose]
    for wanted, columns in ((name, header), (_folded(name), loose), (_folded(name), bare)):
        if found := [index for index, column in enumerate(columns) if column == wanted]:
            return found
    return []


def read(path: Path, wanted: Sequence[str]) -> Sheet:
    """The header of a CSV file is the line, among the first, that holds most of the `wanted` columns."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is past the limit of {MOST_BYTES // 2**20} MB. Export fewer columns.")
        if path.suffix.lower() in (".parquet", ".pq"):
            return _parquet(path)
        return _csv(str(path), delimited.read_text(path), wanted)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _check_length(name: object, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name} is past the limit of {MOST_ROWS:,} rows. Keep one row for each run.")


def _parquet(path: Path) -> Sheet:
    def text(value: object) -> str:
        if value is None:
            return ""
        return spelled(value) if isinstance(value, bool | list) else str(value)

    file = pq.ParquetFile(path)
    _check_length(path, file.metadata.num_rows)
    table = file.read()
    columns = [list(map(text, column.to_pylist())) for column in table.columns]
    rows = [Row(f"row {number}", values) for number, values in enumerate(zip(*columns, strict=True), 1)]
    return Sheet(str(path), table.column_names, rows)


def _csv(name: str, text: str, wanted: Sequence[str]) -> Sheet:
    _check_length(name, text.count("\n"))
    table = delimited.parse(text, name, lambda names: sum(bool(_columns_named(column, names)) for column in wanted))
    if not table.header:
        raise InputError(f"{name} is empty. It needs a header, and a row for each run.")
    return Sheet(name, table.header, list(table.rows), table.separator)
