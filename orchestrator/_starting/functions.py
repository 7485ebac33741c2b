"""The functions of a module that could be an objective."""

from __future__ import annotations

import ast

from orchestrator._planning.scripts.source import Module, literal


def parameters(module: Module) -> dict[str, list[str]]:
    """Of each function."""
    return {node.name: [a.arg for a in node.args.args] for node in module.body if isinstance(node, ast.FunctionDef)}


def setting_names(module: Module) -> list[str]:
    """As in settings["lr"]."""
    reads = (n for n in module.nodes if isinstance(n, ast.Subscript) and ast.unparse(n.value) == "settings")
    return list(dict.fromkeys(name for node in reads if isinstance(name := literal(node.slice), str)))
