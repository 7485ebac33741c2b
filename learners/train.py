"""Train and score one few-shot model, without Ray."""

from __future__ import annotations

import argparse
import json
import sys
import textwrap
from collections.abc import Sequence

from fewsweep_io.errors import exit_status
from learners._config.assignments import assignments
from learners._config.settings import Settings, parse
from learners._running.run import PrintedRun


def _parser() -> argparse.ArgumentParser:
    settings = (
        textwrap.fill(
            f"  {name}={json.dumps(field.default).strip(chr(34))}".ljust(32) + str(field.description),
            width=120,
            subsequent_indent=" " * 32,
        )
        for name, field in Settings.model_fields.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m learners.train",
        description=f"{__doc__} The metrics go to standard output as JSON.",
        epilog="\n".join(["settings, with their defaults:", *settings]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--data", metavar="NAME|PATH", help="glyphs (synthetic; the default), omniglot, or your images")
    parser.add_argument("--set", action="extend", nargs="+", default=[], metavar="NAME=VALUE", help="a setting")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    return parser


def _run(args: argparse.Namespace) -> int:
    from learners.objective import few_shot

    settings = assignments(args.set)
    data = few_shot.prepare(args.data, settings)
    resolved = few_shot.resolve(settings, data["facts"])
    few_shot.unused(settings.keys() - resolved.keys())
    for warning in (*data["warnings"], *few_shot.check(resolved)):
        print(warning, file=sys.stderr)
    print(f"{data['name']}: " + "\n".join(data["notes"]), file=sys.stderr)
    from learners._networks.device import choose_device
    from learners._running.embedding import embed_for
    from learners._running.experiment import experiment

    device = choose_device(args.device)
    if (s := parse(resolved)).frozen:
        embed_for([s], data["path"], device)
    try:
        run = PrintedRun(args.seed, "final", data["path"])
        metrics = experiment(resolved, run, device).train_and_score()
    except FloatingPointError as error:
        print(f"The run diverged. {error} Try a lower lr.", file=sys.stderr)
        return 1
    print(json.dumps({"data": data["name"], **metrics}))
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    args = _parser().parse_args(argv)
    return exit_status(lambda: _run(args))


if __name__ == "__main__":
    sys.exit(main())
