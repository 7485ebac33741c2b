"""Named columns of a CSV or Parquet file, as text."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from fewsweep_io import delimited
from fewsweep_io.errors import InputError
from learners._data.files import MOST_FILES, check_size

_LIST_COLUMNS = ("box", "bbox")
Row = tuple[str, dict[str, str]]
"""Where it stands, and its cells by column."""


def rows(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str], unread: list[str] | None = None
) -> Iterator[Row]:
    """Those that are not empty. `columns` gives the other names that each column may have.

    With `unread`, the other columns' names are added to it, and a cell beyond the header is an error.
    """
    check_size(path, path.stat().st_size)
    names = {_plain(other): name for name, others in columns.items() for other in (name, *others)}

    def is_header(cells: list[str]) -> bool:
        return set(required) <= {names.get(_plain(cell)) for cell in cells}

    if path.suffix.lower() == ".parquet":
        header, body = _parquet(path, names)
    else:
        table = delimited.parse(delimited.read_text(path), path, is_header, ignore_extra=unread is None)
        header, body = table.header, table.rows
    if not is_header(header):
        raise InputError(
            f"{path} has no header with the columns {' and '.join(required)}. Add that line, or rename them."
        )
    places = _places(path, header, names)
    if unread is not None:
        unread += [cell.strip() for place, cell in enumerate(header) if place not in places.values() and cell.strip()]
    for line in body:
        where, row = f"{path}, {line.place}", {name: line.values[place] for name, place in places.items()}
        if all(names.get(_plain(row[name])) in required for name in required):  # a header again
            if any(names.get(_plain(text)) != name for name, text in row.items()):
                raise InputError(f"{where} is a second header, with other columns than the first. Make them alike.")
        elif any(row.values()):
            yield where, row


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def _places(path: Path, header: Sequence[str], names: Mapping[str, str]) -> dict[str, int]:
    """A column's own name wins over its other ones."""
    places: dict[str, int] = {}
    for name in dict.fromkeys(names.values()):
        found = [place for place, cell in enumerate(header) if names.get(_plain(cell)) == name]
        found = [place for place in found if _plain(header[place]) == _plain(name)] or found
        _check_once(path, [header[place].strip() for place in found])
        if len(found) > 1:
            raise InputError(
                f"Both {header[found[0]].strip()} and {header[found[1]].strip()} of {path} could be the column "
                f"{name}. Give that name to one alone."
            )
        places |= {name: found[0]} if found else {}
    return places


def _check_once(path: Path, columns: list[str]) -> None:
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}. Remove or rename one.")


def _parquet(path: Path, names: Mapping[str, str]) -> tuple[list[str], Iterator[delimited.Row]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        known = [name for name in file.schema_arrow.names if _plain(name) in names]
        header = known + [name for name in file.schema_arrow.names if name not in known]
        _check_once(path, known)
        for field in map(file.schema_arrow.field, known):
            if pa.types.is_struct(field.type) or pa.types.is_binary(field.type):
                raise InputError(
                    f"The column {field.name} of {path} is not text. Save the images as files, and list those."
                )
        if file.metadata.num_rows > MOST_FILES:
            raise InputError(f"{path} is past the limit of {MOST_FILES:,} rows. Is it the right file?")
        values = zip(*(column.to_pylist() for column in file.read(known).columns), strict=True)
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from None

    def row(place: str, cells: Iterable[object]) -> delimited.Row:
        texts = [_cell(f"{path}, {place}", column, value).strip() for column, value in zip(known, cells, strict=True)]
        return delimited.Row(place, texts)

    return header, (row(f"row {number}", cells) for number, cells in enumerate(values, 1))


def _cell(where: str, column: str, value: object) -> str:
    if isinstance(value, list) and (len(value) < 2 or _plain(column) in _LIST_COLUMNS):
        return " ".join(_cell(where, column, item) for item in value)
    if isinstance(value, list | tuple | dict | bytes):
        raise InputError(f"{where} has {reprlib.repr(value)} in the column {column}. Give one text or number there.")
    if isinstance(value, float):  # pandas turns integers with gaps into floats
        return "" if value != value else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value)
