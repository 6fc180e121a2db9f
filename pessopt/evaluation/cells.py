"""Cells: groups of like states, between which a policy's flow can be counted."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.anova import group_means, likeness, prior_strength, totals
from pessopt.evaluation.screening import RewardModel
from pessopt.evaluation.states import columns, sample, telling_columns
from pessopt.logs.rows import Rows

_MOST_COLUMNS = 12
_GROWN_ON = 40_000  # rows
_SIGNIFICANT = 6.0  # standard errors; with few groups the statistic is skewed like a χ²
# Of an outcome's variance. The step stands in for what a tree's cells hide, and so explained up to
# 0.01 in Gymnasium's control tasks, where it does not matter.
_MASQUERADE = 0.03


@dataclass(frozen=True, eq=False)
class Situations:
    """What a policy acts on: the distinct states, or the distinct pairs of a step and a state."""

    state: Index
    step: Index  # all 0 where steps are pooled
    of_row: Index
    following: Index  # of each row; −1 if there is none
    start: Index | None  # the given start states

    @classmethod
    def of(cls, rows: Rows, start: Index | None, pooled: bool) -> "Situations":
        m = rows.states.shape[0]
        if pooled:
            return cls(np.arange(m), np.zeros(m, np.int64), rows.state, rows.following, start)
        here, ahead = rows.step * m + rows.state, (rows.step + 1) * m + rows.following
        keys = np.unique(
            np.r_[here, ahead[rows.following >= 0], here[:0] if start is None else start]
        )
        following = np.where(rows.following < 0, -1, keys.searchsorted(ahead))
        start = None if start is None else keys.searchsorted(start)
        return cls(keys % m, keys // m, keys.searchsorted(here), following, start)


@dataclass(frozen=True, eq=False)
class Cells:
    """One fold's cells and reward model, and how far its counts should lean on coarser ones."""

    of_situation: Index
    step: Index  # of each cell
    of_row: Index
    pair: Index  # each row's cell and action, as cell·A + action
    ahead: Index  # each row's next cell, or the number of cells if its episode ends
    worth: Array  # of each row's next cell: the mean of the rewards logged from there on
    rewards: Array  # (situations, A), by the sparse model
    residuals: Array  # of each row's reward
    reward_priors: tuple[float, float]  # of a pair's cell, and of a cell's step
    move_priors: tuple[float, float]
    hidden: float  # the share of an outcome's variance within its pair that the state would explain

    def __len__(self) -> int:
        return len(self.step)

    def surprises(self, fitted: Mask) -> Array:
        """Each row's residual, less what the `fitted` rows of its pair foretell of it."""
        size = len(self) * self.rewards.shape[1]
        sums, counts = (totals(self.pair, x, size) for x in (self.residuals * fitted, fitted))
        means: Array = sums / (counts + self.reward_priors[0]).clip(min=1)
        return self.residuals - means[self.pair]


def _rewards_to_go(rows: Rows, training: Mask) -> Array:
    """The sum of each training row's reward and the later ones of its episode.

    Where no episode ends before another, the rewards' level would only tell the step, and is left
    out.
    """
    rewards, ends = (
        rows.reward * training,
        rows.step[training & (rows.following < 0) & ~rows.cut_off],
    )
    if (ends == rows.step.max()).all():
        rewards -= training * rewards.sum() / max(training.sum(), 1)
    total = np.cumsum(rewards)
    last = np.cumsum(np.bincount(rows.episode))[rows.episode] - 1
    return np.asarray(total[last] - total + rewards)


def _quadratic_fit(inputs: Array, at: Index, targets: Array) -> Array:
    """Least squares on the inputs and their squares: a direction that a tree can split along."""
    centred = inputs - inputs[at].mean(axis=0)
    spread = centred[at].std(axis=0)
    standard = (centred / np.where(spread > 0, spread, np.inf)).clip(-1e6, 1e6)
    basis = np.column_stack([np.ones(len(inputs)), standard, standard**2])
    return np.asarray(basis @ np.linalg.lstsq(basis[at], targets, 1e-8)[0])


