"""How a command ends badly."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from typing import IO


class InputError(ValueError):
    """A space, settings or data that cannot be used. The message names the cause and the cure."""


class Halt(Exception):
    """The command cannot go on. What it has stored stays valid."""


def abandon(stream: IO[str]) -> None:
    """For a terminal or pipe that has gone. What is still buffered for it must not fail later."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def exit_status(command: Callable[[], int]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return command()
    except Halt as error:
        print(f"stopped: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as under `| head`
        abandon(sys.stdout)
        return 1
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted. The same command does what is missing.", file=sys.stderr)
        return 130
