"""The default learners, and which of them a log calls for."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pessopt.algorithms.actor_critic import actor_critic
from pessopt.arrays import Array, Mask
from pessopt.clock import Clock
from pessopt.learning.advantage import Advantage, LinearValues, NotSparse
from pessopt.learning.basis import Basis
from pessopt.learning.counts import plan_on_counts
from pessopt.learning.critics import Critic, DiscountedCritic, PerStepCritic, PooledCritic
from pessopt.learning.dense import DenseAdvantage
from pessopt.learning.imitation import rarest_share
from pessopt.learning.proposal import Learner, Proposal, largest_first, until, without_critic
from pessopt.learning.recipe import Recipe

_TRIED = 2  # visits, so that one is usually left when a fold is held out
_POOLED_WORK = 1e6  # steps × (rows + states × actions): about a second for each run
_DENSE_WORK = 2e10  # multiplications: about a second for each run


def default_learners(basis: Basis, recipe: Recipe) -> dict[str, Learner]:
    study, learners = basis.study, dict[str, Learner]()
    horizon, (n_states, n_actions, d) = study.log.horizon, basis.features.shape

    def add(name: str, critic: type[Critic], regression: type[Advantage] = Advantage) -> None:
        learners[name] = partial(_climb, basis, recipe, critic, regression)

    work = horizon * (len(basis.experience.rows) + n_states * n_actions)
    if horizon > 1 and (study.discount or work > _POOLED_WORK):
        add("discounted critic", DiscountedCritic)
    else:
        critic = PooledCritic if horizon > 1 else PerStepCritic
        add("pooled critic" if horizon > 1 else "sparse advantage", critic)
        width, n = d / n_actions, len(basis.experience.rows)
        affordable = n * width * min(width, n / n_actions) <= _DENSE_WORK
        if basis.dictionary is None:
            add("linear values", critic, LinearValues)
        elif horizon == 1 and recipe.sparsity is None and affordable:
            add("dense advantage", critic, DenseAdvantage)
    if not study.discount and not study.pooled:
        add("per-step critic", PerStepCritic)
    if basis.listable is not None and recipe.sparsity is None:
        learners["planning on counts"] = partial(_plan, basis)
    return learners


def _climb(
    basis: Basis,
    recipe: Recipe,
    kind: type[Critic],
    regression: type[Advantage],
    episodes: Mask,
    clock: Clock,
    _trial: bool,
) -> Proposal:
    """Algorithm 2, from the logger."""
    rows = basis.experience.rows.take(episodes)
    actor = replace(
        basis.imitate(episodes), rarest=rarest_share(len(rows), basis.features.shape[1])
    )
    if actor.table is not None:
        # Where the logger's choice depends on the very state, so may what an action does there.
        tried = basis.listed_visits(rows) >= _TRIED
        actor = replace(actor, table=replace(actor.table, ranks=tried[None] * 1))
    critic = kind(basis, actor, recipe, episodes, regression)
    count, sizes = recipe.iterations or critic.iterations, list[float]()

    def step_size(t: int, weights: Array) -> float | Array:
        spreads = np.array(
            [each.spread(w) for each, w in zip(critic.regressions, weights, strict=True)]
        )
        steps = critic.strides(count - 1)[t] / np.where(spreads > 1e-9, spreads, np.inf)
        sizes.append(recipe.step_size or float(steps[0]))
        return recipe.step_size or steps[:, None]

    start = np.zeros((len(critic.regressions), len(basis.logit)))
    try:
        iterates, verdicts = until(clock, count, actor_critic(critic, start, step_size))
    except NotSparse:
        return Proposal(None, "iterate", [], 0, [], {}, stopped=True)
    chosen, weights = critic.pick(iterates, verdicts)
    fits = [(critic.fits[h], each) for h, each in enumerate(critic.regressions)]
    radii = recipe.radii(critic.horizon)
    settings = {
        "sparsity": recipe.sparsity or max(len(fit.support) for fit, _ in fits),
        "trim": 0,
        "ridge": 1 / len(rows) if recipe.ridge is None else recipe.ridge,
        "alpha": [
            each.alpha(fit) if radius is None else radius
            for (fit, each), radius in zip(fits * (critic.horizon // len(fits)), radii, strict=True)
        ],
        "l1": [math.inf] * critic.horizon,
        "step_sizes": sizes,
        "discount": getattr(critic, "discount", None),
    }
    support = largest_first(verdicts[chosen].weights, basis.names)
    stopped = len(verdicts) < count
    return Proposal(
        replace(actor, weights=weights), "iterate", verdicts, chosen, support, settings, stopped
    )


def _plan(basis: Basis, episodes: Mask, _clock: Clock, _trial: bool) -> Proposal:
    policy, value = plan_on_counts(basis, episodes)
    return without_critic(policy, "counts", value, basis.study.discount)
