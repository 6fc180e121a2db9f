import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest

import pessopt
from pessopt.errors import InputError
from pessopt.logs.log import Log
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.problems.matrix import AveragedMatrix, DenseMatrix, Matrix
from pessopt.problems.regression import Fit
from pessopt.solvers.critic import solve_anchored, solve_critic
from pessopt.solvers.critic.anchored import freeze as freezing
from pessopt.solvers.critic.anchored.freeze import freeze, plain_point
from pessopt.solvers.critic.anchored.refit import refit, solve_supports
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression
from tests.solvers.critic.cases import critic_of, enumerate_critic, random_critic, random_log
from tests.solvers.regression.enumeration import enumerate_regression

SEARCH = Options("search")
HEURISTIC = Options("heuristic")


@pytest.fixture
def oracle_calls(monkeypatch):
    """The solver of each regression that the critic asks for."""
    calls = []

    def counted(problem, options, clock, start):
        calls.append(options.solver)
        return solve_regression(problem, options, start)

    monkeypatch.setattr(freezing, "solve_centre", counted)
    return calls


@pytest.mark.parametrize("ridge", [0.0, 0.05])
@pytest.mark.parametrize("l1", [0.25, math.inf])
def test_an_anchor_follows_the_oracle_while_the_pattern_holds(ridge, l1):
    problem = random_critic(0, n=12, ridge=ridge, l1=l1)
    first, last = freeze(problem, SEARCH).anchored.anchors
    assert (np.abs(first.fit.weights).sum() > 2 * l1 - 1e-9) == math.isfinite(l1)
    moved = last.fit.weights + 1e-3 * np.random.default_rng(0).normal(size=5)
    truth = enumerate_regression(problem.regression(0, moved)).weights
    assert np.abs(truth - first.fit.weights).max() > 1e-5
    assert first.centre(moved) == pytest.approx(truth, abs=1e-7)


def test_a_singular_support_still_gives_least_squares_centres():
    log = random_log(0)
    log.features[..., 2] = log.features[..., 1]
    problem = critic_of(log, 3, 0.1, ridge=0.0)
    Z, w_next = problem.steps[0].Z.columns(np.arange(3)), np.zeros(5)
    fit = Fit(np.append(np.linalg.lstsq(Z, problem.steps[0].rewards)[0], [0, 0]))
    anchor = freezing.anchor(problem, 0, fit, np.zeros(0, np.int64), w_next)
    w_next = np.linspace(-1, 1, 5)
    residuals = problem.regression(0, w_next).residuals(Fit(anchor.centre(w_next)))
    assert Z.T @ residuals == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("alpha", [0.0, 1e-8, 0.3])
@pytest.mark.parametrize("l1", [0.0, 0.3, math.inf])
def test_with_every_feature_allowed_the_refit_is_the_optimum(alpha, l1):
    problem = random_critic(1, d=3, horizon=3, sparsity=3, ragged=True, alpha=alpha, l1=l1)
    anchored = freeze(problem, HEURISTIC).anchored
    found = solve_supports(anchored, [np.arange(3)] * 3)
    assert anchored.violation(found.point) is None
    assert found.value == pytest.approx(enumerate_critic(anchored), abs=1e-7)


def test_the_refit_repairs_a_solver_s_point_and_refuses_bad_supports():
    anchored = freeze(random_critic(2, alpha=0.1), HEURISTIC).anchored
    best = solve_anchored(anchored, SEARCH)
    sloppy = anchored.point(best.point.weights * 0.99)
    assert anchored.violation(sloppy) is not None
    assert anchored.objective(refit(anchored, sloppy)) == pytest.approx(best.objective, abs=1e-7)
    assert solve_supports(anchored, [np.array([3, 4])] * 2) is None


@pytest.mark.parametrize("options", [SEARCH, HEURISTIC, Options(oracle="srle3")])
def test_weights_at_a_vertex_of_the_ball_are_exact_zeros(options):
    problem = random_critic(0, n=12, horizon=1, alpha=0.25, l1=0.01)
    point = solve_critic(
        problem, options, None if options.oracle == "srle3" else "anchored"
    ).result.point
    assert np.count_nonzero(point.weights) == 1


