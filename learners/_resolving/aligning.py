"""One test for all the cells that are compared, where some could score classes that others cannot."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from learners._config import declaring
from learners._config.settings import Settings, names_for, parse
from learners._data.catalogue import Catalogue
from learners._data.split import scored_minimum, scored_sizes, split_classes
from learners._data.wording import some

_MOST_NAMED = 200
_SIZE_SETTINGS = ("protocol", "score_shots", "reserved_shots")  # all that `scored_minimum` reads


def aligned(cells: Sequence[Settings], catalogue: Catalogue) -> tuple[list[dict[str, Any]], list[str]]:
    """The `align` hook: the settings that each cell adds, and notes that name the classes which it loses."""
    by_split: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for number, s in enumerate(cells):
        by_split[tuple(getattr(s, name) for name in names_for(declaring.split))].append(number)
    additions: list[dict[str, Any]] = [{} for _ in cells]
    notes = []
    for numbers in by_split.values():
        minimum = max(scored_minimum(cells[number]) for number in numbers)
        lost: dict[str, dict[int, int]] = {"test": {}, "validation": {}}  # the sizes, by class
        for number in numbers:
            if scored_minimum(cells[number]) == minimum:
                continue
            parts, sizes = split_classes(catalogue, cells[number]).parts, scored_sizes(catalogue, cells[number])
            for part, indices in lost.items():
                if small := {index: sizes[index] for index in parts.get(part, ()) if sizes[index] < minimum}:
                    additions[number] = {"reserved_shots": minimum - 1}
                    indices |= small
        for part, indices in lost.items():
            if names := [f"{catalogue.classes[index]} ({size})" for index, size in sorted(indices.items())]:
                notes.append(
                    f"Some cells need {minimum} images to score a class. So that all cells take the same test, these "
                    f"{part} classes of {catalogue.name} are left out of all ({len(names):,}): "
                    f"{some(names, _MOST_NAMED)}"
                )
    return additions, notes


def unequal_tests(analysis: Any) -> Iterator[str]:
    """A caveat for a folder whose sweep did not align its cells."""
    finals = analysis.finals
    if finals.reindex(columns=_SIZE_SETTINGS).nunique(dropna=False).max() < 2:
        return
    keys = [name for name in ("dataset", "data_name", *names_for(declaring.split)) if name in finals]
    uneven: set[str] = set()
    for _, runs in finals.groupby(keys, dropna=False):
        sizing = runs.reindex(columns=_SIZE_SETTINGS)
        minimums = sizing.apply(lambda row: scored_minimum(parse(row.dropna().to_dict())), axis=1)
        scored = analysis.table("classes", runs["run_id"][minimums < minimums.max()])
        if len(scored):
            uneven |= set(scored["class"][scored["images"] < minimums.max()])
    if uneven:
        yield (
            "The cells were tested on different classes, so their difference is not the effect of the shots or the "
            f"protocol alone. Only some cells could score {some(sorted(uneven))}. Run the sweep's command again to "
            "score all cells on the same classes."
        )
