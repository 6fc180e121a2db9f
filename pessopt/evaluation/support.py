"""The part of a policy that the log can vouch for. The rest earns the floor."""

import math

import numpy as np

from pessopt.arrays import Mask
from pessopt.evaluation.marginal import Terms
from pessopt.evaluation.propensities import CONSTANT
from pessopt.evaluation.states import columns, new_labels, sample
from pessopt.evaluation.study import Study
from pessopt.evaluation.trial import Trial, averaged_choices
from pessopt.evaluation.value_model import Choices

_NEIGHBOURS_OF = 2000  # logged first states, on which their usual distance apart is measured


def strange_starts(study: Study, trusted: Mask) -> Mask:
    """By state: given start states that are unlike the log's, which lie nearer to each other."""
    rows, values = study.rows, columns(study.rows.states)
    strange = np.zeros(len(values), bool)
    if study.start is None:
        return strange
    logged = rows.state[sample((rows.step == 0) & trusted[rows.episode])]
    if study.recur or len(logged) < 2:
        strange[study.start] = ~np.isin(study.start, rows.state[trusted[rows.episode]])
    else:
        from sklearn.neighbors import NearestNeighbors

        finder = NearestNeighbors().fit(values[logged])
        apart = finder.kneighbors(values[logged[:_NEIGHBOURS_OF]], 2)[0][:, 1]
        distance = finder.kneighbors(values[study.start], 1)[0][:, 0]
        strange[study.start] = (distance > apart.max() + 1e-6) | new_labels(study.log)
    return strange


def _vouched(study: Study, choices: Choices, fold: int, trusted: Mask, strange: Mask) -> Choices:
    rows, logger, pi = study.rows, study.logger_model, choices.probabilities
    where, cells = study.situations(choices.pooled), study.cells(choices.pooled, fold)
    n_actions = pi.shape[2]
    seen = np.bincount(cells.pair[trusted[rows.episode]], minlength=len(cells) * n_actions) > 0
    seen = seen.reshape(-1, n_actions)
    if logger.model == CONSTANT:  # then only chance kept an action from a cell that was visited
        seen = np.outer(seen.any(axis=1), seen.any(axis=0))
    share = seen[cells.of_situation] & ~strange[where.state, None]
    if rows.states.allowed is not None:
        share &= rows.states.allowed[where.state]
    if study.recur:
        return Choices(choices.pooled, pi * share)
    # A cell may hide where the logger avoids an action, so its model must vouch for each state too.
    mu = averaged_choices(study, study.logger, choices.pooled).probabilities
    return Choices(choices.pooled, np.minimum(pi * share, math.sqrt(len(rows)) * mu))


def supported_terms(trial: Trial, forged: Mask, floor: float) -> Terms:
    """Doubly robust terms, with no probability on what trusted episodes say nothing of."""
    study = trial.study
    trusted = ~study.left_out & ~forged
    strange = strange_starts(study, trusted)
    return trial.terms(~forged, floor, lambda each, k: _vouched(study, each, k, trusted, strange))
