"""Plain importance weights, which need no model of the values and no Markov property."""

import math

import numpy as np

from pessopt.arrays import Array, Mask
from pessopt.evaluation.study import Study
from pessopt.evaluation.trial import Trial

_REACH = 14.0  # of the weights' logarithms; beyond it they are lowered, which is always safe


def raised_propensities(study: Study, forged: Mask) -> Array:
    """Each row's propensity: as logged, or else as high as its fit leaves credible.

    A fitted one has its odds raised by the fit's doubt. It is also raised for the episodes that the
    fit left out: by their actions if those may be real, and as if all took this one if forged.
    """
    if study.propensities is not None:
        return study.propensities
    odds = math.exp(study.logger_model.doubt)
    taken = np.maximum(study.taken, study.propensities_among(~forged[study.rows.episode]))
    taken = taken * odds / (1 + taken * (odds - 1))
    return np.asarray(taken + forged.mean() * (1 - taken))


def weighted_returns(trial: Trial, forged: Mask, floor: float) -> tuple[Array, float]:
    """Each episode's rewards above the floor, each times the product of the ratios up to it.

    An episode that ends earns 0 from there on. One that is cut off, or forged, earns the floor.
    Also returns how many equally weighted episodes the last step's weights are worth.
    """
    study, log = trial.study, trial.study.log
    rows, gamma = study.rows, study.discount or 1.0
    ended = (rows.following < 0) & ~rows.cut_off
    earned = rows.reward - floor - ended * gamma * floor * study.steps_from(rows.step + 1)
    earned = np.where(forged[rows.episode], 0.0, earned.clip(min=0) * gamma**rows.step)
    propensities, total = raised_propensities(study, forged).clip(min=1e-300), np.zeros(len(forged))
    last = np.zeros(len(forged))
    for choices, held in trial.parts:
        ratios = np.zeros(log.rewards.shape)
        ratios[log.alive] = np.log(choices.at_rows(study).clip(min=1e-300)) - np.log(propensities)
        logs = ratios.cumsum(axis=1)
        weights = np.exp(logs.clip(-_REACH, _REACH)) * (logs > -_REACH)
        if study.propensities is None and log.horizon > 1:
            # Errors of the fit multiply over the steps, but true weights average at most 1.
            weights /= (weights[held & ~forged].sum(axis=0) / held.sum()).clip(min=1)
        total += held * np.bincount(rows.episode, weights[log.alive] * earned, len(forged))
        last += held * ~forged * weights[:, -1]
    return total / trial.verdicts.clip(min=1), float(last.sum() ** 2 / max(last @ last, 1e-300))
