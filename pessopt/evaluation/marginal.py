"""A policy's value by episode, from a value model and marginal weights. Both work on cells.

The model is fitted without one fold, whose episodes then correct it by their weighted errors:

    ψ = V(first state) + Σ ω·(r + γ·V(next state) − Q(state, action))

A row's weight ω is the policy's flow through its cell over the log's, times the policy's
probability of its action over the logger's. Values are measured from the floor, so probability
that the policy's rows leave out earns the floor from there on.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.anova import gather
from pessopt.evaluation.cells import Cells
from pessopt.evaluation.study import Study

_NEGLIGIBLE = 1e-4  # discounted weight, beyond which the future counts as the floor
_MOST_STEPS = 5000


@dataclass(frozen=True, eq=False)
class Choices:
    """A policy's probabilities in every situation."""

    pooled: bool  # which of the study's situations these are
    probabilities: Array  # (1, situations, A); or (H, states, A) where pooled states recur

    def by_row(self, study: Study, at: Index | slice = slice(None)) -> Array:
        """(rows, A): the probabilities at the logged rows."""
        step = study.rows.step[at].clip(max=len(self.probabilities) - 1)
        return self.probabilities[step, study.situations(self.pooled).of_row[at]]

    def at_rows(self, study: Study) -> Array:
        """The probability of each logged action."""
        rows, steps = study.rows, len(self.probabilities)
        where = study.situations(self.pooled).of_row
        return self.probabilities[rows.step.clip(max=steps - 1), where, rows.action]


class Terms(NamedTuple):
    """Nonzero only for the episodes that were asked about."""

    values: Array  # above the least possible return
    exposures: Array  # how much lower each would be, had the episode fallen to the floor
    stumbles: Array  # or had it earned the floor once, and moved to the worst cell
    blur: Array  # the variance that the cells and the logger's model add to the return
    leverage: Array  # how much of the value rests on the episode, beyond an ordinary share


class _Averager:
    """Mean outcomes by pair, each leaning on its cell's, and that on its step's, as far as is due.

    So a pair that looks good by luck is not believed, and one with no rows takes its cell's word.
    """

    def __init__(
        self,
        cells: Cells,
        at: Mask,
        weights: Array,
        outcomes: csr_array,
        priors: tuple[float, float],
        lean: bool = True,
    ) -> None:
        n_cells, n_actions = len(cells), cells.rewards.shape[1]
        cell, pair, weights = cells.of_row[at], cells.pair[at], weights[at]
        mass, squares = (np.bincount(pair, weights**k, n_cells * n_actions) for k in (1, 2))
        visits = np.bincount(cell, minlength=n_cells)
        in_step = np.bincount(cells.step, visits)

        def credit(count: Array | Index, prior: float) -> Array:
            return np.asarray(count / np.maximum(count + (prior if lean else 0), 1e-300))

        own = credit(mass**2 / squares.clip(min=1e-300), priors[0])
        cells_own = credit(visits, priors[1])
        outcomes = outcomes[np.flatnonzero(at)]
        share = own / mass.clip(min=1e-300)
        self._pairs = gather(pair, len(mass), weights * share[pair]) @ outcomes
        self._cells = gather(cell, n_cells, (cells_own / visits.clip(min=1))[cell]) @ outcomes
        step = cells.step[cell]
        self._steps = gather(step, len(in_step), 1 / in_step[step]) @ outcomes
        self._to_cell, self._to_step = (1 - own).reshape(n_cells, -1), 1 - cells_own
        self._step = cells.step
        # With no rows, only the share that groups have in common with their parent is believed.
        self._to_cell *= np.where(mass > 0, 1, 1 - 1 / (1 + priors[0])).reshape(n_cells, -1)
        self._to_step *= np.where(visits > 0, 1, 1 - 1 / (1 + priors[1]))
        self._transposed = self._pairs.T, self._cells.T, self._steps.T

    def expect(self, values: Array) -> Array:
        """(cells, A): the mean of the outcomes' values."""
        by_cell = self._cells @ values + self._to_step * (self._steps @ values)[self._step]
        by_pair = (self._pairs @ values).reshape(self._to_cell.shape)
        return np.asarray(by_pair + self._to_cell * by_cell[:, None])

    def spread(self, flow: Array) -> Array:
        """Where a (cells, A) flow ends up, by outcome."""
        pairs, cells, steps = self._transposed
        by_cell = np.einsum("ca,ca->c", flow, self._to_cell)
        by_step = np.bincount(self._step, by_cell * self._to_step)
        return np.asarray(pairs @ flow.ravel() + cells @ by_cell + steps @ by_step)


def _planned_steps(study: Study, pooled: bool) -> int:
    if not study.discount or not pooled:
        return study.log.horizon
    return min(math.ceil(math.log(_NEGLIGIBLE) / math.log(study.discount)), _MOST_STEPS)


def _exposures(episode: Index, errors: Array, stakes: Array, n: int) -> Array:
    """The most that falling at one row would cost: its stake, and the errors from there on."""
    total = np.bincount(episode, errors, n)
    later = np.cumsum(total)[episode] - np.cumsum(errors) + errors
    exposures = np.zeros(n)
    np.maximum.at(exposures, episode, later + stakes)
    return exposures


