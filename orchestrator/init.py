"""Write a first space for a script, a function or a folder of images. Your code is read, and not run."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from fewsweep_io.errors import InputError, exit_status
from orchestrator._planning.starters import writing
from orchestrator._planning.starters.reading import Source

__all__ = ["main"]

_INTERPRETERS = {".py": "python", ".sh": "bash", ".r": "Rscript", ".jl": "julia", ".js": "node", ".lua": "lua"}


def _split(target: str) -> tuple[Path, str | None]:
    """The file or folder, and the function if one is named."""
    if (path := Path(target).expanduser()).exists():
        return path, None
    module, _, function = target.rpartition(":")
    for path in (Path(module).expanduser(), Path(f"{module.replace('.', '/')}.py")):
        if module and path.is_file():
            return path, function
    raise InputError(f"{target} does not exist. Give a script, FILE.py:FUNCTION, or a folder of images.")


def _for_file(path: Path, function: str | None, folder: Path) -> list[str]:
    relative = Path(os.path.relpath(path, folder))
    source = Source(path) if path.suffix == ".py" else None
    if function is not None and (source is None or function not in source.functions()):
        raise InputError(f"{path} has no function {function}. Define {function}(settings, run).")
    if source and function is not None and function not in source.objectives():
        print(f"! A sweep calls {function}(settings, run). Make sure that it takes these two.")
    if source and (function := function or next(iter(source.objectives()), None)):
        parts = relative.with_suffix("").parts
        if not all(part.isidentifier() for part in parts):
            raise InputError(
                f"{relative} cannot be imported from {folder}. Put the space beside it, and use only letters, digits "
                "and _ in its name."
            )
        return writing.for_function(f"{'.'.join(parts)}:{function}", source.setting_names())
    interpreter = _INTERPRETERS.get(path.suffix.lower())
    if interpreter is None and not os.access(path, os.X_OK):
        raise InputError(f"{path} is neither a script nor executable. For images, give their folder.")
    program = [interpreter, str(relative)] if interpreter else [f"./{relative}"]
    if source is None:
        return writing.for_script(program, [], [], hydra=False)
    return writing.for_script(program, source.options(), source.labels(), source.uses_hydra())


def _init(options: argparse.Namespace) -> int:
    try:
        path, function = _split(options.target)
        beside = Path(f"{path.resolve().name}.yaml") if path.is_dir() else path.with_suffix(".yaml")
        space = Path(options.to).expanduser() if options.to else beside
        lines = writing.for_images(str(path.absolute())) if path.is_dir() else _for_file(path, function, space.parent)
        with space.open("x", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
    except FileExistsError:
        raise InputError(f"{space} exists already. Name another file with --to.") from None
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
    print(*lines, sep="\n")
    task = (
        "Fill in the lines marked EDIT" if any("EDIT" in line for line in lines) else "Check that it asks your question"
    )
    print(f"\nWrote {space}. {task}, then run:\n  fewsweep sweep --space {shlex.quote(str(space))}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, and return its exit status."""
    parser = argparse.ArgumentParser(prog="fewsweep init", description=__doc__, allow_abbrev=False)
    parser.add_argument("target", metavar="SCRIPT|FILE.py:FUNCTION|FOLDER", help="what you want to study")
    parser.add_argument("--to", metavar="FILE", help="the space to write; default: the target's name with .yaml")
    options = parser.parse_args(argv)
    return exit_status(lambda: _init(options))


if __name__ == "__main__":
    sys.exit(main())
