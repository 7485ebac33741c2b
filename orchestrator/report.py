"""Write a sweep's report: a page, effects.parquet, tables and figures. It works on an unfinished sweep too."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from fewsweep_io.errors import exit_status
from orchestrator._terminal.metric_options import add_metric_options, names


def _report(options: argparse.Namespace) -> int:
    from orchestrator._sweeping.conclusion import publish
    from orchestrator.analysis import load

    publish(load(options.out, options.metric, options.mode), options.rows, options.columns, options.to)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m orchestrator.report", description=__doc__, allow_abbrev=False)
    parser.add_argument("out", metavar="OUT", help="a sweep's output folder or URI")
    parser.add_argument("--rows", type=names, metavar="A,B", help="factors down the side of the grid table")
    parser.add_argument("--columns", type=names, metavar="C", help="factors along its top; the rest are averaged")
    add_metric_options(parser)
    parser.add_argument("--to", metavar="DIR", help="write here instead of into OUT")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    options = _parser().parse_args(argv)
    return exit_status(lambda: _report(options))


if __name__ == "__main__":
    sys.exit(main())
