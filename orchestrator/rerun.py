"""Do one stored run again in the foreground, as for a debugger. Nothing is stored."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fewsweep_io.errors import exit_status

if TYPE_CHECKING:
    from orchestrator._storage.records import Record


def _side_by_side(now: Record, stored: Record) -> Iterator[str]:
    def shown(run: Record, name: str) -> str:
        return "" if (value := run.metrics.get(name)) is None else f"{value:.10g}"

    rows = [("", "now", "stored"), ("status", now.status, stored.status)]
    rows += [(name, shown(now, name), shown(stored, name)) for name in now.metrics | stored.metrics]
    first, second = (max(len(row[index]) for row in rows) for index in (0, 1))
    return (f"{name:{first}}  {new:{second}}  {old}".rstrip() for name, new, old in rows)


def _rerun(options: argparse.Namespace) -> int:
    from orchestrator._storage.snapshot import Snapshot
    from orchestrator._sweeping.foreground import run_again

    snapshot = Snapshot.load(options.out)
    stored = snapshot.named(options.run)
    print(f"Run     {stored.run_id}: {stored.cell}, {stored.phase}, seed {stored.seed}", flush=True)
    now = run_again(snapshot, stored, options.data, options.pdb)
    if (now.error or "").startswith("KeyboardInterrupt"):
        print("\nInterrupted.", file=sys.stderr)
        return 130
    if now.failed:
        print(now.traceback if now.traceback and not options.pdb else now.first_error_line, file=sys.stderr)
    print("", *_side_by_side(now, stored), sep="\n")
    return int(now.failed)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m orchestrator.rerun", description=__doc__, allow_abbrev=False)
    parser.add_argument("out", metavar="OUT", help="a sweep's output folder or URI")
    parser.add_argument("run", metavar="RUN_ID", help="from results.parquet or the report. Its start is enough")
    parser.add_argument("--pdb", action="store_true", help="open the debugger where a function raises")
    parser.add_argument("--data", metavar="NAME|PATH", help="where the run's data is, if it has moved")
    options = parser.parse_args(argv)
    return exit_status(lambda: _rerun(options))


if __name__ == "__main__":
    sys.exit(main())
