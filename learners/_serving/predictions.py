"""The file that `learners.predict` writes, which appears whole or not at all."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from fewsweep_io.errors import InputError

_COLUMNS = [("path", pa.string()), ("rank", pa.int64()), ("label", pa.string()), ("probability", pa.float64())]
_SCHEMA = pa.schema(_COLUMNS, {"fewsweep_format_version": "1"})


def check_destination(out: Path, inputs: Iterable[str]) -> None:
    if out.suffix.lower() not in (".csv", ".parquet") or out.is_dir():
        raise InputError(f"--out {out} must name a file that ends in .csv or .parquet.")
    if out.resolve() in [Path(name).expanduser().resolve() for name in inputs]:
        raise InputError(f"--out {out} would overwrite an input. Choose another name.")


def show(tables: Iterable[pa.Table]) -> int:
    """As CSV on standard output. Returns the number of rows."""
    rows = 0
    for table in tables:
        pyarrow.csv.write_csv(_for_csv(table), text := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=not rows))
        sys.stdout.write(text.getvalue().decode())
        rows += len(table)
    return rows


def write(tables: Iterable[pa.Table], out: Path) -> int:
    """Returns the number of rows."""
    out.parent.mkdir(parents=True, exist_ok=True)
    is_csv, partial, rows = out.suffix.lower() == ".csv", out.with_name(f".{out.name}.{os.getpid()}"), 0
    try:
        with (pyarrow.csv.CSVWriter if is_csv else pq.ParquetWriter)(str(partial), _SCHEMA) as writer:
            for table in tables:
                writer.write_table(_for_csv(table) if is_csv else table.cast(_SCHEMA))
                rows += len(table)
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
    return rows


def _for_csv(table: pa.Table) -> pa.Table:
    return pa.table([_no_formula(c) if c.type == pa.string() else c for c in table.columns], schema=_SCHEMA)


def _no_formula(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet would run text that starts like a formula. Plain numbers are left alone."""
    escaped = pc.replace_substring_regex(texts, r"^(\s*[=+\-@]|[\t\r])", r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(texts, r"^[+-][\d.]+$"), texts, escaped)
