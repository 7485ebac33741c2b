"""Test a learner, pooling, localizer or backbone against the contract that the built-in ones keep."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from fewsweep_io.errors import exit_status
from learners._config.assignments import assignments

__all__ = ["check"]


def check(part: type, **settings: Any) -> list[str]:
    """Test a class from `learners.parts`, built with these keyword arguments, and return the rules that it keeps.

    Raises AssertionError with the first rule that it breaks.
    """
    from learners._networks.rules import kept_rules

    return list(kept_rules(part, settings))


def _run(options: argparse.Namespace) -> int:
    from learners._config.importing import imported
    from learners._networks.rules import kept_rules

    part = imported(options.part.replace(".py:", ":"))
    try:
        for rule in kept_rules(part, {k.rpartition(".")[2]: v for k, v in assignments(options.set).items()}):
            print(f"ok      {rule}")
    except AssertionError as error:
        print(f"BROKEN  {error}")
        return 1
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m learners.contracts", description=__doc__, allow_abbrev=False)
    parser.add_argument("part", metavar="FILE:CLASS", help="such as my_file:MyLearner")
    parser.add_argument("--set", action="extend", nargs="+", default=[], metavar="NAME=VALUE", help="its own setting")
    options = parser.parse_args(argv)
    return exit_status(lambda: _run(options))


if __name__ == "__main__":
    sys.exit(main())
