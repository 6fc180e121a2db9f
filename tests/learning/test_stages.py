"""Each stage of the default learner, on a log where the policy is worse without it."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import pessopt
from benchmarks import tasks
from benchmarks.ablations import ABLATIONS
from pessopt.instances.public import from_gymnasium
from tests.learning.logs import STATES, chance, tidy


def on_task(task, attack="none", **flags):
    log, corruption = task.attacked(attack, 0), tasks.CORRUPTION * (attack != "none")
    return task.value_of(pessopt.learn(log, corruption=corruption, **flags).policy)


def right_choices(log, step=0, corruption=0):
    right = chance(pessopt.learn(log, corruption=corruption), "right", step)
    return (1 - right[0] + right[1]) / 2


def reversed_rewards():
    log = tidy(horizon=1)
    log.loc[:14, "reward"] = 100 * (0.5 - log.reward[:15])
    return right_choices(log, corruption=0.05)


def circles():
    return on_task(tasks.guessing(*datasets.make_circles(600, noise=0.05, random_state=0), seed=0))


def dominant_state():
    log = tidy(horizon=1).assign(u=np.random.default_rng(1).normal(size=300))
    log["reward"] += 20 * log.u
    result = pessopt.learn(log, corruption=0, sparsity=2)
    return np.diff(chance(result, "right", states=STATES.assign(u=0)))[0]


def few_long_episodes():
    log = tidy(episodes=12, horizon=12)
    result = pessopt.learn(
        log.assign(reward=log.reward + log.x.shift(-1, fill_value=0) / 4), corruption=0
    )
    return np.mean([np.diff(chance(result, "right", step))[0] for step in range(12)])


def rule_that_flips():
    log = tidy(episodes=200)
    log.loc[log.step == 0, "reward"] = 1 - log.reward
    result = pessopt.learn(log, corruption=0)
    return (np.diff(chance(result, "right", 1)) - np.diff(chance(result, "right", 0)))[0] / 2


def digits():
    columns, labels = datasets.load_digits(return_X_y=True)
    return on_task(tasks.guessing(columns[:750], labels[:750], seed=0))


def maze():
    mdp = from_gymnasium("FrozenLake-v1", 30)
    return on_task(tasks.known(mdp, 0.0, 2000, seed=0)) / mdp.optimal_value


def rare_arms():
    return on_task(tasks.TASKS["rare arms"](3))


def generated(seed, **instance):
    """The share of the way from the uniform policy to the best, with rewards of 0 or 1."""
    made = pessopt.generate(instance="bernoulli", seed=seed, **instance)
    result = pessopt.learn(made.log, corruption=instance.get("corruption", 0), seed=seed)
    return 1 - made.mdp.regret(result.policy)


def seldom_explored():
    return generated(10, expertise=0.7)


def praised_mistakes():
    return generated(13, expertise=0.7, attack="thin", corruption=0.1)


def lure_beside_an_expert():
    return generated(10, expertise=0.7, attack="lure", corruption=0.1)


def expert_in_a_maze():
    mdp = from_gymnasium("FrozenLake-v1", 30)
    return on_task(tasks.known(mdp, 0.8, 100, seed=0)) / mdp.optimal_value


def close_calls():
    result = pessopt.learn(tidy(episodes=150, horizon=3), corruption=0, discount=0.5)
    return np.diff(chance(result, "right", 0, pd.DataFrame({"x": [-0.15, 0.15]})))[0]


def never_tried_there():
    log = tidy(episodes=600, horizon=1)
    log.loc[log.x <= log.x.median(), "action"] = "left"
    log["reward"] += 1.0 * (log.action == "right")
    return 1 - chance(pessopt.learn(log, corruption=0), "right")[0]


@cache
def poisoned_trial():
    return tasks.trial([0.01, 0.03], [1, 1], 4000, seed=0)


def forged_successes():
    return on_task(poisoned_trial(), "hidden", sparsity=2) / poisoned_trial().logger_value


def known_only_from_poison():
    log = tidy(horizon=1)
    log.loc[:14, ["action", "reward"]] = "lure", 0.95
    return 1 - chance(pessopt.learn(log, corruption=0.05), "lure").max()


@cache
def with_every_stage(score):
    return score()


@pytest.mark.parametrize(
    ("stage", "score", "between"),
    [
        ("screening", reversed_rewards, 0.9),
        ("screening the actions", praised_mistakes, 0.9),
        ("the dictionary", circles, 0.85),
        ("the baseline", dominant_state, 0.9),
        ("pooling the steps", few_long_episodes, 0.9),
        ("the per-step critic", rule_that_flips, 0.9),
        ("the dense advantage", digits, 0.7),
        ("linear values", seldom_explored, 0.9),
        ("planning on counts", maze, 0.85),
        ("the planner's trust in the logger", expert_in_a_maze, 0.97),
        ("pessimism", rare_arms, 0.78),
        ("sharpening", close_calls, 0.99),
        ("keeping to logged actions", never_tried_there, 0.99),
        ("dropping the witnesses", forged_successes, 0.95),
        ("refitting without them", known_only_from_poison, 0.9),
        ("trimming the imitation", lure_beside_an_expert, 0.6),
    ],
)
def test_the_policy_is_worse_without(stage, score, between):
    whole = with_every_stage(score)
    with ABLATIONS[stage]():
        assert score() < between < whole


def test_without_clipping_a_critic_promises_more_than_can_be_earned():
    """A point drifts off a ledge unless it is pushed back, and each step on the ledge pays 1."""
    rng, steps = np.random.default_rng(0), []
    x, episode = rng.uniform(-0.5, 0.5, 150), np.arange(150)
    for step in range(20):
        action = rng.integers(2, size=len(x))
        moved = 1.3 * x + 0.5 * (action - 0.5)
        roles = {"episode": episode, "step": step, "action": action, "terminated": abs(moved) > 1}
        steps.append(pd.DataFrame({"x": x, "reward": 1.0, **roles}))
        x, episode = moved[abs(moved) <= 1], episode[abs(moved) <= 1]

    def promised():
        result = pessopt.learn(pd.concat(steps), corruption=0, discount=0.9)
        return max(iteration.value for iteration in result.iterations)

    assert 9 < promised() <= 10 + 1e-9
    with ABLATIONS["clipping the values"]():
        assert promised() > 10.01
