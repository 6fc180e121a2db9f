"""Learn a policy, or judge a given one, with a cross-fitted lower bound on its value."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from operator import add

import numpy as np

from pessopt.algorithms import calibration, selection
from pessopt.algorithms.actor_critic import Iterate
from pessopt.algorithms.backward import backward_pass
from pessopt.algorithms.behaviour import clone_behaviour
from pessopt.algorithms.evaluation import Bound, Returns
from pessopt.algorithms.learners import Learner
from pessopt.algorithms.study import Study
from pessopt.arrays import Array, Mask
from pessopt.logs.log import TableFeatures
from pessopt.logs.steps import Regressions, Rule
from pessopt.policies.base import FeaturePolicy
from pessopt.policies.log_linear import LogLinearPolicy, MixturePolicy
from pessopt.progress import Task, progress
from pessopt.solvers.options import Options


@dataclass(frozen=True, eq=False)
class Learned:
    iterates: Sequence[Iterate]
    bounds: Sequence[Bound]  # one for each iterate that has a point
    chosen: int  # the iterate returned or, if the policy is no single iterate, its nearest
    policy: FeaturePolicy | None
    bound: Bound | None
    origin: str  # "iterate", "mixture" or "behaviour"
    supported: bool  # held-out episodes put the policy ahead of the first iterate


def _q_weights(study: Study, data: Regressions, policy: Rule, seed: int) -> Array:
    return np.array([fit.weights for fit in backward_pass(data, policy, study.settings, seed).fits])


def _splits(study: Study, seed: int) -> Iterator[Mask]:
    """Each fold's held-out episodes. A log too small to split has none."""
    fold = calibration.folds(study.log.n_episodes, seed)
    if all((study.clean.kept & (fold == k)).any() for k in range(calibration.FOLDS)):
        yield from (fold == k for k in range(calibration.FOLDS))


def judge(study: Study, components: Sequence[Rule], delta: float, seed: int) -> Bound:
    """The bound for a given policy, or an even mixture of several."""
    parts = [
        study.evaluator.returns(
            rule, _q_weights(study, study.clean.restricted(~held), rule, seed), held
        )
        for rule in components
        for held in _splits(study, seed)
    ]
    if not parts:
        return study.evaluator.no_evidence()
    return study.evaluator.bound(reduce(add, parts) / len(components), delta)


def _iterates(study: Study, learner: Learner, options: Options, task: Task) -> list[Iterate]:
    """Ctrl-C keeps the iterates so far."""
    iterates: list[Iterate] = []
    try:
        for iterate in learner.run(learner.data, study.behaviour, options):
            iterates.append(iterate)
            task.update(len(iterates) / (len(learner.step_sizes) + 1))
    except KeyboardInterrupt:
        if not iterates:
            raise
    return iterates


def _returns(
    study: Study,
    iterates: Sequence[Iterate],
    leanings: Sequence[LogLinearPolicy],
    asked: Mask,
) -> list[Returns]:
    """The iterates' returns, then the leanings', which borrow the behaviour's model."""
    models = [(it.policy, it.result.point.centres) for it in iterates if it.result.point]
    models += [(policy, models[0][1]) for policy in leanings if models]
    return [study.evaluator.returns(policy.rule, q, asked) for policy, q in models]


def learn_policy(study: Study, learner: Learner, options: Options) -> Learned:
    """Run the learner on the whole log, then on each fold's complement to judge its iterates."""
    recipe, evaluator, steps = learner.recipe, study.evaluator, learner.data.horizon
    tabular = recipe.guarded and isinstance(study.log.features, TableFeatures)
    leans = selection.LEANS if tabular and not recipe.mixture else ()
    with progress("Learning", 1 + calibration.FOLDS) as task:
        iterates = _iterates(study, learner, options, task)
        values = [it.result.objective for it in iterates if it.result.objective is not None]
        if not values:
            return Learned(iterates, (), 0, None, None, "iterate", False)
        leanings = [selection.leaning(study.behaviour, lean, steps) for lean in leans]
        in_sample = _returns(study, iterates, leanings, np.ones(study.log.n_episodes, bool))
        quick = Options("heuristic", seed=options.seed, oracle=options.oracle)
        refitter = replace(learner, recipe=replace(recipe, coupling=None))
        by_fold = []
        with suppress(KeyboardInterrupt):
            for held in _splits(study, options.seed):
                behaviour = clone_behaviour(study.clean.restricted(~held), evaluator.hidden)
                run = list(
                    islice(
                        refitter.run(learner.data.restricted(~held), behaviour, quick), len(values)
                    )
                )
                if sum(it.result.point is not None for it in run) < len(values):
                    break
                rivals = [selection.leaning(behaviour, lean, steps) for lean in leans]
                by_fold.append(_returns(study, run, rivals, held))
                task.update(1 + len(by_fold), "checking on held-out episodes")

    judged = len(by_fold) == calibration.FOLDS
    held_out = [reduce(add, parts) for parts in zip(*by_fold, strict=True)] if judged else []

    def bound(positions: Sequence[int], delta: float) -> Bound:
        """Cross-fitting judges the method, and the whole log this very policy: take the lower."""
        if not judged:
            return evaluator.no_evidence()
        means = [
            reduce(add, (r[i] for i in positions)) / len(positions) for r in (held_out, in_sample)
        ]
        return min((evaluator.bound(mean, delta) for mean in means), key=lambda b: b.value)

    bounds = [bound([i], recipe.delta / len(in_sample)) for i in range(len(in_sample))]
    chosen, supported = int(np.argmax(values)), False
    if judged:
        honest = [returns.values[~evaluator.suspect] for returns in held_out]
        logged = honest[0] + held_out[0].forfeited[~evaluator.suspect]
        guarded, supported = selection.choose(honest, logged, values, len(values) if leans else 0)
        chosen = guarded if recipe.guarded else chosen
    elif recipe.guarded and not by_fold and not list(_splits(study, options.seed)):
        chosen = 0
    policies = [*(it.policy for it in iterates[: len(values)]), *leanings]
    if recipe.mixture:
        parts = [policy for policy in policies if isinstance(policy, LogLinearPolicy)]
        whole = bound(range(len(parts)), recipe.delta)
        return Learned(
            iterates, bounds, len(parts) - 1, MixturePolicy(parts), whole, "mixture", supported
        )
    origin = "behaviour" if chosen >= len(values) or (recipe.guarded and chosen == 0) else "iterate"
    return Learned(
        iterates,
        bounds[: len(values)],
        chosen * (chosen < len(values)),
        policies[chosen],
        bounds[chosen],
        origin,
        supported,
    )
