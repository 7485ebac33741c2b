"""How a command ends badly."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable


class InputError(ValueError):
    """A request that cannot be met. The message names the cause and the cure."""


class Halt(Exception):
    """The sweep cannot go on. What it has stored stays valid."""


def exit_status(command: Callable[[], int]) -> int:
    from search_spaces import SpaceError

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return command()
    except (InputError, SpaceError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except Halt as error:
        print(f"stopped: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. The same command does what is missing.", file=sys.stderr)
        return 130
