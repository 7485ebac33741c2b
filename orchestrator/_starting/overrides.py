"""The settings in a script's configuration files, as options that override them."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewsweep_io.errors import InputError
from orchestrator._planning.scripts.options import LITERAL, Option, setting_name
from orchestrator._planning.scripts.source import Module, Script, keywords, last_name, literal
from search_spaces import parse_yaml

_MOST_BYTES, _DEEPEST, _MOST_KEYS = 1 << 20, 6, 1000


def uses_hydra(script: Script) -> bool:
    return any(ast.unparse(call.func) == "hydra.main" for call in script.main.calls("main"))


def of_hydra(script: Script) -> list[Option]:
    given = next((keywords(call) for call in script.main.calls("main") if "config_name" in keywords(call)), {})
    folder = script.main.path.parent / str(literal(given.get("config_path")) or "")
    name = str(literal(given.get("config_name"))).removesuffix(".yaml")
    values = _loaded(folder / f"{name}.yaml")
    groups, defaults = [], values.pop("defaults", None)
    for entry in defaults if isinstance(defaults, list) else []:
        for group, default in entry.items() if isinstance(entry, dict) else ():
            if choices := sorted(path.stem for path in (folder / str(group)).glob("*.yaml")):
                groups.append(Option((group,), setting_name(group), default, choices, joiner="="))
                values.setdefault(group, _loaded(folder / group / f"{default}.yaml"))
    values.pop("hydra", None)
    return [*groups, *_options(values)]


def of_files(
    script: Script, options: Sequence[Option], arguments: Sequence[str], folder: Path
) -> tuple[str, list[Option]]:
    """With the flag that goes before them, if any. The files are named by the arguments, or by an option's default."""
    rest = next((o for o in options if o.takes_rest and (not o.flags or "opt" in o.name or "overr" in o.name)), None)
    if not rest and not any(module.calls("from_cli", "from_dotlist") for module in script.modules):
        return "", []
    named = [*(word.rpartition("=")[2] for word in arguments), *(str(option.default) for option in options)]
    named += sorted(script.main.texts)
    files = (folder / name for name in named if name.endswith((".yaml", ".yml", ".json")))
    found = list(_options(_loaded(path))) if (path := next(filter(os.path.isfile, files), None)) else []
    if any(module.calls("merge_from_list") for module in script.modules):  # yacs takes KEY VALUE, as Python
        found = [replace(option, joiner=" ", type=LITERAL) for option in found]
    return rest.flags[0] if rest and rest.flags else "", found


def with_defaults_of(options: Sequence[Option], arguments: Sequence[str], folder: Path) -> list[Option]:
    """A Python file among the arguments may assign other defaults, as nanoGPT's config/*.py do."""
    files = (folder / word for word in arguments if word.endswith(".py") and os.path.isfile(folder / word))
    assigns = (node for path in files for node in Module(path).body if isinstance(node, ast.Assign))
    defaults = {last_name(node.targets[0]): literal(node.value) for node in assigns}
    return [replace(o, default=defaults.get(o.name, o.default)) if o.type == LITERAL else o for o in options]


def _loaded(path: Path) -> dict[Any, Any]:
    if not path.is_file():
        return {}
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is past the limit of {_MOST_BYTES:,} bytes for a configuration.")
    try:
        values = parse_yaml(path.read_bytes(), str(path))
    except InputError:  # such as a tag of the program's own
        return {}
    return values if isinstance(values, dict) else {}


def _options(values: dict[Any, Any]) -> Iterator[Option]:
    pending = [(str(key), value) for key, value in values.items()]
    for index, (key, value) in enumerate(pending):
        if index == _MOST_KEYS:
            return
        if not isinstance(value, dict):
            yield Option((key,), setting_name(key).lower(), value, joiner="=")
        elif key.count(".") < _DEEPEST:
            pending += [(f"{key}.{inner}", item) for inner, item in value.items()]
