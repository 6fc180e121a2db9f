"""What learning and evaluation both need from a log, worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.clock import Clock
from pessopt.errors import require
from pessopt.evaluation.cells import Cells, Situations, depends_on_step, find_cells
from pessopt.evaluation.odd_actions import oddness
from pessopt.evaluation.propensities import Logger, fit_logger
from pessopt.evaluation.reward_range import as_rewards, floor_of, logged_range, possible_episodes
from pessopt.evaluation.screening import SPARSITY, Screening, fit_rewards, screen
from pessopt.evaluation.states import rows_of, states_recur
from pessopt.logs.log import Log
from pessopt.logs.rows import Rows
from pessopt.problems.regression import poisoned_count
from pessopt.progress import progress

FOLDS = 3


def _provable(log: Log, propensities: Array | None, range_given: bool) -> bool:
    return propensities is not None and range_given and log.horizon == 1 and log.start is None


@dataclass(frozen=True, eq=False)
class Study:
    """Rewards are in the log's own units, and costs are negated. Masks are over episodes."""

    log: Log
    rows: Rows
    start: Index | None  # the given start states, among `rows.states`
    corruption: float
    trim: int  # K
    discount: float | None
    reward_range: tuple[float, float]  # as given, or else as logged
    range_given: bool
    impossible: Mask  # outside the given range, so certainly poison
    screening: Screening
    left_out: Mask  # no model is fitted to these
    fold: Index
    logger_model: Logger
    propensities: Array | None  # of each row's action, if the log gives them
    sparsity: int  # the most weights in the value model's regression of the rewards
    _situations: dict[bool, Situations] = field(default_factory=dict)
    _cells: dict[tuple[bool, int], Cells] = field(default_factory=dict)

    @property
    def suspect(self) -> Mask:
        return self.screening.suspect

    @property
    def logger(self) -> Array:
        """(n, A): the logger's fitted probabilities at each row."""
        return self.logger_model.probabilities

    @cached_property
    def taken(self) -> Array:
        """The probability of each row's action: logged if possible, and otherwise fitted."""
        return self.logger_model.taken if self.propensities is None else self.propensities

    def propensities_among(self, among: Mask) -> Array:
        """`taken`, with a fitted model's shares of the actions refitted to these rows."""
        if self.propensities is not None:
            return self.propensities
        fitted, present = (
            np.bincount(self.rows.action, each, self.log.n_actions) / max(each.sum(), 1)
            for each in (~self.left_out[self.rows.episode], among)
        )
        action = self.rows.action
        rescaled = self.taken * (present / fitted.clip(min=1e-12))[action]
        return np.where(fitted[action] > 0, rescaled, present[action]).clip(max=1.0)

    @cached_property
    def floor(self) -> float:
        """The least that one step can add to a return."""
        return floor_of(self.log, self.reward_range[0], self.range_given, bool(self.discount))

    @property
    def ceiling(self) -> float:
        return max(self.reward_range[1], self.floor)

    def steps_from(self, step: Index | int) -> Array:
        """The discounted number of steps from this one on."""
        if self.discount:
            return np.full(np.shape(step), 1 / (1 - self.discount))
        return np.asarray(self.log.horizon - step, np.float64)

    @cached_property
    def returns(self) -> Array:
        """Each episode's logged return."""
        earned = self.rows.reward * (self.discount or 1.0) ** self.rows.step
        return np.bincount(self.rows.episode, earned, self.log.n_episodes).astype(np.float64)

    @property
    def logged_value(self) -> float | None:
        """The mean return without the suspects, where it is comparable with a policy's value."""
        log, kept = self.log, ~self.suspect
        unseen = log.truncated & (
            bool(self.discount) | (log.lengths - log.observed_end < log.horizon)
        )
        if self.discount:  # what is cut off so late no longer counts
            unseen &= self.discount**log.lengths > 0.01
        if self.start is not None or unseen[kept].any():
            return None
        return float(self.returns[kept].mean())

    @property
    def finite_sample(self) -> bool:
        """A split of the log would give a learned policy a useful finite-sample bound."""
        return _provable(self.log, self.propensities, self.range_given)

    @cached_property
    def folds(self) -> list[Mask]:
        """The held-out episodes of each fold. A log too small to split has none."""
        held = [self.fold == k for k in range(FOLDS)]
        if not all((part & ~self.left_out).any() for part in held):
            return []
        return held[:1] if self.finite_sample else held

    @cached_property
    def recur(self) -> bool:
        return states_recur(self.rows)

    @cached_property
    def moves(self) -> Mask:
        """The rows that show fairly what comes next.

        The last step shows only the ends, so it counts only where nothing else is known.
        """
        rows = self.rows
        last = rows.step == self.log.horizon - 1
        if not rows.cut_off[last].any():
            return np.asarray(~rows.cut_off & (bool(self.discount) | ~last))
        pair = rows.state * self.log.n_actions + rows.action
        alone = self.recur & ~np.isin(pair, pair[~last | rows.cut_off])
        return np.asarray(~rows.cut_off & (alone | ~last))

    @cached_property
    def pooled(self) -> bool:
        """No test shows that rewards or transitions depend on the step."""
        if self.log.horizon == 1:
            return True
        rows, shared = self.rows, self.cells(True, 0)
        held = (~self.left_out & (self.fold == 0))[rows.episode]
        if self.screening.fits > 1:
            # The step may only stand in for what the cells know and a linear model does not.
            fitted = (~self.left_out & (self.fold != 0))[rows.episode]
            gains = (shared.surprises(fitted) ** 2 - self.cells(False, 0).residuals ** 2)[held]
            if gains.sum() > 3 * np.linalg.norm(gains):
                return False
        return not depends_on_step(rows, shared, held, self.moves, self.recur)

    def situations(self, pooled: bool) -> Situations:
        if pooled not in self._situations:
            self._situations[pooled] = Situations.of(self.rows, self.start, pooled)
        return self._situations[pooled]

    def cells(self, pooled: bool, fold: int) -> Cells:
        """Found without the episodes of this fold."""
        if (pooled, fold) not in self._cells:
            training = (~self.left_out & (self.fold != fold))[self.rows.episode]
            fits = 1 if pooled else self.screening.fits
            model = fit_rewards(self.rows, training, fits, self.sparsity)
            self._cells[pooled, fold] = find_cells(
                self.rows,
                self.situations(pooled),
                model,
                training,
                self.moves,
                self.recur,
                self.trim,
            )
        return self._cells[pooled, fold]

    def cells_among(self, pooled: bool, fold: int, trusted: Mask) -> Cells:
        """The same cells, with their reward model refitted if fewer rows are `trusted`."""
        cells, rows, where = self.cells(pooled, fold), self.rows, self.situations(pooled)
        if trusted.sum() == (~self.left_out[rows.episode]).sum() or not cells.rewards.any():
            return cells
        training = trusted & (self.fold != fold)[rows.episode]
        model = fit_rewards(rows, training, 1 if pooled else self.screening.fits, self.sparsity)
        rewards = model.predict(rows.states, where.state, where.step)
        residuals = rows.reward - rewards[where.of_row, rows.action]
        return replace(cells, rewards=rewards, residuals=residuals)


