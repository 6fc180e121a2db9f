import signal
from decimal import Decimal, localcontext

import numpy as np
import pytest

from pessopt.clock import Clock
from pessopt.errors import InputError
from pessopt.instances.average.families import garnet, river_swim
from pessopt.problems.average import AverageProblem, tally
from pessopt.solvers.average import cone, linear, strategy
from pessopt.solvers.average.double_double import extended, moved
from pessopt.solvers.average.greedy import Bellman
from pessopt.solvers.average.solve import solve_average
from pessopt.solvers.average.sweeps import sweep_count
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options
from tests.solvers.average.cases import apply_operator, defined_operator, random_problem


def lower_end(problem, solver="auto"):
    result = solve_average(problem, Options(solver))
    assert result.status == "optimal"
    return result.point.relative + result.point.low / problem.leak


def sampled(mdp, visits, alpha=0.3):
    return AverageProblem(tally(*mdp.sample(visits), mdp.rewards.shape), alpha)


@pytest.mark.parametrize("seed", range(4))
def test_matches_the_algorithm_run_on_q_from_zero(seed):
    problem = random_problem(seed, 40, most_states=4)
    q = np.zeros(len(problem.counts.visits))
    for _ in range(sweep_count(40)):
        q = apply_operator(problem, q)
    v = np.maximum.reduceat(q, problem.counts.first_pair[:-1])
    assert lower_end(problem) == pytest.approx(v, abs=1 / 80)


def test_sweeps_agree_with_strategy_iteration():
    for seed in range(60):
        problem = random_problem(seed, 600)
        assert lower_end(problem, "sweeps") == pytest.approx(lower_end(problem), abs=1 / 1200)


@pytest.mark.parametrize("solver", ["scip", "highs", "ortools"])
def test_the_cone_model_has_the_same_solution_before_any_refit(solver):
    for seed in (0, 1, 2, 3, 7):
        problem = random_problem(seed, 200, most_states=4)
        model = cone.build(problem)
        assert solve_model(model, solver).status == "optimal"
        v = [model.gain.value / problem.leak + h.value for h in model.h.values()]
        assert v == pytest.approx(lower_end(problem), abs=0.02)
    assert lower_end(problem, solver) == pytest.approx(lower_end(problem), abs=1 / 400)


def test_the_cone_model_clips_and_pays_for_variance():
    problem = sampled(garnet(3, 2, 6, seed=1), 30, alpha=5)
    expected = 7 + 2 * solve_average(problem).point.low
    outcome = solve_model(cone.build_for_gain(problem, 7, 2), "highs")
    assert outcome.objective == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("total", [3, 10**3, 10**5, 10**7])
def test_awkward_logs_meet_the_tolerance(total):
    for seed in range(80):
        assert solve_average(random_problem(seed, total, most_states=20)).status == "optimal"


def test_the_bracket_is_true_at_sixty_digits():
    for seed in range(24):
        problem = random_problem(seed, 10**7)
        bellman = Bellman(problem)
        start = bellman.greedy(extended(solve_average(problem).point.relative))
        h = moved(strategy.evaluate(bellman, start, Clock()), np.zeros(len(start.h)))
        values = bellman.bracket(bellman.greedy(h))
        with localcontext(prec=60):
            v = [Decimal(lead) + Decimal(trail) for lead, trail in h]
            q, first = defined_operator(problem, v), problem.counts.first_pair
            residual = [max(q[first[s] : first[s + 1]]) - v[s] for s in range(len(v))]
        assert values.low <= min(residual) <= max(residual) <= values.high
        assert values.width <= problem.tolerance()


def test_a_self_loop_beside_an_unvisited_state():
    n = 1000
    zeros = np.zeros(n, np.int64)
    problem = AverageProblem(tally(zeros, zeros, np.ones(n), zeros, (2, 1)), 3.0)
    gamma, beta = 1 - 1 / n, 3 / (n - 1)
    expected = (1 - 5 * gamma / n) / (1 - gamma * (1 - beta))
    assert lower_end(problem) == pytest.approx([expected, 0], abs=1 / (2 * n))


def test_without_a_usable_pair_the_policy_takes_the_best_reward():
    mdp = garnet(8)
    problem = sampled(mdp, 5, alpha=100)
    chosen = problem.counts.action[solve_average(problem).point.choice]
    assert chosen.tolist() == mdp.rewards.argmax(axis=1).tolist()


def test_a_long_corridor_takes_far_fewer_rounds_than_states():
    result = solve_average(sampled(river_swim(500), 50))
    assert result.status == "optimal"
    assert result.nodes < 60


def test_krylov_agrees_with_factorising(monkeypatch):
    problems = [random_problem(seed, 10**5, most_states=20) for seed in range(12)]
    expected = [lower_end(problem) for problem in problems]
    monkeypatch.setattr(linear, "_MOST_FACTOR_WORK", -1)
    for problem, v in zip(problems, expected, strict=True):
        assert lower_end(problem) == pytest.approx(v, abs=1e-5)


@pytest.mark.parametrize("solver", ["search", "sweeps"])
def test_a_run_cut_short_is_feasible_and_still_brackets(solver):
    problem = sampled(garnet(8), 100)
    early = solve_average(problem, Options(solver, time_limit=0))
    assert early.status == "feasible"
    assert early.point.low < solve_average(problem).point.low < early.point.high


def test_ctrl_c_keeps_the_best_point(monkeypatch):
    def interrupt(*arguments):
        signal.raise_signal(signal.SIGINT)
        return linear.relative_value(*arguments)

    monkeypatch.setattr(strategy, "relative_value", interrupt)
    result = solve_average(sampled(garnet(8), 100))
    assert (result.status, result.interrupted) == ("feasible", True)


def test_a_tolerance_beyond_the_arithmetic_is_not_claimed():
    result = solve_average(random_problem(0, 10**10))
    assert result.status == "feasible"
    assert 0 < result.point.width < 1e-15


def test_slow_methods_refuse_large_logs():
    with pytest.raises(InputError, match="use `solver='search'`"):
        solve_average(random_problem(0, 10**10), Options("sweeps"))
    with pytest.raises(InputError, match="use `solver='search'`"):
        solve_average(sampled(garnet(3000), 10), Options("scip"))