def doubly_robust(
    study: Study, choices: Choices, fold: int, counted: Mask, floor: float, trusted: Mask
) -> Terms:
    """The terms of the `counted` episodes in this fold. Only `trusted` ones shape the model."""
    rows, n, gamma = study.rows, study.log.n_episodes, study.discount or 1.0
    where, cells = study.situations(choices.pooled), study.cells(choices.pooled, fold)
    pi, n_cells, n_actions = choices.probabilities, len(cells), study.log.n_actions
    cell, moves, logged = cells.of_situation, study.moves, counted[rows.episode]
    in_fold = (study.fold == fold)[rows.episode]
    believed = trusted[rows.episode]

    # The policy by cell, and each row's tilt: its own probability over its cell's.
    by_cell, tilt, average = pi, np.ones(len(rows)), None
    if not study.recur:
        visits = np.bincount(where.of_row, logged, len(cell)) + 1e-9
        average = gather(cell, n_cells, visits / np.bincount(cell, visits)[cell])
        by_cell = (average @ pi[0])[None]
        usual = by_cell.ravel()[cells.pair]
        tilt = np.divide(choices.at_rows(study), usual, out=tilt, where=usual > 1e-12)
    taken = np.maximum(study.taken, choices.at_rows(study) / math.sqrt(len(rows)))
    weights = tilt / taken.clip(min=1e-12)

    residuals = csr_array(cells.residuals[:, None])
    surplus = _Averager(cells, believed & ~in_fold, weights, residuals, cells.reward_priors)
    rewards = cells.rewards + surplus.expect(np.ones(1))[cell]
    rewards = rewards.clip(floor, study.ceiling) - floor
    earned = np.einsum("tsa,sa->ts", pi, rewards)
    # What a state earns above its cell's mean is counted on arrival, so that the cell hides less.
    mean_earned = earned if average is None else (average @ earned[0])[None]
    extra = np.append(earned[0] - mean_earned[0, cell], 0.0)
    # An outcome is the next cell or the end, and that extra.
    entries = np.column_stack([np.ones(len(rows)), extra[where.following]]).ravel()
    places = np.column_stack([cells.ahead, np.full(len(rows), n_cells + 1)]).ravel()
    shape = (len(rows), n_cells + 2)
    outcomes = csr_array((entries, places, np.arange(0, len(places) + 1, 2)), shape=shape)
    model = _Averager(cells, believed & ~in_fold & moves, weights, outcomes, cells.move_priors)
    flows = _Averager(cells, believed & moves, weights, outcomes, cells.move_priors, lean=False)

    steps, last = _planned_steps(study, choices.pooled), len(pi) - 1
    values = np.zeros((steps + 1, n_cells + 2))
    values[:, n_cells] = -floor * study.steps_from(np.arange(steps + 1))
    values[:steps, n_cells + 1] = 1.0
    for h in reversed(range(steps)):
        future = np.einsum("ca,ca->c", by_cell[min(h, last)], model.expect(values[h + 1]))
        values[h, :n_cells] = mean_earned[min(h, last)] + gamma * future

    first = (rows.step == 0) & logged
    starts = where.of_row[first] if where.start is None else where.start
    opening = values[0, cell[starts]] + extra[starts]
    held = np.flatnonzero(logged & in_fold)
    pair, ahead = cells.pair[held], cells.ahead[held]
    links, link = np.unique(pair * (n_cells + 1) + ahead, return_inverse=True)
    link_pair, link_ahead = np.divmod(links, n_cells + 1)
    occupancy = np.bincount(cell[starts], minlength=n_cells) / len(starts)
    worst = values[:, : n_cells + bool((cells.ahead[moves] == n_cells).any())].min(axis=1)
    (total, onward, promised, assured), delivered = (
        np.zeros((4, n_cells * n_actions)),
        np.zeros(len(links)),
    )
    for h in range(steps):
        flow = occupancy[:, None] * by_cell[min(h, last)]
        total += flow.ravel()
        flow *= gamma
        onward += flow.ravel() * (h + 1 < steps)
        promised += (flow * model.expect(values[h + 1])).ravel()
        assured += flow.ravel() * worst[h + 1]
        delivered += flow.ravel()[link_pair] * values[h + 1, link_ahead]
        occupancy = flows.spread(flow)[:n_cells]

    def per_flow(among: Mask) -> Array:
        """Each held row's weight for a unit of flow through its pair."""
        expected = (
            np.bincount(cells.of_row[among], minlength=n_cells)[cells.of_row[held]] * taken[held]
        )
        return np.asarray(
            among[held] * first.sum() * tilt[held] / expected.clip(min=1)
        )  # it is there

    now, then = per_flow(logged) * total[pair], per_flow(logged & moves)
    due = rewards[where.of_row[held], rows.action[held]]
    stakes = now * due + then * promised[pair]
    outcome = delivered[link] + onward[pair] * extra[where.following[held]]
    errors = now * (rows.reward[held] - floor) + then * outcome - stakes
    terms = np.bincount(rows.episode[held], errors, n).astype(np.float64)
    asked = rows.episode[first & in_fold]
    terms[asked] += opening[in_fold[first]] if where.start is None else opening.mean()
    exposures, stumbles = (
        _exposures(rows.episode[held], errors, stake, n)
        for stake in (stakes, stakes - then * assured[pair])
    )
    doubt = study.logger_model.doubt * (study.propensities is None and not study.recur)
    blur = (cells.hidden + doubt**2) * errors**2 / now.clip(min=1e-300)
    leverage = stakes * (1 - 1 / now.clip(min=1))
    sums = (np.bincount(rows.episode[held], each, n) for each in (blur, leverage))
    return Terms(terms, exposures, stumbles, *sums)
