"""Run every cell of a space. The same command again does only what is missing."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence

from fewsweep_io.errors import exit_status
from orchestrator._sweeping.options import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    options = parser().parse_args(arguments)
    command = shlex.join(["python", "-m", "orchestrator.sweep", *(a for a in arguments if a != "--retry-failed")])

    def run() -> int:
        from orchestrator._running.signals import interruptible

        with interruptible():
            from orchestrator._sweeping.driver import drive

            return drive(options, command)

    return exit_status(run)


if __name__ == "__main__":
    sys.exit(main())
