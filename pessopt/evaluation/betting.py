"""A lower confidence bound on a nonnegative mean that holds at every sample size."""

import math

import numpy as np
from scipy.optimize import brentq

from pessopt.arrays import Array

_BITS = 14  # kept of each term, rounding down, so that a large sample has few distinct terms


def lower_mean(terms: Array, delta: float, hindsight: bool = False) -> float:
    """The largest m that a gambler who bets on "the mean is above m" refutes at level `delta`.

    Staking a share λ of its wealth on each term multiplies that by 1 + λ(x/m − 1). If the mean is
    at most m, the expected wealth stays at most 1, for one λ or a mixture, so by Markov's
    inequality it reaches 1/δ with chance at most δ. The bound never rises when a term is lowered.

    With `hindsight` the best stake is taken in place of the mixture. That is empirical likelihood,
    which is tighter, and holds only in large samples.
    """
    mantissa, exponent = np.frexp(terms)
    rounded = np.ldexp(np.floor(mantissa * 2**_BITS), exponent - _BITS)
    values, counts = np.unique(rounded, return_counts=True)
    if not len(terms) or values[-1] <= 0:
        return 0.0
    mean = float(values @ counts / len(terms))
    # The best stake is about 2.5·mean/(sd·√N). These cover any sd up to five times the mean.
    stakes = 0.5 ** np.arange(math.ceil(math.log2(len(terms)) / 2) + 2) * (1 - 1e-6)
    if hindsight:
        stakes = np.r_[stakes, stakes * 0.7]

    def evidence(share: float) -> float:
        growth = np.log1p(np.outer(stakes, values / (share * mean) - 1)) @ counts
        mixed = np.logaddexp.reduce(growth) - math.log(len(stakes))
        return float(growth.max() if hindsight else mixed) + math.log(delta)

    least = 1e-9
    return 0.0 if evidence(least) <= 0 else mean * brentq(evidence, least, 1.0, xtol=1e-7)
