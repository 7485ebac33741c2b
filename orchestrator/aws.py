"""Prepare an AWS account for `ray up cluster.yaml`. It first says what it will create and what an hour will cost."""

from __future__ import annotations

import argparse
import ipaddress
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from fewsweep_io.errors import InputError, exit_status


def _bucket(text: str) -> str:
    name = text.strip().removeprefix("s3://").rstrip("/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", name):
        raise argparse.ArgumentTypeError(f"{text} must be 3 to 63 small letters, digits, dots and hyphens")
    return name


def _network(text: str) -> str:
    try:
        network = ipaddress.IPv4Network(text.strip(), strict=False)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} must be an IPv4 address or range, such as 203.0.113.7") from None
    if network.prefixlen == 0:
        raise argparse.ArgumentTypeError(f"{text} would open ssh to the world. Give your own public address")
    return str(network)


def _prepare(options: argparse.Namespace) -> int:
    if find_spec("boto3") is None:
        raise InputError("This needs boto3, as `ray up` on AWS does. Install it with `pip install boto3`.")
    from orchestrator._cloud.account import prepare

    return prepare(options)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m orchestrator.aws", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--bucket", required=True, type=_bucket, metavar="NAME", help="the S3 bucket for results; made if it is new")
    add("--ssh-from", required=True, type=_network, metavar="ADDRESS", help="your public IPv4 address, or a range")
    add("--region", metavar="NAME", help="such as eu-west-1. Default: the one in the cluster's file")
    add("--max-workers", type=int, choices=range(1, 1001), metavar="N", help="the most GPU machines to pay for at once")
    add("--new-image", action="store_true", help="take AWS's newest machine image. `ray up` then replaces the head")
    add("--config", default="cluster.yaml", metavar="FILE", help="the cluster's file to fill in. Default: cluster.yaml")
    add("--yes", action="store_true", help="go ahead without asking")
    options = parser.parse_args(argv)
    return exit_status(lambda: _prepare(options))


if __name__ == "__main__":
    sys.exit(main())
