"""Fractional designs: a balanced part of the cells, in which no main effect is mixed with a two-factor interaction.

A switch is a factor with two levels. The first few switches take every combination. Each further one has a generator,
a set of those first ones, and leaves its baseline level exactly where an odd number of them do. So the baseline cell
is always in the design.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

FEWEST_SWITCHES, MOST_SWITCHES = 4, 128

# The standard minimum-aberration designs of resolution IV or more in the fewest cells, by the number of switches.
_GENERATORS = {
    4: "ABC",
    5: "ABCD",
    6: "ABC BCD",
    7: "ABC BCD ACD",
    8: "BCD ACD ABC ABD",
    9: "BCDE ACDE ABDE ABCE",
    10: "ABCD ABCE ABDE ACDE BCDE",
    11: "ABC BCD CDE ACD ADE BDE",
}


class Fraction:
    def __init__(self, switches: Sequence[str]) -> None:
        free = (len(switches) - 1).bit_length() + 1  # resolution IV needs twice as many cells as switches
        self.size = 2**free
        self._free = list(switches[:free])
        if len(switches) in _GENERATORS:
            words = [[ord(letter) - ord("A") for letter in word] for word in _GENERATORS[len(switches)].split()]
        else:  # the fold-over design: no sum of three sets of odd size is empty
            words = [list(word) for size in range(3, free + 1, 2) for word in itertools.combinations(range(free), size)]
        self._generators = {name: frozenset([name]) for name in self._free} | {
            name: frozenset(self._free[index] for index in word)
            for name, word in zip(switches[free:], words, strict=False)
        }

    def rows(self) -> Iterator[dict[str, int]]:
        """For each cell, 0 for the switches at their baseline level and 1 for the others."""
        for bits in itertools.product((0, 1), repeat=len(self._free)):
            changed = set(itertools.compress(self._free, bits))
            yield {name: len(generator & changed) % 2 for name, generator in self._generators.items()}

    def aliases(self) -> list[list[tuple[str, str]]]:
        """The groups of two-factor interactions that this design cannot tell apart."""
        pairs = defaultdict(list)
        for a, b in itertools.combinations(self._generators, 2):
            pairs[self._generators[a] ^ self._generators[b]].append((a, b))
        return [group for group in pairs.values() if len(group) > 1]
