import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pessopt.solvers.average.greedy import Bellman
from tests.solvers.average.cases import apply_operator, defined_operator, random_problem


@st.composite
def problems_with_q(draw):
    seed = draw(st.integers(0, 10**6))
    problem = random_problem(seed, draw(st.sampled_from([20, 300, 10**5])))
    rng = np.random.default_rng(seed)
    q = rng.normal(size=(20, 2, len(problem.counts.visits))) * draw(st.sampled_from([1, 50]))
    return problem, q.round(draw(st.sampled_from([0, 9])))


@given(problems_with_q())
def test_matches_its_definition(case):
    problem, pairs = case
    for q in pairs[:5, 0]:
        v = np.maximum.reduceat(q, problem.counts.first_pair[:-1])
        expected = np.array(defined_operator(problem, v), float)
        assert apply_operator(problem, q) == pytest.approx(expected, abs=1e-11)


@given(problems_with_q(), st.sampled_from([0.01, 1]))
def test_is_monotone(case, step):
    problem, pairs = case
    for q, other in pairs:
        higher = q + step * other.clip(min=0)
        assert (apply_operator(problem, higher) >= apply_operator(problem, q) - 1e-11).all()


@given(problems_with_q(), st.floats(-100, 100))
def test_shifts_by_gamma_times_a_constant(case, shift):
    problem, pairs = case
    for q in pairs[:, 0]:
        expected = apply_operator(problem, q) + (1 - problem.leak) * shift
        assert apply_operator(problem, q + shift) == pytest.approx(expected, abs=1e-11)


@given(problems_with_q())
def test_contracts(case):
    problem, pairs = case
    for q, change in pairs:
        distance = abs(apply_operator(problem, q + change) - apply_operator(problem, q)).max()
        assert distance <= (1 - problem.leak) * abs(change).max() + 1e-11


@given(problems_with_q())
def test_a_strategy_has_stochastic_supergradients_and_touches_the_operator(case):
    problem, pairs = case
    bellman, size = Bellman(problem), problem.counts.n_states
    for x, y in pairs[:, :, :size]:
        x, y = x - x.min(), y - y.min()
        strategy = bellman.greedy(x)
        (at_x, _), (at_y, chain) = bellman.linearise(strategy, x), bellman.linearise(strategy, y)
        p = chain.matrix().toarray()
        assert p.min() >= -1e-12
        assert p.sum(axis=1) == pytest.approx(1)
        assert at_x == pytest.approx(strategy.residual)
        assert (at_y <= bellman.greedy(y).residual + 1e-10).all()
        assert (at_x + x <= at_y + y + (1 - problem.leak) * p @ (x - y) + 1e-10).all()
