"""A policy's values on a log's cells, measured from the floor, and its flow between them.

Probability that the policy's rows leave out has the value 0, and so earns the floor from there on.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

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
        return np.asarray(self.probabilities[step, study.situations(self.pooled).of_row[at]])

    def at_rows(self, study: Study) -> Array:
        """The probability of each logged action."""
        rows, steps = study.rows, len(self.probabilities)
        where = study.situations(self.pooled).of_row
        return np.asarray(self.probabilities[rows.step.clip(max=steps - 1), where, rows.action])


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


class ValueModel:
    """Fitted to the `trusted` rows outside one fold. The flow is counted on that fold too.

    A step's outcome is its next cell, or the end of the episode, and an extra: what the next state
    earns above its cell's mean. Counting that on arrival leaves the cell less to hide.
    """

    def __init__(
        self, study: Study, choices: Choices, fold: int, trusted: Mask, floor: float
    ) -> None:
        rows, where = study.rows, study.situations(choices.pooled)
        cells = study.cells_among(choices.pooled, fold, trusted)
        tried = np.bincount(rows.action[trusted], minlength=study.log.n_actions) > 0
        pi = choices.probabilities * tried
        cell, n_cells = cells.of_situation, len(cells)
        training = trusted & (study.fold != fold)[rows.episode]
        self.discount = study.discount or 1.0

        # The policy by cell, and each row's tilt: its own probability over its cell's.
        self._policy, self.tilt, average = pi, np.ones(len(rows)), None
        own = choices.at_rows(study) * tried[rows.action]
        if not study.recur:
            visits = np.bincount(where.of_row, trusted, len(cell)) + 1e-9
            average = gather(cell, n_cells, visits / np.bincount(cell, visits)[cell])
            self._policy = (average @ pi[0])[None]
            usual = self._policy.ravel()[cells.pair]
            np.divide(own, usual, out=self.tilt, where=usual > 1e-12)
        self.propensities: Array = np.maximum(
            study.propensities_among(trusted), own / math.sqrt(len(rows)) + 1e-12
        )
        weights = self.tilt / self.propensities

        residuals = csr_array(cells.residuals[:, None])
        surplus = _Averager(cells, training, weights, residuals, cells.reward_priors)
        rewards = cells.rewards + surplus.expect(np.ones(1))[cell]
        self.rewards: Array = rewards.clip(floor, study.ceiling) - floor  # by situation and action
        earned = np.einsum("tsa,sa->ts", pi, self.rewards)
        by_cell = earned if average is None else (average @ earned[0])[None]
        self.extra: Array = np.append(earned[0] - by_cell[0, cell], 0.0)

        entries = np.column_stack([np.ones(len(rows)), self.extra[where.following]]).ravel()
        places = np.column_stack([cells.ahead, np.full(len(rows), n_cells + 1)]).ravel()
        ends = np.arange(0, len(places) + 1, 2)
        outcomes = csr_array((entries, places, ends), shape=(len(rows), n_cells + 2))
        moves, priors = study.moves, cells.move_priors
        self._moves = _Averager(cells, training & moves, weights, outcomes, priors)
        self._flows = _Averager(cells, trusted & moves, weights, outcomes, priors, lean=False)

        self.steps = _planned_steps(study, choices.pooled)
        self.values: Array = np.zeros((self.steps + 1, n_cells + 2))  # by step and outcome
        self.values[:, n_cells] = -floor * study.steps_from(np.arange(self.steps + 1))
        self.values[: self.steps, n_cells + 1] = 1.0
        for h in reversed(range(self.steps)):
            future = np.einsum("ca,ca->c", self._policy[min(h, len(pi) - 1)], self.future(h))
            self.values[h, :n_cells] = by_cell[min(h, len(pi) - 1)] + self.discount * future

    def future(self, step: int) -> Array:
        """(cells, A): the value of what follows this step."""
        return self._moves.expect(self.values[step + 1])

    def flows(self, start: Array) -> Iterator[Array]:
        """At each step, the discounted chance of each pair, from these chances of first cells."""
        occupancy = start
        for h in range(self.steps):
            flow = occupancy[:, None] * self._policy[min(h, len(self._policy) - 1)]
            yield flow.ravel()
            occupancy = self.discount * self._flows.spread(flow)[: len(start)]
