"""Compare two cells of a sweep: their difference, with its interval and its verdict."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from fewsweep_io.errors import exit_status
from orchestrator._terminal.metric_options import add_metric_options


def _compare(options: argparse.Namespace) -> int:
    from orchestrator._terminal.summary import comparison
    from orchestrator.analysis import load

    analysis = load(options.out, options.metric, options.mode)
    print(comparison(analysis, analysis.code(options.a), analysis.code(options.b)))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m orchestrator.compare", description=__doc__, allow_abbrev=False)
    parser.add_argument("out", metavar="OUT", help="a sweep's output folder or URI")
    parser.add_argument(
        "a",
        metavar="A",
        help="a cell, such as learner=mn,confusable=true. A factor that it does not name is at its baseline level. "
        "`best` and `baseline` are cells too",
    )
    parser.add_argument("b", metavar="B", nargs="?", default="baseline", help="the cell to subtract; default: baseline")
    add_metric_options(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    options = _parser().parse_args(argv)
    return exit_status(lambda: _compare(options))


if __name__ == "__main__":
    sys.exit(main())