def study_log(
    log: Log,
    corruption: float,
    reward_range: Sequence[float] | None = None,
    *,
    discount: float | None = None,
    sparsity: int | None = None,
    seed: int = 0,
    clock: Clock | None = None,
) -> Study:
    """Screen the episodes, and model the logger on those that are left."""
    clock, n = clock or Clock(), log.n_episodes
    trim = poisoned_count(corruption, n)
    require(
        discount is None or 0 < discount < 1,
        f"`discount` is {discount}; give a number between 0 and 1, or leave it out",
    )
    given = None if reward_range is None else as_rewards(log, reward_range)
    possible = np.ones(n, bool) if given is None else possible_episodes(log, *given, trim)
    require(
        log.rewards[possible].min() > -1e100,
        "a loss is beyond 1e100, too large to compute with; give `reward_range` to rule it out",
    )
    rows, start = rows_of(log)
    require(possible[rows.episode].any(), "no episode has an action and a reward; log more")
    logged = log.checked_propensities(corruption)
    fold = np.random.default_rng(seed).permutation(n) % FOLDS
    hidden, by_row = trim - int((~possible).sum()), fold[rows.episode]
    propensities = None if logged is None else logged[log.alive]
    with progress("Screening episodes", 2) as task:
        screening = screen(rows, possible, hidden, log.horizon, clock)
        left_out, trusted = screening.left_out, ~screening.left_out
        if (
            _provable(log, logged, given is not None)
            and (possible & (fold > 0))[rows.episode].any()
        ):
            # Nothing that a policy is fitted to may depend on the episodes that will judge it.
            fitting = possible & (fold > 0)
            trusted = ~screen(
                rows, fitting, min(hidden, int(fitting.sum()) // 2), 1, clock
            ).left_out
            left_out = np.where(fold > 0, ~trusted, left_out)
        task.update(1, "modelling the logger")
        logger = fit_logger(rows, trusted[rows.episode], by_row, clock)
        if hidden and log.horizon > 1:
            taken = logger.taken if propensities is None else propensities
            odd = oddness(rows, taken, rows.reward - screening.expected, possible, hidden)
            scores = np.maximum(screening.scores, odd)
            if ((both := replace(screening, scores=scores)).suspect != screening.suspect).any():
                screening, left_out = both, both.left_out
                logger = fit_logger(rows, ~left_out[rows.episode], by_row, clock)
    return Study(
        log,
        rows,
        start,
        corruption,
        trim,
        discount,
        given or logged_range(log, possible),
        given is not None,
        ~possible,
        screening,
        left_out,
        fold,
        logger,
        propensities,
        sparsity or SPARSITY,
    )
