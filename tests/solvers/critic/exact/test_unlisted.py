import math
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pessopt.models.critic.patterns import Pattern, pattern_forms
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.critic.exact import unlisted
from pessopt.solvers.critic.exact.enclosure import Enclosure
from pessopt.solvers.critic.exact.solve import solve_exact
from pessopt.solvers.critic.exact.steps import point_slice
from pessopt.solvers.critic.exact.unlisted import Front, unlisted_bound
from pessopt.solvers.options import Options
from tests.solvers.critic.exact.reference import lively_critic, sampled_optimum
from tests.solvers.regression.enumeration import enumerate_regression

WORK = [0, 1e4, 2e7, 2e8]


def from_the_end(problem: CriticProblem, work):
    last = problem.horizon - 1
    return unlisted_bound(problem, Front(last, point_slice(problem, last, 0 * problem.start)), work)


def gross(Z, rewards, Psi):
    rewards[:, 0] = 1e9


def near_twins(Z, rewards, Psi):
    Z[:, :, 3] = Z[:, :, 1] + 1e-9 * Z[:, :, 2]


@given(
    seed=st.integers(0, 10**6),
    sparsity=st.integers(1, 3),
    trim=st.integers(0, 3),
    ridge=st.sampled_from([0.0, 0.01]),
    l1=st.sampled_from([0.15, 1.0, math.inf]),
    edit=st.sampled_from([None, gross, near_twins]),
    work=st.sampled_from(WORK[1:]),
)
def test_the_fits_hold_the_enumerated_centre(seed, sparsity, trim, ridge, l1, edit, work):
    problem = lively_critic(seed, 7, 4, sparsity, max(trim, edit is gross), 3, 0.0, l1, edit)
    problem, rng = replace(problem, ridge=ridge), np.random.default_rng(seed)
    w = rng.normal(size=4) * (rng.permutation(4) < sparsity)
    around = point_slice(problem, 0, w)
    around.boxes[0] += rng.choice([0, 0.3], (2, sparsity)) * [[-1], [1]]
    following, forms = unlisted._on_slices(problem, around), rng.normal(size=(1, 20, 5))
    first, second = (enumerate_regression(problem.regression(h, w)).weights for h in range(2))
    assert unlisted_bound(problem, Front(0, around), work) <= problem.start @ first + 1e-7
    fits = unlisted._Fits(problem, 1, following, work)
    found = fits.split(None)
    pieces = fits.pieces(found.supports, found.ranges)
    enclosure = Enclosure(pieces.hull(4), pieces, np.zeros((4, 0)), sparsity, 2 * l1)
    (lower, upper), truth = enclosure.ranges(forms, True)[0], forms[0] @ np.append(second, 1)
    assert (lower - 1e-7 <= truth).all() and (truth <= upper + 1e-7).all()


@pytest.mark.parametrize(("seed", "l1"), [(0, math.inf), (1, 0.4), (2, 0.2)])
def test_the_enclosures_hold_the_extreme_feasible_weights(seed, l1, monkeypatch):
    problem, made = lively_critic(seed, n=10, horizon=3, alpha=0.1, l1=l1), []
    monkeypatch.setattr(unlisted, "Enclosure", lambda *a: made.append(Enclosure(*a)) or made[-1])
    from_the_end(problem, 2e7)
    for h, enclosure in [(2, made[1]), (1, made[2])]:
        for slope in np.random.default_rng(seed).normal(size=(2, 4)):
            least = solve_exact(replace(problem, steps=problem.steps[h:], start=slope), Options())
            assert (
                enclosure.ranges(np.append(slope, 0)[None, None], True).min()
                <= least.objective + 1e-9
            )


@pytest.mark.parametrize("trim", [1, 2, 3])
def test_with_enough_work_it_reaches_the_worst_pattern(trim):
    problem = lively_critic(trim, n=9, trim=trim, horizon=1, alpha=0.0)
    patterns = product(combinations(range(4), 2), combinations(range(9), trim))
    worst = min(
        problem.start[list(T)] @ pattern_forms(problem, 0, Pattern(T, rows)).centre[:, -1]
        for T, rows in patterns
    )
    assert from_the_end(problem, 1e4) < worst - 1e-3
    assert from_the_end(problem, math.inf) == pytest.approx(worst, abs=1e-9)


@pytest.mark.parametrize("edit", [None, gross])
@pytest.mark.parametrize("seed", range(2))
def test_over_three_steps_the_bound_is_valid_and_far_above_the_norms(seed, edit):
    problem = lively_critic(seed, n=12, horizon=3, alpha=0.15, edit=edit)
    bounds = [from_the_end(problem, work) for work in WORK]
    assert bounds[0] < -100 and bounds[-1] > -3
    assert max(bounds) <= sampled_optimum(problem, 100)
