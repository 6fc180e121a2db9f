"""Weights that make the logged rows stand for the rows that a policy would have produced."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.propensity import Propensities

_THIN_RATIO = 2.0  # the most that evidence which may all be poison is scaled up
_WEIGHT_VARIANCE = 2.0  # beyond this, state weights are too uneven to use as they are


@dataclass(frozen=True, eq=False)
class Outlook:
    """A policy and a model of its values, at some states."""

    pi: Array  # (m, A)
    q: Array  # (m, A)
    floor: float  # the least value from here on
    features: Array  # (m, k): a 1, then the model's features averaged over the policy

    @cached_property
    def v(self) -> Array:
        """Any probability that `pi` leaves out is on actions that the log never took."""
        v: Array = self.floor + (self.pi * (self.q - self.floor)).sum(axis=1)
        return v


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of the log."""

    model: Outlook
    actions: Index
    reached: Mask  # the episode has a state here
    known: Mask  # and an action, a reward, and what follows
    logged: Array  # (N, k): `model.features`, for the action taken

    def taken(self, by_action: Array) -> Array:
        return by_action[np.arange(len(by_action)), self.actions]


def balance(basis: Array, rows: Mask, total: Array) -> Array:
    """The least weights whose sum of the basis over `rows` is `total`, extended to every row."""
    size = np.sqrt((basis[rows] ** 2).sum(axis=0))
    size[size == 0] = 1
    basis = basis / size
    weights: Array = basis @ np.linalg.lstsq(basis[rows].T @ basis[rows], total / size, 1e-10)[0]
    return weights


def balancing_weights(stages: Sequence[Stage], first: Array, honest: Mask) -> Array:
    """Match the model's features at each step. Exact if values are linear in them."""
    weights, incoming = [], first
    for stage in stages:
        total = (incoming * stage.reached * honest) @ stage.model.features
        incoming = balance(stage.logged, honest & stage.known, total) * stage.known
        reach = np.abs(incoming[honest]).max(initial=0)  # a suspect's features may be anywhere
        incoming = incoming.clip(-reach, reach)
        weights.append(incoming)
    return np.column_stack(weights)


def importance_weights(
    stages: Sequence[Stage], first: Array, honest: Mask, propensities: Propensities, hidden: int
) -> tuple[Array, list[Array], list[Array]]:
    """Capped ratios of the policy's probabilities to the logger's, which need no linear values.

    Also returns each step's state weights, and the (N, A) share of each action that the caps allow.
    """
    weights, masses, shares, incoming = [], [], [], first
    for h, stage in enumerate(stages):
        mass = incoming * stage.reached
        if h > 0:
            mass = _state_weights(mass, stage, propensities.state[:, h], stage.reached & honest)
        group = propensities.group[:, h]
        counts = propensities.counts[group]
        ratio = stage.model.pi * counts.sum(axis=1, keepdims=True) / np.maximum(counts, 1)
        cap = np.where(propensities.episodes[group] > hidden, np.inf, _THIN_RATIO)
        cap = np.minimum(cap, math.sqrt(len(mass)) / np.maximum(mass, 1e-300)[:, None])
        share = np.divide(cap, ratio, out=np.ones_like(ratio), where=ratio > cap) * (counts > 0)
        masses.append(mass)
        shares.append(share)
        # Rows that were cut off hand their weight to the others.
        mass = mass * stage.known * (mass.sum() / max(mass @ stage.known, 1e-300))
        incoming = mass * stage.taken(ratio * share)
        # Their total is known. Left to chance, it would drift towards 0 over a long horizon.
        due = (mass * honest) @ (stage.model.pi * share).sum(axis=1)
        incoming *= np.clip(due / max(incoming @ honest, 1e-300), 0.5, 2)
        weights.append(incoming)
    return np.column_stack(weights), masses, shares


def _state_weights(incoming: Array, stage: Stage, state: Index, rows: Mask) -> Array:
    """How much likelier the policy is than the logger to be in each row's state.

    Rows in one state share their weight, which loses nothing. Only where the weights are still too
    uneven do they move towards their regression on the state's value and features.
    """
    raw = incoming[rows]
    if not raw.any():
        return incoming
    state = np.unique(state[rows], return_inverse=True)[1]
    summary = np.insert(stage.model.features, 1, stage.model.v, axis=1)
    basis = summary[:, : max(1, len(raw) // 10)]
    smooth = balance(basis, rows, raw @ basis[rows])[rows].clip(min=0)
    smooth *= raw.sum() / smooth.sum()
    sizes = np.bincount(state)
    shared = (np.bincount(state, raw) / sizes)[state]
    variance = np.mean((shared - smooth) ** 2) / raw.mean() ** 2
    affordable = math.sqrt(_WEIGHT_VARIANCE / max(variance, _WEIGHT_VARIANCE))
    reliability = _reliability(raw - smooth, state, sizes)[state]
    mixed = smooth + np.maximum(reliability, affordable) * (shared - smooth)
    if affordable < 1 and not reliability.any():
        mixed = np.minimum(mixed, len(incoming) ** 0.25 * raw.mean())  # leaves room under the cap
    weights: Array = np.minimum(incoming, mixed.max())  # a suspect keeps its own weight
    weights[rows] = mixed * (raw.sum() / mixed.sum())
    return weights


def _reliability(errors: Array, state: Index, sizes: Index) -> Array:
    """The share of each state's mean error that is the state's own, by analysis of variance."""
    repeats = len(errors) - len(sizes)
    if repeats < len(errors) / 2:
        return np.zeros(len(sizes))
    means = np.bincount(state, errors) / sizes
    within = float(((errors - means[state]) ** 2).sum()) / repeats
    between = max(float(np.mean(errors**2)) - within, 0.0)
    reliability: Array = between / np.maximum(between + within / sizes, 1e-300)
    return reliability
