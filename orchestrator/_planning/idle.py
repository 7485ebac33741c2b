"""Whether a setting from the command line changes anything."""

from __future__ import annotations

from collections.abc import Sequence

from fewsweep_io.errors import InputError
from orchestrator._planning.cells import Cell
from orchestrator._planning.hooked import AnyObjective
from orchestrator._planning.layout import parameter_ranges
from orchestrator._storage.records import Settings
from search_spaces import Space


def is_idle(name: str, space: Space, written: Space, objective: AnyObjective, cells: Sequence[Cell]) -> bool:
    """Whether every cell comes out the same with the value in `space`, with that in `written`, and with none."""

    def outcome(cell: Cell, source: Settings) -> object:
        """With this setting as `source` has it, or lacks it."""
        settings = {key: value for key, value in cell.settings.items() if key != name}
        settings |= {name: source[name]} if name in source else {}
        ranges = parameter_ranges(space, objective.hooks, cell.levels)
        adapted = ranges and objective.adapt(ranges, settings, cell.data)
        return adapted, objective.resolve({**settings, **cell.params}, cell.data)

    if name in objective.hooks.data_settings or space.fixed[name] is None:
        return False
    try:
        return all(
            outcome(cell, space.fixed) == outcome(cell, {}) == outcome(cell, written.settings(cell.levels))
            for cell in cells
        )
    except InputError:  # the objective needs it
        return False
