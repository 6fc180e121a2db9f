"""A policy's value by episode, from a value model and marginal weights.

The model is fitted without one fold, whose episodes then correct it by their weighted errors:

    ψ = V(first state) + Σ ω·(r + γ·V(next state) − Q(state, action))

A row's weight ω is the policy's flow through its cell over the log's, times the policy's
probability of its action over the logger's.
"""

from typing import NamedTuple

import numpy as np

from pessopt.arrays import Array, Index, Mask
from pessopt.evaluation.anova import totals
from pessopt.evaluation.study import Study
from pessopt.evaluation.value_model import Choices, ValueModel


class Terms(NamedTuple):
    """By episode, and nonzero only for those that were asked about."""

    values: Array  # ψ, above the least possible return
    exposures: Array  # how much lower that would be, had the episode fallen to the floor for good
    stumbles: Array  # or had it earned the floor once, and met the worst surprise of the log
    blur: Array  # the variance that the cells and the logger's model add to the return
    leverage: Array  # how much of the value rests on the episode, beyond an ordinary share


class _Passage(NamedTuple):
    """Sums over the steps of the flow through each row's pair, times…"""

    flow: Array  # 1
    onward: Array  # γ, at all steps but the last
    promised: Array  # γ times the model's value of what follows
    delivered: Array  # γ times the value of the row's own next cell
    assured: Array  # γ times what the worst surprise would leave


def _passage(model: ValueModel, start: Array, pair: Index, ahead: Index, known: Mask) -> _Passage:
    """Rows that make the same move share their sums."""
    end = len(start)
    links, first, link = np.unique((pair * (end + 1) + ahead) * 2 + known, True, True)
    pair, ahead, known = pair[first], ahead[first], known[first]
    may_end, sums = (ahead[known] == end).any(), np.zeros((5, len(links)))
    for h, flows in enumerate(model.flows(start)):
        values, future, flow = model.values[h + 1], model.future(h)[pair], flows[pair]
        reached = values[ahead]
        worst = future + (reached - future)[known].min(initial=0.0)
        worst = np.maximum(worst, values[:end].min())
        if may_end:
            worst = np.minimum(worst, values[end])
        sums[0] += flow
        flow *= model.discount
        sums[1] += flow * (model.endless or h + 1 < model.steps)
        sums[2:] += flow * np.array([future, reached, worst])
    return _Passage(*sums[:, link])


def _falls(episode: Index, errors: Array, stakes: Array, n: int) -> Array:
    """The most that falling at one row would cost: its stake, and the errors from there on."""
    total = totals(episode, errors, n)
    later = np.cumsum(total)[episode] - np.cumsum(errors) + errors
    falls = np.zeros(n)
    np.maximum.at(falls, episode, later + stakes)
    return falls


def doubly_robust(
    study: Study, choices: Choices, fold: int, counted: Mask, floor: float, cautious: bool
) -> Terms:
    """The terms of the `counted` episodes of this fold; `cautious` ones for a bound."""
    rows, n = study.rows, study.log.n_episodes
    # A row with the weight N already stands for every episode. For an estimate, a cap that grows
    # faster than √N leaves no bias in the end, and one that grows slower than N no noise.
    heaviest = n if cautious else n ** (2 / 3)
    where, cells = study.situations(choices.pooled), study.cells(choices.pooled, fold)
    logged, in_fold = counted[rows.episode], (study.fold == fold)[rows.episode]
    trusted = logged & ~study.left_out[rows.episode]
    model = ValueModel(study, choices, fold, trusted, floor, cautious)

    first, held = (rows.step == 0) & logged, np.flatnonzero(logged & in_fold)
    starts = where.of_row[first] if where.start is None else where.start
    start = np.bincount(cells.of_situation[starts], minlength=len(cells)) / len(starts)
    passage = _passage(model, start, cells.pair[held], cells.ahead[held], study.moves[held])

    def per_flow(among: Mask) -> Array:
        """Each row's weight for a unit of flow. A pair that is logged is expected at least once."""
        visits = np.bincount(cells.of_row[among], minlength=len(cells))[cells.of_row[held]]
        expected = (visits * model.propensities[held]).clip(min=1)
        weights = among[held] * first.sum() * model.tilt[held] / expected
        return np.asarray(np.minimum(weights, heaviest / passage.flow.clip(min=1e-100)))

    now, then = per_flow(logged) * passage.flow, per_flow(logged & study.moves)
    # A forged reward of any size is no less favourable at a size that leaves the sums their digits.
    most = 1e6 * (rows.reward[trusted].max(initial=floor) - floor) or np.inf
    earned = (rows.reward[held] - floor).clip(max=most)
    following = passage.delivered + passage.onward * model.extra[where.following[held]]
    stakes = now * model.rewards[where.of_row[held], rows.action[held]] + then * passage.promised
    errors, episode = now * earned + then * following - stakes, rows.episode[held]

    values = totals(episode, errors, n)
    opening = model.values[0, cells.of_situation[starts]] + model.extra[starts]
    given = where.start is not None
    values[rows.episode[first & in_fold]] += opening.mean() if given else opening[in_fold[first]]
    doubt = study.logger_model.doubt * (study.propensities is None and not study.recur)
    squares = (errors * trusted[held]) ** 2 / now.clip(min=1e-100)
    return Terms(
        values,
        _falls(episode, errors, stakes, n),
        _falls(episode, errors, stakes - then * passage.assured, n),
        totals(episode, (cells.hidden + doubt**2) * squares, n),
        totals(episode, (stakes + errors) * (1 - 1 / now.clip(min=1)), n),
    )
