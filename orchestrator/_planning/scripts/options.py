"""A script's options, as argparse, click, fire, tyro or a configurator of globals declares them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator._planning.scripts.source import Module, Script, keywords, last_name, literal

LITERAL = "literal_eval"  # the type of an option whose value is read as Python
_DEEPEST = 4  # of dataclasses within dataclasses


@dataclass(frozen=True)
class Option:
    flags: tuple[str, ...]  # the longest first. None for a positional argument
    name: str
    default: Any = None
    choices: list[Any] | None = None
    type: str = ""  # the name of the function that converts its value
    switch: tuple[str, str] | None = None  # what to pass for true and for false, where it takes no value
    required: bool = False
    joiner: str = " "  # between the flag and the value
    takes_rest: bool = False  # any number of words, such as overrides of a configuration


def setting_name(flag: str) -> str:
    return re.sub(r"\W+", "_", flag.lstrip("-"))


def options(script: Script) -> list[Option]:
    """A function that is handed to fire or tyro has all the options. Those of the others may be spread over modules."""
    found: dict[str, Option] = {}
    for module in script.modules:
        if not found and (whole := [*_fire(module, script), *_tyro(module, script)]):
            return whole
        for option in (*_argparse(module), *_click(module)):
            found.setdefault(option.name, option)
    return list(found.values()) or list(_globals(script))


def reads_python(script: Script) -> bool:
    """Whether it takes every value for a Python literal."""
    for module in script.modules:
        if any(module.imports(package) and module.calls(call) for package, call in (("fire", "Fire"), ("tyro", "cli"))):
            return True
        if module.calls("add_argument", "option") or module.imports("hydra"):
            return False
    return _has_configurator(script)


def _choices(node: ast.expr | None) -> list[Any] | None:
    return list(choices) if isinstance(choices := literal(node), list | tuple) else None


def _argparse(module: Module) -> Iterator[Option]:
    for call in module.calls("add_argument"):
        words = [word for word in map(literal, call.args) if isinstance(word, str) and word.strip("-")]
        if not words:
            continue
        given, longest = keywords(call), max(words, key=len)
        action = literal(given.get("action")) or last_name(given.get("action"))
        default, switch = literal(given.get("default")), None
        if action in ("store_true", "store_false"):
            default, switch = False, (longest, "")
        elif action == "BooleanOptionalAction":
            switch = (longest, f"--no-{longest[2:]}")
        flags = tuple(sorted(words, key=len, reverse=True)) if longest.startswith("-") else ()
        count = literal(given.get("nargs")) or last_name(given.get("nargs"))
        yield Option(
            flags,
            setting_name(longest),
            default,
            _choices(given.get("choices")),
            last_name(given["type"]) or "lambda" if "type" in given else "" if switch or not action else action,
            switch,
            required=bool(literal(given.get("required"))) or not (flags or count),
            takes_rest=count in ("*", "+", "REMAINDER"),
        )


def _click(module: Module) -> Iterator[Option]:
    for call in module.calls("option", "argument") if module.imports("click") else ():
        words = [word for word in map(literal, call.args) if isinstance(word, str) and word.strip("-")]
        flags = sorted((word for word in words if word.startswith("-")), key=len, reverse=True)
        if not words:
            continue
        given, (on, _, off) = keywords(call), (flags or words)[0].partition("/")
        default, kind = literal(given.get("default")), given.get("type")
        made = kind if isinstance(kind, ast.Call) else None
        name = (last_name(made.func if made else kind) or ("" if default is None else type(default).__name__)).lower()
        is_switch = bool(off or literal(given.get("is_flag")))
        yield Option(
            (on.strip(), *flags[1:]) if flags else (),
            setting_name(on.strip()),
            bool(off and default) if is_switch else default,
            _choices(made.args[0]) if made and made.args and name == "choice" else None,
            {"bool": "BOOL", "choice": "", "string": "str"}.get(name, name.removesuffix("range")),
            (on.strip(), off.strip()) if is_switch else None,
            required=bool(literal(given.get("required"))) or (not flags and not given.keys() & {"default", "nargs"}),
        )


@dataclass(frozen=True)
class _Field:
    name: str
    annotation: ast.expr | None
    default: ast.expr | None

    @property
    def choices(self) -> list[Any] | None:
        kind = self.annotation
        return _choices(kind.slice) if isinstance(kind, ast.Subscript) and last_name(kind.value) == "Literal" else None


def _fields(definition: ast.FunctionDef | ast.ClassDef | None) -> list[_Field]:
    """A function's parameters, or the fields of a dataclass."""
    if isinstance(definition, ast.ClassDef):
        fields = (node for node in definition.body if isinstance(node, ast.AnnAssign))
        return [_Field(last_name(node.target), node.annotation, node.value) for node in fields]
    if definition is None:
        return []
    given = definition.args
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    named = zip([*given.args, *given.kwonlyargs], defaults[-len(given.args + given.kwonlyargs) :], strict=False)
    return [_Field(argument.arg, argument.annotation, default) for argument, default in named]


def _handed_to(package: str, function: str, module: Module, script: Script) -> list[_Field]:
    calls = [call for call in module.calls(function) if call.args] if module.imports(package) else []
    return _fields(script.definition(last_name(calls[0].args[0]))) if calls else []


def _fire(module: Module, script: Script) -> Iterator[Option]:
    for field in _handed_to("fire", "Fire", module, script):
        default = literal(field.default)
        yield Option((f"--{field.name}",), field.name, default, field.choices, LITERAL, required=field.default is None)


def _tyro(module: Module, script: Script) -> Iterator[Option]:
    def nested(fields: list[_Field], prefix: str) -> Iterator[Option]:
        for field in fields:
            name, default = field.name.replace("_", "-"), literal(field.default)
            inner = _fields(script.definition(last_name(field.annotation)))
            if inner and prefix.count(".") < _DEEPEST:
                yield from nested(inner, f"{prefix}{name}.")
                continue
            flag = f"--{prefix}{name}"
            is_switch = isinstance(default, bool) and last_name(field.annotation) == "bool"
            switch = (flag, f"--{prefix}no-{name}") if is_switch else None
            yield Option((flag,), setting_name(flag), default, field.choices, LITERAL, switch, field.default is None)

    return nested(_handed_to("tyro", "cli", module, script), "")


def _has_configurator(script: Script) -> bool:
    """As in nanoGPT, where `--name=value` replaces a global variable."""
    modules = script.modules
    return any(m.calls(LITERAL) and m.calls("globals") and "argv" in map(last_name, m.nodes) for m in modules)


def _globals(script: Script) -> Iterator[Option]:
    for node in script.main.body if _has_configurator(script) else ():
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and last_name(node.value.func) == "exec":
            return  # what follows would undo an override
        if isinstance(node, ast.Assign) and (name := last_name(node.targets[0])) and literal(node.value) is not None:
            yield Option((f"--{name}",), name, literal(node.value), type=LITERAL, joiner="=")
