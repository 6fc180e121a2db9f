import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from pessopt.evaluation.betting import lower_mean


@pytest.mark.parametrize("n", [1, 5, 40])
def test_it_holds_exactly_for_every_coin(n):
    bounds = np.array([lower_mean(1.0 * (np.arange(n) < k), 0.1) for k in range(n + 1)])
    for p in np.linspace(0.01, 0.99, 50):
        assert binom.pmf(np.arange(n + 1), n, p) @ (bounds > p) <= 0.1


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=30), st.floats(0, 1))
def test_lowering_a_term_never_raises_it(terms, share):
    lowered = np.array([terms[0] * share, *terms[1:]])
    assert lower_mean(lowered, 0.05) <= lower_mean(np.array(terms), 0.05) * (1 + 1e-4) + 1e-100


def test_it_is_within_a_few_standard_errors():
    terms = np.random.default_rng(0).exponential(size=10_000)
    proved, asymptotic = lower_mean(terms, 0.05), lower_mean(terms, 0.05, hindsight=True)
    assert terms.mean() - 0.033 < proved < asymptotic < terms.mean() - 0.0165
