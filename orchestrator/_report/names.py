"""What the report calls factors, levels, parameters and metrics: their labels, or else their own names."""

from __future__ import annotations

from orchestrator._statistics.contrasts import Code, Term
from orchestrator._statistics.design import Condition
from orchestrator._statistics.effects import Effect
from orchestrator.analysis import Analysis
from search_spaces import Label, LevelLabel, spelled

_UNLABELLED = Label()


class Names:
    def __init__(self, analysis: Analysis) -> None:
        self._design = analysis.design
        self._labels = analysis.manifest.meanings.labels
        self.metric, self.select = self.of(analysis.metric), self.of(analysis.select)

    def of(self, name: str) -> str:
        return self._labels.get(name, _UNLABELLED).name or name

    def meaning(self, name: str) -> str:
        return self._labels.get(name, _UNLABELLED).meaning

    def factor(self, factor: int) -> str:
        return self.of(self._design.names[factor])

    def _level_label(self, factor: int, index: int) -> LevelLabel:
        levels = self._labels.get(self._design.names[factor], _UNLABELLED).levels
        return levels.get(spelled(self._design.level(factor, index)), _UNLABELLED)

    def level(self, factor: int, index: int) -> str:
        plain = ("off", "on")[index] if self.is_switch(factor) else spelled(self._design.level(factor, index))
        return self._level_label(factor, index).name or plain

    def level_meaning(self, factor: int, index: int) -> str:
        return self._level_label(factor, index).meaning

    def is_switch(self, factor: int) -> bool:
        """Whether it is off in the baseline, and on at its only other level."""
        return spelled(list(self._design.factors[self._design.names[factor]])) == "[false, true]"

    def part(self, factor: int, index: int) -> str:
        """A level that can stand alone in a sentence: `batch folding`, `matching network` or `depth=3`."""
        if self.is_switch(factor) and index:
            return self.factor(factor)
        return self._level_label(factor, index).name or f"{self.factor(factor)}={self.level(factor, index)}"

    def comparison(self, term: Term) -> str:
        """`matching network against prototypical network`, or for an interaction `A × B`."""
        (factor, level), *others = term
        if others or self.is_switch(factor):
            return " × ".join(self.part(*part) for part in term)
        return f"{self.part(factor, level)} against {self.level(factor, 0)}"

    def condition(self, condition: Condition) -> str:
        return ", ".join(self.part(*part) for part in condition)

    def where(self, within: Condition) -> str:
        """`without batch folding`, or `with shots=5`."""
        (factor, level), *others = within
        if others or not self.is_switch(factor):
            return f"with {self.condition(within)}"
        return f"{'with' if level else 'without'} {self.factor(factor)}"

    def effect(self, effect: Effect) -> str:
        name = self.comparison(effect.term)
        return f"{name}, {self.where(effect.within)}" if effect.within else name

    def cell(self, code: Code) -> str:
        """A cell by how it differs from the baseline, and its condition."""
        parts = [part for part in enumerate(code) if part[1] and not self._design.is_condition(part[0])]
        name = " + ".join(self.part(*part) for part in parts) or "baseline"
        condition = self._design.condition(code)
        return f"{name} ({self.condition(condition)})" if condition else name
