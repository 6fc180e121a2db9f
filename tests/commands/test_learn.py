"""Every way to run the learner, and what it saves."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import pessopt
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import sparse_mdp, table_mdp
from tests.learning.test_hard_logs import STATES, tidy

MDP = sparse_mdp(6, sparsity=2, horizon=2, actions=2, seed=1)
LOG = poison(sample(MDP, 40, seed=1), "gross", 0.05, seed=1).log()
SMALL = {"corruption": 0.05, "sparsity": 2}


@pytest.mark.parametrize("solver", ["scip", "highs", "ortools"])
def test_back_ends_learn_what_the_search_learns(solver):
    native, other = (
        pessopt.learn(LOG, **SMALL, iterations=3, solver=name) for name in ("search", solver)
    )
    assert [it.status for it in other.iterations] == ["optimal"] * 3
    values = [it.value for it in native.iterations]
    assert [it.value for it in other.iterations] == pytest.approx(values, abs=1e-5)
    assert other.policy.weights == pytest.approx(native.policy.weights, abs=1e-2)


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"mixture": True},
        {"coupling": "exact", "iterations": 3},
        {"oracle": "srle1", "screen": False},
        {"oracle": "srle3"},
        {"relaxation": "l1"},
        {"algorithm": "lsvi"},
        {"algorithm": "lsvi", "bonus": "sparse"},
        {"preset": "paper", "iterations": 4},
        {"preset": "paper", "iterations": 4, "oracle": "srle1"},
    ],
    ids=str,
)
def test_policies_are_bounded_and_survive_saving(flags, tmp_path):
    result = pessopt.learn(LOG, **SMALL, **flags, out=tmp_path / "policy.json")
    value = MDP.value(result.policy)
    assert result.pessimistic_value <= value
    assert value >= MDP.uniform_value - 0.01
    assert MDP.value(pessopt.load_policy(tmp_path / "policy.json")) == value
    assert json.loads(json.dumps(result.as_json(), allow_nan=False))["status"] == result.status


def test_the_actor_adds_the_critics_weights():
    settings = {"ridge": 0.01, "alpha": 0.1, "l1": float("inf"), "sparsity": 2, "corruption": 0}
    log = sample(MDP, 40, seed=1).log()
    first, second = pessopt.learn(
        log,
        **settings,
        preset="paper",
        reward_range=(0, 1),
        iterations=2,
        step_size=3,
        mixture=True,
    ).policy.components
    stages = pessopt.critic(log, **settings, coupling="anchored").stages
    assert not first.weights.any()
    assert second.weights == pytest.approx(3 * np.array([stage.weights for stage in stages]))


def test_a_mixture_is_drawn_once_an_episode():
    policy = pessopt.learn(LOG, **SMALL, mixture=True).policy
    assert policy.draw(np.random.default_rng(0)) in policy.components
    with pytest.raises(pessopt.InputError, match="draw"):
        policy.probabilities(1, MDP.features)


def test_evaluate_bounds_a_policy_from_another_log(tmp_path):
    mdp = table_mdp(8, horizon=2, seed=2)
    train, test = (poison(sample(mdp, 600, seed=s), "gross", 0.02, s).table() for s in (0, 1))
    learned = pessopt.learn(train, corruption=0.02, solver="heuristic", out=tmp_path / "p.json")
    policies = {
        tmp_path / "p.json": mdp.value(learned.policy),
        "uniform": mdp.uniform_value,
        "always:1": mdp.value(np.eye(3)[[1] * mdp.n_states]),
        (lambda step, states: np.full((len(states), 3), 1 / 3)): mdp.uniform_value,
    }
    for policy, value in policies.items():
        result = pessopt.evaluate(test, policy=policy, corruption=0.02)
        assert result.estimate == pytest.approx(value, abs=0.05)
        assert value - 0.2 <= result.pessimistic_value <= value


def test_an_action_outside_the_log_is_worth_the_least():
    policy = pessopt.learn(tidy(), corruption=0, solver="heuristic").policy
    lefts = tidy(seed=1).assign(action="left")
    assert pessopt.evaluate(lefts, policy=policy, corruption=0).estimate < 0.9


def test_a_policy_saved_in_format_1_still_opens():
    policy = pessopt.load_policy(Path(__file__).with_name("policy-v1.json"))
    assert policy.actions == ("left", "right")
    assert policy.probabilities(1, STATES) == pytest.approx(np.eye(2), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[1]", "not a saved policy"),
        ('{"format": "pessopt-policy", "version": 99, "kind": "mixture"}', "upgrade"),
        ('{"format": "pessopt-policy", "version": 1, "kind": "mixture"}', "damaged"),
    ],
)
def test_bad_policy_files_name_the_cause(text, cause, tmp_path):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(pessopt.InputError, match=cause):
        pessopt.load_policy(tmp_path / "p.json")


def test_the_report_stands_alone_and_shows_names_as_text(tmp_path):
    table = tidy().rename(columns={"x": "<script>"})
    table["episode"] = "<img src=" + table.episode.astype(str) + ">"
    table.loc[[4, 9], "reward"] = 99, -99
    pessopt.learn(table, corruption=0.05, solver="heuristic", report=tmp_path / "report.html")
    tags, links, text = set(), [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.extend(value for key, value in attributes if key.endswith(("href", "src")))

        def handle_data(self, data):
            text.append(data)

    Reader().feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "svg" in tags
    assert not tags & {"script", "img", "link"}
    assert all(link.startswith("#") for link in links)
    for expected in ("<script> × action=", "episode <img src=2>", "Coverage", "Sensitivity", "gap"):
        assert expected in "".join(text)
