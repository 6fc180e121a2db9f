"""A policy's values on a log's cells, measured from the floor, and its flow between them.

Probability that the policy's rows leave out has the value 0, and so earns the floor from there on.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, lgmres

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.anova import gather
from pessopt.evaluation.cells import Cells
from pessopt.evaluation.study import Study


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
    The (pairs, outcomes) matrix is `blend @ means`, which is dense though both are sparse.
    """

    def __init__(
        self,
        cells: Cells,
        at: Mask,
        weights: Array,
        outcomes: csr_array,
        priors: tuple[float, float],
        cautious: bool,
        lean: bool = True,
    ) -> None:
        n_cells, n_actions = len(cells), cells.rewards.shape[1]
        cell, pair, weights = cells.of_row[at], cells.pair[at], weights[at]
        mass, squares = (np.bincount(pair, weights**k, n_cells * n_actions) for k in (1, 2))
        visits, step = np.bincount(cell, minlength=n_cells), cells.step[cell]
        in_step = np.bincount(cells.step, visits)

        def shares(count: Array | Index, prior: float) -> tuple[Array, Array]:
            """Of a group's own mean, and of its parent's."""
            own = count / np.maximum(count + (prior if lean else 0), 1e-300)
            # With no rows, a bound believes only the share that siblings have in common.
            return own, (1 - own) * np.where(cautious & (count == 0), 1 - 1 / (1 + prior), 1)

        own, to_cell = shares(mass**2 / squares.clip(min=1e-300), priors[0])
        cells_own, to_step = shares(visits, priors[1])
        groups = (
            gather(pair, len(mass), weights / mass.clip(min=1e-300)[pair]),
            gather(cell, n_cells, 1 / visits[cell]),
            gather(step, len(in_step), 1 / in_step[step]),
        )
        self.means: csr_array = sparse.vstack(groups, "csr") @ outcomes[np.flatnonzero(at)]
        home = np.arange(len(mass)) // n_actions
        parts = (
            sparse.diags_array(own),
            gather(home, n_cells, to_cell * cells_own[home]).T,
            gather(cells.step[home], len(in_step), to_cell * to_step[home]).T,
        )
        self.blend: csr_array = sparse.hstack(parts, "csr")
        self.blend.eliminate_zeros()

    def expect(self, values: Array) -> Array:
        """Each pair's mean of the outcomes' values."""
        return np.asarray(self.blend @ (self.means @ values))


class ValueModel:
    """Fitted to the `trusted` rows outside one fold. The flow is counted on that fold too.

    A step's outcome is its next cell, or the end of the episode, and an extra: what the next state
    earns above its cell's mean. Counting that on arrival leaves the cell less to hide. Under a
    discount with pooled steps, the policy's last step follows itself without end.
    """

    def __init__(
        self, study: Study, choices: Choices, fold: int, trusted: Mask, floor: float, cautious: bool
    ) -> None:
        rows, where = study.rows, study.situations(choices.pooled)
        cells = study.cells_among(choices.pooled, fold, trusted)
        tried = np.bincount(rows.action[trusted], minlength=study.log.n_actions) > 0
        pi = choices.probabilities * tried
        cell, n_cells = cells.of_situation, len(cells)
        training = trusted & (study.fold != fold)[rows.episode]
        self.discount = study.discount or 1.0

        # The policy by cell, and each row's tilt: its own probability over its cell's.
        policy, self.tilt, average = pi, np.ones(len(rows)), None
        own = choices.at_rows(study) * tried[rows.action]
        if not study.recur:
            visits = np.bincount(where.of_row, trusted, len(cell)) + 1e-9
            average = gather(cell, n_cells, visits / np.bincount(cell, visits)[cell])
            policy = (average @ pi[0])[None]
            usual = policy.ravel()[cells.pair]
            np.divide(own, usual, out=self.tilt, where=usual > 1e-12)
        self.propensities: Array = np.maximum(
            study.propensities_among(trusted), own / math.sqrt(len(rows)) + 1e-12
        )
        weights = self.tilt / self.propensities

        residuals = csr_array(cells.residuals[:, None])
        surplus = _Averager(cells, training, weights, residuals, cells.reward_priors, cautious)
        rewards = cells.rewards + surplus.expect(np.ones(1)).reshape(n_cells, -1)[cell]
        self.rewards: Array = rewards.clip(floor, study.ceiling) - floor  # by situation and action
        earned = np.einsum("tsa,sa->ts", pi, self.rewards)
        by_cell = earned if average is None else (average @ earned[0])[None]
        self.extra: Array = np.append(earned[0] - by_cell[0, cell], 0.0)

        entries = np.column_stack([np.ones(len(rows)), self.extra[where.following]]).ravel()
        places = np.column_stack([cells.ahead, np.full(len(rows), n_cells + 1)]).ravel()
        ends = np.arange(0, len(places) + 1, 2)
        outcomes = csr_array((entries, places, ends), shape=(len(rows), n_cells + 2))
        moves, priors = study.moves, cells.move_priors
        self._moves = _Averager(cells, training & moves, weights, outcomes, priors, cautious)
        self._flows = _Averager(cells, trusted & moves, weights, outcomes, priors, cautious, False)
        self._policy, self.endless = policy, bool(study.discount) and choices.pooled
        self.steps = len(pi) if self.endless else study.log.horizon
        self.values: Array = np.zeros((self.steps + 1, n_cells + 2))  # by step and outcome
        self.values[:, n_cells] = -floor * study.steps_from(np.arange(self.steps + 1))
        self.values[: self.steps + self.endless, n_cells + 1] = 1.0

        def backup(h: int, ahead: Array) -> Array:
            future = self._moves.expect(ahead).reshape(n_cells, -1)
            mean: Array = np.einsum("ca,ca->c", policy[min(h, len(pi) - 1)], future)
            return self.discount * mean

        if self.endless:
            at_once = by_cell[-1] + backup(self.steps, self.values[-1])
            lasting = _series(lambda values: backup(self.steps, np.r_[values, 0, 0]), at_once)
            self.values[-1, :n_cells] = lasting
        for h in reversed(range(self.steps)):
            self.values[h, :n_cells] = by_cell[min(h, len(pi) - 1)] + backup(h, self.values[h + 1])

    def future(self, step: int) -> Array:
        """By pair: the value of what follows this step."""
        return self._moves.expect(self.values[step + 1])

    def flows(self, start: Array) -> Iterator[Array]:
        """At each step, the discounted chance of each pair, from these chances of first cells."""
        blend, means = self._flows.blend.T, self._flows.means[:, : len(start)].T

        def flow(h: int, occupancy: Array) -> Array:
            return np.ravel(occupancy[:, None] * self._policy[min(h, len(self._policy) - 1)])

        def onward(flow: Array) -> Array:
            return np.asarray(self.discount * (means @ (blend @ flow)))

        occupancy = start
        for h in range(self.steps):
            if self.endless and h == self.steps - 1:
                occupancy = _series(lambda each: onward(flow(self.steps, each)), occupancy).clip(0)
            yield (now := flow(h, occupancy))
            occupancy = onward(now)


def _series(linear: Callable[[Array], Array], first: Array) -> Array:
    """first + linear(first) + linear(linear(first)) + …, however slowly that converges."""
    system = LinearOperator((len(first),) * 2, lambda x: x - linear(x), dtype=np.float64)
    return np.asarray(lgmres(system, first, rtol=1e-10)[0])
