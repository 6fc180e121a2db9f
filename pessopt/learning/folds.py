"""Which episodes the learners see, and which judge what they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.clock import Clock
from pessopt.evaluation.study import Study
from pessopt.evaluation.trial import Trial, judge
from pessopt.learning.basis import Basis, RuleOn
from pessopt.learning.proposal import Learner, Proposal
from pessopt.learning.selection import Witnesses
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.log_linear import MixturePolicy
from pessopt.progress import progress

_AMPLE_ROWS = 200_000  # from which one fold judges as well as is needed
_AMPLE_STATES = 100_000  # distinct ones: a run on so many takes several seconds
_COMPONENTS_JUDGED = 10  # of a long mixture, evenly spaced: neighbouring iterates hardly differ


@dataclass(frozen=True, eq=False)
class Folds:
    training: Mask  # the episodes that the returned policy is fitted to
    held_out: Sequence[Mask]  # each judges a run on the training episodes outside it

    @property
    def apart(self) -> bool:
        """No training episode is a judge, so the policy that was judged is the one to return."""
        return bool(self.held_out) and not (self.training & self.held_out[0]).any()

    @classmethod
    def of(cls, study: Study, seed: int) -> "Folds":
        """Every fold in turn; but one alone for a finite-sample bound, or if the log is large."""
        n, n_states = study.log.n_episodes, study.rows.states.shape[0]
        if not study.folds or not (study.finite_sample or n_states > _AMPLE_STATES):
            return cls(
                np.ones(n, bool), study.folds[: 1 if len(study.rows) > _AMPLE_ROWS else None]
            )
        # One step takes a single regression, and several take one for each iterate.
        most = _AMPLE_STATES * (2 if study.log.horizon == 1 else 1)
        outside = ~study.folds[0]
        drawn = np.random.default_rng(seed).random(n) < most / (n_states * outside.mean())
        return cls(outside & drawn, study.folds[:1])


@dataclass(frozen=True, eq=False)
class Tried:
    name: str
    proposals: Sequence[Proposal]  # one for each fold
    trial: Trial

    @cached_property
    def witnesses(self) -> Witnesses:
        trial, study = self.trial, self.trial.study
        honest = trial.judged & ~study.suspect

        def refitted(count: int, roughly: bool) -> Array:
            gone = trial.witnesses(count)
            if not roughly:
                return trial.without(gone).advantage[honest & ~gone]
            # One fold shows how far the estimates move, in a third of the time.
            rest = trial.without(gone, among=study.fold == 0)
            moves = (rest.paired - trial.paired)[rest.judged & honest]
            return trial.advantage[honest & ~gone] + float(moves.sum()) / max(len(moves), 1)

        return Witnesses(trial.advantage, trial.judged, study.suspect, study.trim, refitted)


def try_on_folds(
    basis: Basis, learners: Mapping[str, Learner], folds: Folds, clock: Clock
) -> list[Tried]:
    """Run each learner without each fold, which then judges its policy, while time lasts."""
    tried: list[Tried] = []
    runs = len(learners) * len(folds.held_out)
    with progress("Learning", runs) as task:
        for i, (name, learner) in enumerate(learners.items() if runs else ()):
            proposals = []
            for done, held in enumerate(folds.held_out, i * len(folds.held_out)):
                if clock.expired:
                    return tried
                task.update(done, name)
                # The last run on all episodes, and the judging, take about as long as three more.
                share = Clock(clock.remaining / (runs - done + 3))
                proposals.append(learner(folds.training & ~held, share, True))
                if proposals[-1].policy is None:
                    break
            policies = [proposal.policy for proposal in proposals if proposal.policy is not None]
            if len(policies) == len(proposals) and not clock.expired:
                tried.append(Tried(name, proposals, judge_on_folds(basis, policies, folds)))
                _ = tried[-1].witnesses  # now, so that the clock sees what judging costs
    return tried


def judge_on_folds(basis: Basis, policies: Sequence[FeaturePolicy], folds: Folds) -> Trial:
    pairs = zip(policies, folds.held_out, strict=True)
    parts = [(RuleOn(basis, part), held) for policy, held in pairs for part in _components(policy)]
    return judge(basis.study, parts)


def _components(policy: FeaturePolicy) -> Sequence[FeaturePolicy]:
    if not isinstance(policy, MixturePolicy) or policy.horizon == 1:
        return [policy]
    groups = np.array_split(range(len(policy.components)), _COMPONENTS_JUDGED)
    return [policy.components[group[len(group) // 2]] for group in groups if len(group)]
