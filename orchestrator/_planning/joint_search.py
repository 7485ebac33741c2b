"""Studies that are tuned together, in rounds of one trial each.

Trial t of a study learns from the trials up to t − `parallel` of every study, and from all trials of those that have
concluded. A stored proposal or choice holds as long as its own study's trials do. So added cells change no old one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from orchestrator._planning.cells import Study
from orchestrator._planning.searches import Books, Need, Progress, Search
from orchestrator._search import joint, samplers
from orchestrator._search.surface import Searched
from orchestrator._search.trials import Gains
from orchestrator._storage.ids import digest
from orchestrator._storage.records import Proposal, Settings

_TRIES_DEFAULTS_FROM = 4  # trials. With fewer, studies cannot spare one for the same point


def joint_searches(studies: Iterable[Study], books: Books) -> list[Search]:
    """One for each condition and split. One fold's validation data is another's test, and must not tune it."""
    hooks, groups = books.plan.objective.hooks, defaultdict(list)
    for study in studies:
        condition = [study.cell.levels[name] for name in books.plan.meanings.conditions]
        split = [study.cell.settings.get(name) for name in (*hooks.split_settings, hooks.split_seed)]
        groups[digest([condition, split])].append(study)
    return [JointSearch(group, books) for group in groups.values()]


def _choice_key(study: Study) -> tuple[str, int]:
    return f"{study.id}_choice", study.trials


class JointSearch(Search):
    def __init__(self, studies: Sequence[Study], books: Books) -> None:
        self.members, self._books = [Progress(study, books) for study in studies], books
        # Cells that compute the same have one id, and so the same proposals. A wanted one speaks for them.
        ranked = sorted(self.members, key=lambda own: (own.study.wanted, digest(own.study.name)))
        self._distinct = {own.study.id: own for own in ranked}
        self._metric, parameters = studies[0].metric, max(len(study.params) for study in studies)
        self.tune = samplers.paced(studies[0].tune, len(self._distinct), parameters)

    @property
    def _open(self) -> list[Progress]:
        return [own for own in self._distinct.values() if own.study.wanted and not own.is_concluded]

    @property
    def _round(self) -> int:
        return min(len(own.trials) for own in self._open)

    def advance(self) -> Need | None:
        for own in self.members:
            self._follow(own)
        if not (last_first := self._open[::-1]):  # to wait for the run that starts last spares most calls
            return None
        if (number := self._round) == self.tune.trials:
            if late := next((own for own in last_first if own.finished < number), None):
                return Need(late.first_open_run)
            self._choose()
            return self.advance()
        for own in last_first:
            stored = own.stored() if len(own.trials) == number else None
            if own.finished < max(samplers.awaited(number, self.tune), (stored and stored.learnt_from) or 0):
                return Need(own.first_open_run)
        return Need(None)

    def _follow(self, own: Progress) -> None:
        def holds(stored: Proposal) -> bool:
            return own.finished >= (count := stored.learnt_from or 0) and stored.basis == own.basis(count)

        while len(own.trials) < own.study.trials and (stored := own.stored()) and holds(stored):
            own.add(stored)
        if not own.is_concluded and own.finished == own.study.trials:
            if samplers.best(self._metric, own.learn(own.finished).trials) is None:
                own.conclude(None)
            elif (choice := self._books.proposals.get(_choice_key(own.study))) and holds(choice):
                own.conclude(choice.params)

    def _peers(self) -> list[Progress]:
        """The studies that are in this round. If it has been proposed before, they are those that were in it then."""
        proposals, later = self._books.proposals, self._round + 1
        again = any((own.study.id, later) in proposals or _choice_key(own.study) in proposals for own in self._open)
        return [own for own in self._distinct.values() if own.study.wanted] if again else self._open

    def _known(self, peers: Collection[Progress], count: int) -> tuple[list[Searched], Gains]:
        """The first so many trials of the peers, and all of the others, which no longer change."""
        histories = {}
        for own in self._distinct.values():
            known = count if own in peers else own.finished
            trials = own.learn(known).trials[:known]
            if own in peers or self._has_score(own):  # failures alone say nothing about the parameters
                histories[own] = trials
        gains = Gains((run for trials in histories.values() for _, run in trials), self._metric)
        studies = [(own.study, gains.trials(trials)) for own, trials in histories.items()]
        return [Searched(study.id, study.levels, study.params, trials) for study, trials in studies], gains

    def _has_score(self, own: Progress) -> bool:
        return samplers.best(self._metric, own.history.trials) is not None

    def _is_allowed(self, key: str, params: Settings) -> bool:
        return self._books.plan.trial(self._distinct[key].study, 0, params, []).problem is None

    def propose(self) -> None:
        number, tune = self._round, self.tune
        count = samplers.awaited(number, tune)
        peers = {own.study.id: own for own in self._peers()}
        studies, gains = self._known(set(peers.values()), count)
        if number == 0 and tune.trials >= _TRIES_DEFAULTS_FROM:
            found = {
                key: {name: own.study.cell.params[name] for name in own.study.params} for key, own in peers.items()
            }
        elif samplers.learns(number, tune):
            running = {key: [job.params for job in own.trials[count:number]] for key, own in peers.items()}
            given = {key: own.trials[number].params for key, own in peers.items() if len(own.trials) > number}
            found = joint.next_round(studies, running, given, peers, [tune.seed, number], self._is_allowed)
        else:
            found = joint.opening(studies, number, tune.startup_trials or 1, tune.seed)
        for key, own in peers.items():
            if len(own.trials) == number:
                runs = [run for _, run in own.history.trials[:count]] if tune.prune else []
                thresholds = gains.thresholds(runs) if samplers.learns(number, tune) else []
                own.save(found[key], thresholds, own.basis(count), count)

    def _choose(self) -> None:
        count, open_ = self.tune.trials, {own.study.id: own for own in self._open}
        for key, params in joint.choices(self._known(set(open_.values()), count)[0], open_, self._is_allowed).items():
            own = open_[key]
            choice = Proposal(params=params, thresholds=[], run_id="", basis=own.basis(count), learnt_from=count)
            self._books.save_proposal(*_choice_key(own.study), choice)
