"""Judging policies on episodes that neither they nor their value models have seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from operator import add

import numpy as np

from pessopt.algorithms.actor_critic import Iterate
from pessopt.arrays import Mask
from pessopt.evaluation.bound import Bound, Returns
from pessopt.learning import calibration
from pessopt.learning.backward import backward_pass
from pessopt.learning.behaviour import clone_behaviour
from pessopt.learning.learners import Learner
from pessopt.learning.selection import leaning
from pessopt.learning.study import Study
from pessopt.logs.steps import Rule
from pessopt.policies.log_linear import LogLinearPolicy
from pessopt.progress import Task
from pessopt.solvers.options import Options


def splits(study: Study, seed: int) -> list[Mask]:
    """Each fold's held-out episodes. A log too small to split has none."""
    fold = calibration.folds(study.log.n_episodes, seed)
    held = [fold == k for k in range(calibration.FOLDS)]
    return held if all((study.clean.kept & part).any() for part in held) else []


def judge(study: Study, components: Sequence[Rule], delta: float, seed: int) -> Bound:
    """The bound for a given policy, or an even mixture of several."""
    parts = []
    for held in splits(study, seed):
        for rule in components:
            fits = backward_pass(study.clean.restricted(~held), rule, study.settings, seed).fits
            parts.append(study.evaluator.returns(rule, np.array([f.weights for f in fits]), held))
    if not parts:
        return study.evaluator.no_evidence()
    return study.evaluator.bound(reduce(add, parts) / len(components), delta)


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One entry for each iterate, then one for each lean."""

    held_out: Sequence[Returns]  # of the policies that each fold's complement gave
    in_sample: Sequence[Returns]  # of the policies themselves

    def bound(self, study: Study, positions: Sequence[int], delta: float) -> Bound:
        """For an even mixture of these policies: the lower of the two verdicts."""
        means = (
            reduce(add, (returns[i] for i in positions)) / len(positions)
            for returns in (self.held_out, self.in_sample)
        )
        return min((study.evaluator.bound(mean, delta) for mean in means), key=lambda b: b.value)


def cross_fit(
    study: Study,
    learner: Learner,
    iterates: Sequence[Iterate],
    leans: Sequence[float],
    options: Options,
    task: Task,
) -> Verdicts | None:
    """Run the learner again without each fold. None if there are no folds, or a critic fails."""

    def returns(run: Sequence[Iterate], behaviour: LogLinearPolicy, asked: Mask) -> list[Returns]:
        models = [(it.policy, it.result.point.centres) for it in run if it.result.point]
        # The first iterate is the behaviour, whose model serves its leanings too.
        models += [(leaning(behaviour, lean, learner.data.horizon), models[0][1]) for lean in leans]
        return [study.evaluator.returns(policy.rule, q, asked) for policy, q in models]

    quick = Options("heuristic", seed=options.seed, oracle=options.oracle)
    refitter = replace(learner, recipe=replace(learner.recipe, coupling=None))
    by_fold = []
    for held in splits(study, options.seed):
        behaviour = clone_behaviour(study.clean.restricted(~held), study.evaluator.hidden)
        rerun = refitter.run(learner.data.restricted(~held), behaviour, quick)
        run = list(islice(rerun, len(iterates)))
        if run[-1].result.interrupted:
            raise KeyboardInterrupt
        if run[-1].result.point is None:
            return None
        by_fold.append(returns(run, behaviour, held))
        task.update(1 + len(by_fold), "checking on held-out episodes")
    if not by_fold:
        return None
    held_out = [reduce(add, parts) for parts in zip(*by_fold, strict=True)]
    return Verdicts(held_out, returns(iterates, study.behaviour, study.everything.kept))
