"""A long list of names in a message."""

from collections.abc import Sequence


def some(names: Sequence[str], most: int = 200) -> str:
    listed = "; ".join(names[:most])
    return f"{listed}; …" if len(names) > most else listed
