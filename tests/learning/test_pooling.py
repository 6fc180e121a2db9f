"""The pooled and the discounted critic."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import pessopt
from pessopt.commands.critic_problem import critic_problem
from pessopt.solvers.critic import solve_anchored, solve_critic
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.options import Options
from tests.solvers.critic.cases import enumerate_critic, random_log

SETTINGS = {"sparsity": 2, "corruption": 0.1, "ridge": 0.01, "alpha": 0.1}
MOVES = np.array([[0.8, 0.2], [0.4, 0.6]])  # state 1 pays 1


def chain_log(episodes=400, horizon=6):
    rng = np.random.default_rng(0)
    state = np.zeros((episodes, horizon), int)
    for h in range(1, horizon):
        state[:, h] = rng.random(episodes) < MOVES[state[:, h - 1], 1]
    return pessopt.Log(np.eye(2)[state][:, :, None], np.zeros_like(state), 1.0 * state)


@pytest.mark.parametrize("discount", [None, 0.8])
def test_with_no_pessimism_it_is_the_chains_value(discount):
    weights = np.ones(6) if discount is None else discount ** np.arange(200)
    truth = sum(w * np.linalg.matrix_power(MOVES, h)[0, 1] for h, w in enumerate(weights))
    problem = critic_problem(
        chain_log(), sparsity=2, corruption=0, ridge=1e-9, alpha=0, pooled=True, discount=discount
    )
    assert problem.shape == (400 * 5, 2)
    assert solve_critic(problem, coupling="anchored").result.objective == pytest.approx(truth, 0.08)


def test_every_row_of_the_longest_episodes_may_be_trimmed():
    lengths = [5, 4, 2, 2, 2, 2, 2, 2, 2, 2]
    rows = [(n, h, n + h, h % 2, 1.0) for n, length in enumerate(lengths) for h in range(length)]
    log = pd.DataFrame(rows, columns=["episode", "step", "x", "action", "reward"])
    problem = critic_problem(log, sparsity=1, corruption=0.2, pooled=True)
    assert problem.trim == 4 + 4  # the horizon's step shows no transition
    assert all(step.Z is problem.steps[0].Z for step in problem.steps)
    with pytest.raises(pessopt.InputError, match="half of the transitions"):
        critic_problem(log, sparsity=1, corruption=0.4, pooled=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_pooled_critic_matches_enumeration(seed):
    problem = critic_problem(random_log(seed, n=10, d=4, horizon=3), pooled=True, **SETTINGS)
    found = solve_critic(problem, Options("search"), "anchored")
    assert found.result.status == "optimal"
    assert found.result.objective == pytest.approx(enumerate_critic(found.anchored), abs=2e-6)


def discounted_optimum(anchored):
    """On a support, w minimises p·w over an ellipsoid, which has a closed form."""
    critic, (anchor,) = anchored.critic, anchored.anchors
    d = critic.shape[1]
    away, offset = np.eye(d), np.zeros(d)
    away[anchor.support] -= anchor.slope
    offset[anchor.support] = anchor.offset
    root = np.linalg.cholesky(critic.covariance(0, np.arange(d))).T
    least = math.inf
    for support in map(list, itertools.combinations(range(d), critic.sparsity)):
        A, b, p = root @ away[:, support], root @ offset, critic.start[support]
        nearest = np.linalg.lstsq(A, b)[0]
        room = critic.steps[0].alpha ** 2 - np.sum((A @ nearest - b) ** 2)
        if room >= 0:
            least = min(least, p @ nearest - math.sqrt(room * p @ np.linalg.solve(A.T @ A, p)))
    return least


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "options",
    [
        Options("search"),
        Options("scip"),
        Options("scip", "big-m"),
        Options("scip", "perspective"),
        Options("highs", "tight"),
    ],
    ids=lambda options: f"{options.solver}-{options.formulation}",
)
def test_the_discounted_critic_matches_enumeration(seed, options):
    problem = critic_problem(random_log(seed, n=10, horizon=3), discount=0.7, **SETTINGS)
    anchored = freeze(problem).anchored
    found = solve_anchored(anchored, options)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(discounted_optimum(anchored), abs=2e-6)


@pytest.mark.parametrize("kind", [{"pooled": True}, {"discount": 0.7, "l1": 0.4}], ids=str)
def test_critic_compare_and_export_take_them(kind, tmp_path):
    import pyscipopt

    log, keywords = random_log(1, n=10, horizon=3), SETTINGS | kind | {"coupling": "anchored"}
    found = pessopt.critic(log, **keywords)
    assert found.status == "optimal"
    rows = pessopt.compare("critic", log, **keywords).rows
    lower = [row.value for row in rows if row.kind == "lower"]
    assert all(value <= found.value + 1e-5 for value in lower) and len(lower) > 3
    solver = pyscipopt.Model()
    solver.hideOutput()
    solver.readProblem(pessopt.export("critic", log, out=tmp_path / "a.lp", **keywords).path)
    solver.optimize()
    assert solver.getObjVal() == pytest.approx(found.value, abs=1e-4)


def test_the_default_radius_is_the_noise_of_the_discounted_targets():
    found = pessopt.critic(chain_log(), sparsity=2, corruption=0, discount=0.8)
    gap = 1 / (1 - 0.8 * (MOVES[0, 0] - MOVES[1, 0]))  # between the two states' values
    noise = 0.8 * gap * math.sqrt(0.8 * 0.2)  # of the commoner state; the other's is 1.2 times it
    assert noise < found.alpha[0] * math.sqrt(2000) < 1.25 * noise


@pytest.mark.parametrize(
    ("keywords", "remedy"),
    [
        ({"discount": 1}, "below 1"),
        ({"discount": 0.5, "coupling": "exact"}, "`coupling"),
        ({"discount": 0.5, "oracle": "srle1"}, "srle2"),
        ({"pooled": True, "preset": "paper"}, "drop `preset`"),
    ],
)
def test_what_they_cannot_do_is_refused(keywords, remedy):
    with pytest.raises(pessopt.InputError, match=remedy):
        pessopt.critic(random_log(0), **SETTINGS, **keywords)
