"""Sizes and labels that the figures share."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Drawn = tuple[str, Figure] | None
"""A caption and its figure, or None where there is nothing to show."""

WIDTH = 6.75  # inches: a two-column page
GREY = "#8a8a8a"


def short(text: str, most: int = 60) -> str:
    """On one line, and without the control characters that SVG cannot hold."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= most else text[: most - 1] + "…"


def panels(count: int, across: int, height: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = -(-count // across)
    figure = Figure(figsize=(WIDTH if across > 1 else WIDTH / 2, height * down))
    axes = list(figure.subplots(down, across, squeeze=False, sharey=sharey).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]