def test_the_heuristic_usually_finds_the_optimum_and_never_claims_it():
    hits = swapped = 0
    for seed in range(12):
        l1 = [0.6, math.inf][seed % 2]
        anchored = freeze(random_critic(seed, 40, 20, 3, 3, alpha=0.25, l1=l1), HEURISTIC).anchored
        found, best = solve_anchored(anchored, HEURISTIC), solve_anchored(anchored, SEARCH)
        assert (found.status, found.bound) == ("feasible", None)
        assert found.objective >= best.bound
        unswapped = solve_supports(anchored, [anchor.support for anchor in anchored.anchors])
        swapped += found.objective < unswapped.value - 1e-6
        hits += found.objective < best.objective + 1e-3
    assert hits >= 10
    assert swapped >= 5


def test_the_heuristic_never_holds_a_whole_matrix(monkeypatch):
    problem = random_critic(0, n=30, d=400, horizon=3, alpha=0.3)
    anchored = freeze(problem, HEURISTIC).anchored
    for kind in Matrix, DenseMatrix:
        monkeypatch.delattr(kind, "dense")
    for kind in DenseMatrix, AveragedMatrix:

        def few(self, index, columns=kind.columns):
            assert len(index) < 40
            return columns(self, index)

        monkeypatch.setattr(kind, "columns", few)
    result = solve_anchored(anchored, HEURISTIC)
    assert result.objective < anchored.objective(plain_point(anchored)) - 0.1


@pytest.mark.parametrize("solver", ["heuristic", "search"])
@pytest.mark.parametrize("sparsity", [0, 2])
def test_a_step_that_no_episode_reaches(solver, sparsity):
    log = random_log(0, horizon=3)
    problem = critic_of(Log(log.features, log.actions, log.rewards, np.full(16, 2)), sparsity, 0.1)
    shorter = replace(problem, steps=(problem.steps[0], replace(problem.steps[1], Psi=None)))
    full, short = (solve_critic(p, Options(solver), "anchored").result for p in (problem, shorter))
    assert full.objective == pytest.approx(short.objective, abs=1e-6)


def test_consistency_agrees_with_the_enumerated_oracle():
    verdicts = set()
    for seed in range(8):
        problem = random_critic(seed, n=10, alpha=0.3)
        solution = solve_critic(problem, SEARCH, "anchored")
        point = solution.result.point
        truth = enumerate_regression(problem.regression(0, point.weights[1])).weights
        assert solution.consistent == np.allclose(truth, point.centres[0], atol=1e-6)
        verdicts.add(solution.consistent)
    assert verdicts == {True, False}


def test_a_driver_reuses_the_last_regression_and_skips_the_check(oracle_calls):
    regressions = Regressions(random_log(0, horizon=3))
    settings = CriticSettings(2, 1, 0.01, 0.1, [0.2] * 3, [math.inf] * 3)

    def greedy(step, states):
        return np.eye(2)[states.scores(np.ones(5)).argmax(axis=1)]

    def solve(problem, previous):
        oracle_calls.clear()
        return solve_critic(problem, SEARCH, "anchored", previous, check_consistency=False)

    first = solve(regressions.critic(uniform, settings), None)
    warm = solve(regressions.critic(greedy, settings), first)
    assert (len(oracle_calls), warm.consistent, warm.result.status) == (2, None, "optimal")
    cold = solve(regressions.critic(greedy, settings), None)
    assert warm.result.objective == pytest.approx(cold.result.objective, abs=1e-7)
    solve(regressions.critic(greedy, replace(settings, trim=2)), first)
    assert len(oracle_calls) == 3


def test_an_unproved_pattern_leaves_no_bound_and_is_not_tried_again(monkeypatch):
    problem, asked = random_critic(0, horizon=3), []

    def unproved(regression, options, clock, start):
        asked.append(options.solver)
        return solve_regression(regression, HEURISTIC, start)

    monkeypatch.setattr(freezing, "solve_centre", unproved)
    solution = solve_critic(problem, coupling="anchored")
    assert (solution.result.status, solution.result.bound) == ("feasible", None)
    assert "step 3" in solution.result.message
    solve_critic(problem, coupling="anchored", previous=solution)
    assert asked.count("auto") == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("coupling", ["anchored", "exact"])