def _leaves(
    rows: Rows, where: Situations, rewards: Array, training: Mask, trim: int
) -> tuple[Index, Array]:
    """The leaves of a regression tree, in which states are alike if their futures are; its inputs.

    A cell has about the cube root of the number of rows, so cells grow both finer and fuller.
    """
    from sklearn.tree import DecisionTreeRegressor

    at, values = sample(training, _GROWN_ON), columns(rows.states)
    outcomes = np.column_stack([rows.reward, _rewards_to_go(rows, training), rows.following < 0])[
        at
    ]
    few = slice(None, None, len(at) // 5000 + 1)
    used = telling_columns(values[rows.state[at[few]]], outcomes[few], _MOST_COLUMNS)
    inputs = np.column_stack([values[np.ix_(where.state, used)], rewards.mean(axis=1)])
    outlook = _quadratic_fit(inputs, where.of_row[at], outcomes[:, 1])
    inputs = np.column_stack([inputs, outlook])
    ahead = np.where(where.following < 0, where.of_row, where.following)[at]
    targets = np.column_stack([outcomes, inputs[ahead]])
    targets = (targets - targets.mean(axis=0)) / targets.std(axis=0).clip(min=1e-300)
    targets[:, -1] *= math.sqrt(targets.shape[1])  # the next outlook counts as much as all else
    n = int(training.sum())
    steps = n / (training & (rows.step == 0)).sum() if where.step.any() else 1
    # Errors do not build up over a single step, so larger cells serve it, that poison cannot fill.
    size = (n / steps) ** (1 / 3) if rows.step.any() else max(n ** (2 / 3), rewards.shape[1] * trim)
    size = max(size, 2 * rewards.shape[1]) * steps * len(at) / n
    inputs = inputs.clip(-1e30, 1e30)  # trees work in single precision
    tree = DecisionTreeRegressor(min_samples_leaf=max(round(size), 2), random_state=0)
    return tree.fit(inputs[where.of_row[at]], targets).apply(inputs), inputs


def _hidden_share(rows: Rows, inputs: Array, pair: Index, outcomes: Array, at: Index) -> float:
    """How much of what its pair leaves of a row's outcome is shared by the nearest row in it."""
    left = outcomes[at] - group_means(pair[at], outcomes[at])[pair[at]]
    if len(at) < 2 or not left.any():
        return 0.0
    points = inputs[at] / inputs[at].std(axis=0).clip(min=1e-300)
    points = np.column_stack([points, 1e3 * pair[at]])
    distance, nearest = map(np.asarray, KDTree(points).query(points, 2))
    # With no one else in its pair, or with a tie, a row may be its own or a stranger's neighbour.
    other = np.where(nearest[:, 1] == np.arange(len(at)), nearest[:, 0], nearest[:, 1])
    paired = distance[:, 1] < 1e3
    # Taking off the mean of m rows correlates any two by −1/(m − 1).
    offset = left**2 / (np.bincount(pair[at])[pair[at]] - 1).clip(min=1)
    return float(np.clip((left * left[other] + offset)[paired].sum() / (left @ left), 0, 1))


def _within(outcomes: Array, group: Index) -> float:
    return float(((outcomes - group_means(group, outcomes)[group]) ** 2).sum())


def find_cells(
    rows: Rows,
    where: Situations,
    model: RewardModel,
    training: Mask,
    moves: Mask,
    recur: bool,
    trim: int,
) -> Cells:
    """States that recur are their own cells. `moves` marks the rows whose next state is known."""
    rewards = model.predict(rows.states, where.state, where.step)
    inputs, hidden = None, 0.0
    if recur:
        label = np.arange(len(where.state))
    elif training.any() and (rows.step.any() or where.start is not None):
        label, inputs = _leaves(rows, where, rewards, training, trim)
    else:
        label = np.zeros(len(where.state), np.int64)  # nothing flows, so one cell will do
    size = int(label.max()) + 1
    keys, cell = np.unique(where.step * size + label, return_inverse=True)
    step, of_row = keys // size, cell[where.of_row]
    pair, ahead = (
        of_row * rewards.shape[1] + rows.action,
        np.append(cell, len(keys))[where.following],
    )
    to_go = _rewards_to_go(rows, training)
    worth = group_means(of_row[training], to_go[training], len(keys) + 1)[ahead]
    residuals = rows.reward - rewards[where.of_row, rows.action]
    # A reward that comes with a poorer future, as a prize that ends the episode does, would be
    # counted twice if it were predicted apart from that future.
    at = training & moves
    with_model, without = (
        _within(each[at] + worth[at], of_row[at]) for each in (residuals, rows.reward)
    )
    if with_model > without:
        rewards, residuals = np.zeros_like(rewards), rows.reward

    def priors(outcomes: Array, at: Mask) -> tuple[float, float]:
        return (
            prior_strength(outcomes[at], pair[at], of_row[at]),
            prior_strength(outcomes[at], of_row[at], step[of_row[at]]),
        )

    both = priors(residuals, training), priors(worth, training & moves)
    if inputs is not None:
        drawn = sample(at)
        hidden = _hidden_share(rows, inputs[where.of_row], pair, residuals + worth, drawn)
    return Cells(cell, step, of_row, pair, ahead, worth, rewards, residuals, *both, hidden)


def depends_on_step(rows: Rows, cells: Cells, trusted: Mask, moves: Mask, recur: bool) -> bool:
    """Whether the step says more about a reward or what follows it than cell and action."""
    ends, moved = 1.0 * (cells.ahead == len(cells)), trusted & moves
    for outcome, at in ((cells.residuals, trusted), (cells.worth, moved), (ends, moved)):
        pair, step = cells.pair[at], rows.step[at]
        residuals = outcome[at] - group_means(pair, outcome[at])[pair]
        if np.abs(residuals).max(initial=0) <= 1e-9 * np.abs(outcome[at]).max(initial=0):
            continue
        for within in (rows.action[at], pair):
            share, errors = likeness(residuals, within * (int(step.max()) + 1) + step)
            explained = share * residuals.var() / outcome[at].var()
            if explained > _MASQUERADE * (not recur) and errors > _SIGNIFICANT:
                return True
    return False
