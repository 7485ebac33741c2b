"""The `fewsweep` command, which hands its arguments to one of the others."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

COMMANDS = {
    "init": "orchestrator.init",
    "sweep": "orchestrator.sweep",
    "status": "orchestrator.status",
    "cancel": "orchestrator.cancel",
    "report": "orchestrator.report",
    "plot": "orchestrator.plot",
    "compare": "orchestrator.compare",
    "analyse": "orchestrator.analyse",
    "evaluate": "orchestrator.evaluate",
    "rerun": "orchestrator.rerun",
    "export": "orchestrator.export",
    "doctor": "orchestrator.doctor",
    "aws": "orchestrator.aws",
    "train": "learners.train",
    "inspect": "learners.inspect",
    "contracts": "learners.contracts",
    "fit": "learners.fit",
    "predict": "learners.predict",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="fewsweep", description="Ablation studies that say which ideas really help.")
    parser.add_argument("command", choices=COMMANDS, help="each has its own --help")
    return importlib.import_module(COMMANDS[parser.parse_args(arguments[:1]).command]).main(arguments[1:])


if __name__ == "__main__":
    sys.exit(main())
