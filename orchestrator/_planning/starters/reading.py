"""What a Python file's source shows of its options and its metrics. The file is never run."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewsweep_io.errors import InputError

MAX_BYTES = 1 << 22
_METRIC = r"(?:acc|accuracy|loss|error|score|f1|auc|top\d|mse|rmse|mae|bleu|ppl|perplexity|reward)"
_LABEL = re.compile(rf"(?i)((?:\b(?:train|val|dev|eval|test|best|final)\w*[ _/-])?(?:\b|(?<=_)){_METRIC}\b ?[:=]?)\s*$")
_SLOT = re.compile(r"%[-+ #\d.]*[fgs]|\{[^{}]*\}")


@dataclass(frozen=True)
class Option:
    flag: str  # --batch-size
    default: Any = None
    choices: list[Any] | None = None
    action: Any = None
    required: bool = False

    @property
    def name(self) -> str:
        return re.sub(r"\W+", "_", self.flag.lstrip("-"))


class Source:
    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES:,} bytes for a script. Is it the right file?")
        try:
            self._tree = ast.parse(path.read_bytes(), str(path))
        except (SyntaxError, ValueError) as error:
            raise InputError(f"{path} is not valid Python: {error}.") from None
        self._nodes = sorted(ast.walk(self._tree), key=lambda node: getattr(node, "lineno", 0))

    def objectives(self) -> list[str]:
        """The functions that take (settings, run)."""
        functions = (node for node in self._tree.body if isinstance(node, ast.FunctionDef))
        return [node.name for node in functions if [a.arg for a in node.args.args] == ["settings", "run"]]

    def functions(self) -> list[str]:
        return [node.name for node in self._tree.body if isinstance(node, ast.FunctionDef)]

    def uses_hydra(self) -> bool:
        return any(isinstance(node, ast.Attribute) and ast.unparse(node) == "hydra.main" for node in self._nodes)

    def setting_names(self) -> list[str]:
        """As in settings["lr"]."""
        reads = (n for n in self._nodes if isinstance(n, ast.Subscript) and ast.unparse(n.value) == "settings")
        return list(dict.fromkeys(name for node in reads if isinstance(name := _literal(node.slice), str)))

    def options(self) -> list[Option]:
        """Those of argparse, with the positional arguments."""
        found = {}
        for node in self._nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".add_argument"):
                flags = [flag for flag in map(_literal, node.args) if isinstance(flag, str) and flag.strip("-")]
                given = {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
                if flags:
                    flag, choices = max(flags, key=len), given.get("choices")
                    required = bool(given.get("required")) or not (flag.startswith("-") or "nargs" in given)
                    choices = list(choices) if isinstance(choices, list | tuple) else None
                    option = Option(flag, given.get("default"), choices, given.get("action"), required)
                    found[option.name] = option
        return list(found.values())

    def labels(self) -> list[str]:
        """Texts such as `val acc:` that stand before a value."""
        texts = (node.value for node in self._nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
        pieces = (
            piece for text in texts if len(text) < 300 and re.search("[ :=]", text) for piece in _SLOT.split(text)
        )
        return list(dict.fromkeys(found[1].strip() for piece in pieces if (found := _LABEL.search(piece))))


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
