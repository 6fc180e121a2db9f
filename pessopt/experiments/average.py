"""Learners scored on known MDPs, by the gain that they lose from the worst start."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pessopt.algorithms.average.alpha import problem_at
from pessopt.algorithms.average.learning import learn_average
from pessopt.arrays import Array, Index
from pessopt.experiments import average_baselines as baselines
from pessopt.instances.average import families
from pessopt.instances.average.chain import PolicyChain
from pessopt.instances.average.lower_bounds import transient_instance
from pessopt.instances.average.mdp import TabularMDP, Transitions
from pessopt.logs.transitions import read_transitions
from pessopt.progress import progress
from pessopt.solvers.options import Options

Family = Callable[[int], TabularMDP]

CALIBRATION: Mapping[str, Family] = {
    "RiverSwim": lambda _: families.river_swim(),
    "garnet": lambda seed: families.garnet(seed=seed),
    "queue": lambda _: families.controlled_queue(),
}
HELD_OUT: Mapping[str, Family] = {
    "inventory": lambda _: families.inventory(),
    "machine repair": lambda _: families.machine_repair(),
    "slippery grid": lambda seed: families.slippery_grid(seed=seed),
}
LEARNERS = ("pessopt", "plug-in", "plug-in on logged actions", "behaviour cloning")

_DELTA = 0.05
_FAVOURITE_SHARE = 0.7  # how often a behaviour that is not uniform takes its favourite action


def score(mdp: TabularMDP, transitions: Transitions, best: Array) -> dict[str, float]:
    """Each learner's loss against the optimal gains `best`, and our true gain and its bound."""
    log = read_transitions(transitions.table())
    problem = problem_at(None, log.counts, _DELTA)
    learned = learn_average(problem, log, _DELTA, Options())

    def gain_of(actions: Index) -> Array:
        policy = np.full(mdp.n_states, learned.policy.otherwise)
        policy[np.array(log.states)] = np.array(log.actions)[actions]
        return PolicyChain(mdp, policy).gain

    gains = [
        gain_of(log.counts.action[learned.values.choice]),
        gain_of(baselines.plug_in(log.counts, logged_only=False)),
        gain_of(baselines.plug_in(log.counts, logged_only=True)),
        gain_of(baselines.cloned(log.counts)),
    ]
    losses = {name: float((best - gain).max()) for name, gain in zip(LEARNERS, gains, strict=True)}
    return losses | {
        "gain": float(gains[0].min()),
        "gain_bound": learned.gain_bound,
        "every_state_logged": len(log.states) == mdp.n_states,
    }


def losses_by_size(
    named: Mapping[str, Family], sizes: Sequence[int], seeds: Sequence[int]
) -> pd.DataFrame:
    """A row for each family, seed, behaviour and size.

    Odd seeds log one trajectory; even seeds draw pairs from the behaviour's stationary law.
    """
    rows: list[dict[str, Any]] = []
    with progress("Scoring learners", len(named) * len(seeds)) as task:
        for done, (name, seed) in enumerate(product(named, seeds)):
            rows += [
                {"family": name, "seed": seed} | row for row in _runs(named[name], sizes, seed)
            ]
            task.update(done + 1)
    return pd.DataFrame(rows)


def _runs(family: Family, sizes: Sequence[int], seed: int) -> Iterator[dict[str, Any]]:
    mdp, rng = family(seed), np.random.default_rng([seed, 1])
    optimal = baselines.plan(mdp)
    best, uniform = PolicyChain(mdp, optimal).gain, np.full(mdp.rewards.shape, 1 / mdp.n_actions)
    favourites = {
        "uniform": uniform,
        "expert": mdp.probabilities(optimal),
        "arbitrary": mdp.probabilities(rng.integers(mdp.n_actions, size=mdp.n_states)),
    }
    for name, favourite in favourites.items():
        behaviour = _FAVOURITE_SHARE * favourite + (1 - _FAVOURITE_SHARE) * uniform
        law = PolicyChain(mdp, behaviour).stationary[:, None] * behaviour
        for size in sizes:
            if seed % 2:
                transitions = mdp.walk(behaviour, size, seed=rng)
            else:
                visits = rng.multinomial(size, law.ravel() / law.sum())
                transitions = mdp.sample(visits.reshape(law.shape), rng)
            yield {"behaviour": name, "size": size} | score(mdp, transitions, best)


def losses_by_transient_visits(
    visits: Sequence[int], sizes: Sequence[int], seeds: Sequence[int], radius: float = 10
) -> pd.DataFrame:
    """The first lower-bound family, by the visits to its transient and its recurrent pairs."""
    rows: list[dict[str, Any]] = []
    for count, size, seed in product(visits, sizes, seeds):
        rng = np.random.default_rng([seed, count, size])
        actions = transient_instance(radius, size).mdp.n_actions
        hidden = int(rng.integers(2)), int(rng.integers(actions))
        mdp, allowed, _ = transient_instance(radius, size, *hidden)
        allowed[1] = count
        scores = score(mdp, mdp.sample(allowed, rng), np.ones(2))
        rows.append({"visits": count, "size": size, "seed": seed} | scores)
    return pd.DataFrame(rows)
