"""Settings from a command line's `--set NAME=VALUE`."""

from __future__ import annotations

from collections.abc import Sequence

from fewsweep_io.errors import InputError


def assignments(texts: Sequence[str]) -> dict[str, str | None]:
    settings = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--set {text} lacks a value. Write it as --set {name}=VALUE.")
        settings[name] = None if value.lower() == "null" else value
    return settings