def test_threads_and_a_forked_child_get_the_same_answer(coupling):
    def value(seed):
        return solve_critic(random_critic(seed, n=10), SEARCH, coupling).result.objective

    expected = [value(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(value, range(3))) == expected
    child = get_context("fork").Process(
        target=lambda: sys.exit(value(0) != expected[0]), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_the_default_coupling_is_exact_where_the_work_allows():
    assert solve_critic(random_critic(0, n=60, d=12, corruption=0.05)).coupling == "exact"
    assert solve_critic(random_critic(0, n=30, d=200, horizon=4, alpha=1.0)).coupling == "anchored"


@pytest.mark.parametrize(
    ("options", "coupling", "flag"),
    [
        (Options(), "loose", "`coupling`"),
        (Options(oracle="srle1"), "anchored", "`oracle='srle2'`"),
        (Options("search", "big-m"), "anchored", "`formulation`"),
    ],
)
def test_combinations_that_cannot_work_are_refused(options, coupling, flag):
    with pytest.raises(InputError, match=flag):
        solve_critic(random_critic(0), options, coupling)


@pytest.mark.parametrize("oracle", ["srle1", "srle3"])
def test_the_iteration_returns_the_oracle_s_own_centres(oracle):
    problem, options = random_critic(0, n=120, d=12, horizon=3, sparsity=3), Options(oracle=oracle)
    solution = solve_critic(problem, options)
    point = solution.result.point
    assert (solution.result.status, solution.result.bound) == ("feasible", None)
    for h, w_next in enumerate([*point.weights[1:], None]):
        centre = solve_regression(problem.regression(h, w_next), options).point.weights
        assert point.centres[h] == pytest.approx(centre, abs=1e-12)
        assert problem.distance(h, point.weights[h], centre) == pytest.approx(0.2, rel=1e-5)
    timid = replace(
        problem, steps=(problem.steps[0], *(replace(s, alpha=0.0) for s in problem.steps[1:]))
    )
    assert solution.result.objective < solve_critic(timid, options).result.objective - 0.1


def test_a_dense_centre_out_of_reach_names_the_step_and_the_radius():
    log = random_log(0, n=60, horizon=3)

    def solve(alpha):
        flags = {"sparsity": 1, "corruption": 0.05, "ridge": 0.01, "l1": 1.0}
        return pessopt.critic(log, oracle="srle3", alpha=alpha, **flags)

    refused = solve(1e-5)
    assert refused.status == "infeasible"
    assert "step 3" in refused.message
    least, enough = map(float, re.search(r"is (\S+); `alpha` (\S+)", refused.message).groups())
    assert solve([9.0, 9.0, 0.999 * least]).status == "infeasible"
    assert solve([9.0, 9.0, least]).status == "feasible"
    found = solve(enough)
    assert found.status == "feasible"
    assert np.count_nonzero(found.stages[-1].centre) > 1


@pytest.mark.parametrize("horizon", [1, 2])
@pytest.mark.parametrize("coupling", [None, "anchored", "exact"])
@pytest.mark.parametrize("outlier", [1e9, 1e12])
def test_a_kept_outlier_that_dwarfs_the_ball_gets_its_centre_but_no_proof(
    outlier, coupling, horizon
):
    def solve(size):
        log = random_log(0, n=10, horizon=horizon)
        rewards = log.rewards.copy()
        rewards[:2] = [[2 * size], [size]]  # only one can be trimmed
        problem = critic_of(Log(log.features, log.actions, rewards), 2, 0.1, l1=1.0)
        return solve_critic(problem, SEARCH, coupling if size == outlier else "anchored").result

    mild, gross = solve(500.0), solve(outlier)
    assert (mild.status, gross.status, gross.bound) == ("optimal", "feasible", None)
    assert "dwarf" in gross.message
    # The constant is the outlier's largest feature, so it takes the whole ball.
    assert gross.point.centres[:, 0] == pytest.approx(np.arange(horizon, 0, -1), abs=1e-6)


@pytest.mark.parametrize("solver", ["auto", "heuristic", "scip"])
def test_an_expired_clock_leaves_the_heuristic_s_patterns(solver):
    for seed in range(6):
        problem = random_critic(seed, n=40, d=12, horizon=3, sparsity=3)
        late, full = freeze(problem, Options(solver, time_limit=0)), freeze(problem, HEURISTIC)
        for a, b in zip(late.regressions, full.regressions, strict=True):
            assert a.objective == pytest.approx(b.objective)


def test_rounding_does_not_tie_the_vertices_of_a_dwarfed_ball():
    log = random_log(16, n=10, d=4, horizon=1)
    rewards = log.rewards.copy()
    rewards[:2] = 1e12
    result = solve_critic(critic_of(Log(log.features, log.actions, rewards), 1, 0.1, l1=1.0)).result
    assert result.status == "feasible"
    assert result.point.centres[0] == pytest.approx([1, 0, 0, 0], abs=1e-6)
