"""A cell's own parts against their contracts, before anything trains. Imports torch only for a user's part."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from fewsweep_io.errors import InputError
from learners._config.settings import Settings
from learners._networks import plugins

if TYPE_CHECKING:
    from learners._networks.rules import Rule


def warnings_for(s: Settings) -> list[str]:
    """The `check` hook. It refuses a part that would make this cell's score wrong."""
    warnings = [warning for role, path in plugins.named(s).items() for warning in _of_part(s, role, path)]
    if s.learner_spec.scores_only and s.trains_episodes:
        warnings.append(f"learner={s.learner} acts only in scoring. Episodes train its network as they train pmn's.")
    return warnings


def _of_part(s: Settings, role: str, path: str) -> Iterator[str]:
    own = {name: value for name, value in s.options(role).items() if name != "revision"}
    broken, failure = _examined(plugins.load(role, path), json.dumps(own, sort_keys=True))
    command = f"`python -m learners.contracts {path}`"
    for rule in broken:
        found = f'{role}={path} breaks the rule "{rule.text}"'
        if rule.spoils_score(s):
            raise InputError(f"{found}, so its score would be wrong. {rule.cure or 'Mend it.'} {command} tests it.")
        yield f"{found}. It runs all the same. {command} tests it."
    if failure:
        yield f"{role}={path} could not be tested to the end, since it raised {failure}. {command} shows where."


@cache
def _examined(kind: type, options: str) -> tuple[list[Rule], str | None]:
    """The broken rules, and the error that ended the test. Its inputs are tiny, so a run may not meet that error."""
    from learners._networks.rules import examined

    broken = []
    try:
        for rule in examined(kind, json.loads(options)):
            if not rule.kept:
                broken.append(rule)
                if rule.ends_test:
                    break
    except Exception as error:
        return broken, f"{type(error).__name__}: {error}"
    return broken, None
