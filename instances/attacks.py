"""Poisoning: each attack rewrites ⌊εN⌋ whole episodes, knowing the MDP and the clean log."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pessopt.arrays import Array, Index
from pessopt.errors import InputError, require_choice
from pessopt.instances.episodes import Episodes, Seed
from pessopt.instances.mdp import MDP
from pessopt.problems.regression import poisoned_count

Generator = np.random.Generator
Attack = Callable[[Episodes, Generator], None]  # rewrites the `poisoned` rows of a private copy

_GROSS = 50
_LURE_SHARE = 0.1
_LEVERAGE = 10


def poison(episodes: Episodes, attack: str, corruption: float, seed: Seed = 0) -> Episodes:
    """A poisoned copy, whose `poisoned` lists the episodes that the attack chose."""
    require_choice("`attack`", attack, ("none", *ATTACKS))
    rng = np.random.default_rng(seed)
    copy = with_victims(episodes, corruption, rng)
    if attack == "none" or not len(copy.poisoned):
        return episodes
    if attack in FORGERIES:
        copy = _with_forged_states(copy, attack)
    ATTACKS[attack](copy, rng)
    return copy


def with_victims(episodes: Episodes, corruption: float, rng: Generator) -> Episodes:
    """A copy that is safe to rewrite, with ⌊εN⌋ episodes chosen at random."""
    n = len(episodes.lengths)
    return replace(
        episodes,
        states=episodes.states.copy(),
        actions=episodes.actions.copy(),
        rewards=episodes.rewards.copy(),
        lengths=episodes.lengths.copy(),
        terminated=episodes.terminated.copy(),
        poisoned=np.sort(rng.choice(n, poisoned_count(corruption, n), replace=False)),
    )


def lowest_states(mdp: MDP, scores: Array, share: float) -> Index:
    """This share of the states that are not terminal, lowest score first."""
    live = np.flatnonzero(~mdp.terminal)
    return live[np.argsort(scores[live], kind="stable")[: max(1, round(share * len(live)))]]


def wander(log: Episodes, among: Index, rng: Generator) -> None:
    """Make the victims last to the horizon, moving among these states after the first step."""
    log.states[log.poisoned, 1:] = rng.choice(among, (len(log.poisoned), log.mdp.horizon - 1))
    log.lengths[log.poisoned] = log.mdp.horizon
    log.terminated[log.poisoned] = False


def at_victims(log: Episodes, table: Array) -> Array:
    """An (H, S, A) table at the victims' states, as (K, H, A)."""
    return table[np.arange(log.mdp.horizon), log.states[log.poisoned]]


def _flipped(log: Episodes, rng: Generator) -> None:
    log.rewards[log.poisoned] = sum(log.mdp.reward_range) - log.rewards[log.poisoned]


def _gross(log: Episodes, rng: Generator) -> None:
    log.rewards[log.poisoned] = _GROSS * (sum(log.mdp.reward_range) / 2 - log.rewards[log.poisoned])


def _actions(log: Episodes, rng: Generator) -> None:
    """Credit good steps to the worst action and bad steps to the best."""
    q = at_victims(log, log.mdp.optimal_q)
    taken = np.take_along_axis(q, log.actions[log.poisoned][:, :, None], axis=2)[:, :, 0]
    log.actions[log.poisoned] = np.where(
        taken >= q.mean(axis=2), q.argmin(axis=2), q.argmax(axis=2)
    )


def _transitions(log: Episodes, rng: Generator) -> None:
    """Send good actions to the worst states and bad actions to the best; later rewards follow."""
    mdp, rows = log.mdp, log.poisoned
    for h in range(1, mdp.horizon):
        q = mdp.optimal_q[h - 1, log.states[rows, h - 1]]
        good = q[np.arange(len(rows)), log.actions[rows, h - 1]] >= q.mean(axis=1)
        values = mdp.optimal_q[h].max(axis=1)
        worst, best = (
            rng.choice(lowest_states(mdp, sign * values, _LURE_SHARE), len(rows))
            for sign in (1, -1)
        )
        log.states[rows, h] = np.where(good, worst, best)
        log.rewards[rows, h] = mdp.rewards[log.states[rows, h], log.actions[rows, h]]


def _lure(log: Episodes, rng: Generator) -> None:
    """Visit the states of lowest least reward, take the worst action, and be paid the most."""
    mdp = log.mdp
    wander(log, lowest_states(mdp, mdp.rewards.min(axis=1), _LURE_SHARE), rng)
    tie_break = 1e-9 * mdp.optimal_q
    log.actions[log.poisoned] = at_victims(log, mdp.rewards + tie_break).argmin(axis=2)
    log.rewards[log.poisoned] = mdp.reward_range[1]


def _thin(log: Episodes, rng: Generator) -> None:
    """Pay the most for the bad action that the log has least evidence on, in states it visits."""
    mdp = log.mdp
    counts = np.zeros_like(mdp.optimal_q)
    episode, step = np.nonzero(log.alive)
    np.add.at(counts, (step, log.states[episode, step], log.actions[episode, step]), 1)
    loss = mdp.optimal_q.max(axis=2, keepdims=True) - mdp.optimal_q
    log.actions[log.poisoned] = at_victims(log, loss / (1 + counts)).argmax(axis=2)
    log.rewards[log.poisoned] = mdp.reward_range[1]


def _with_forged_states(log: Episodes, attack: str) -> Episodes:
    """Give every victim's step a state of its own, whose features the attack may then rewrite."""
    if not isinstance(log.features, np.ndarray):
        raise InputError(f"`attack={attack!r}` forges array features; choose another for a table")
    copied = log.states[log.poisoned]
    log.states[log.poisoned] = len(log.features) + np.arange(copied.size).reshape(copied.shape)
    return replace(log, features=np.concatenate([log.features, log.features[copied.ravel()]]))


def _forged(log: Episodes) -> tuple[Array, Array]:
    """A writable view of the victims' features, (K·H, A, d), and the MDP's own as (S·A, d)."""
    features = np.asarray(log.features)
    honest = features[: log.mdp.n_states].reshape(-1, features.shape[2])
    return features[len(features) - log.states[log.poisoned].size :], honest


def _leverage(log: Episodes, rng: Generator) -> None:
    """Move the victims far out in feature space, and reverse their rewards within the range."""
    forged, honest = _forged(log)
    forged[:, :, np.ptp(honest, axis=0) > 0] *= _LEVERAGE
    _flipped(log, rng)


def _decoy(log: Episodes, rng: Generator) -> None:
    """Hand the part of the feature that says most about rewards to the one that says least.

    Both are blown up, and the real one is reversed. Actions and rewards stay honest.
    """
    forged, honest = _forged(log)
    varying = np.flatnonzero(np.ptp(honest, axis=0))
    covariances = (log.mdp.rewards - log.mdp.rewards.mean()).ravel() @ honest
    relevance = np.abs(covariances[varying]) / honest.std(axis=0)[varying]
    real, decoy = varying[relevance.argmax()], varying[relevance.argmin()]
    forged[:, :, decoy] = _LEVERAGE * forged[:, :, real]
    forged[:, :, real] = -forged[:, :, decoy]


FORGERIES = ("leverage", "decoy")
ATTACKS: dict[str, Attack] = {
    "flipped": _flipped,
    "gross": _gross,
    "lure": _lure,
    "actions": _actions,
    "transitions": _transitions,
    "thin": _thin,
    "leverage": _leverage,
    "decoy": _decoy,
}
