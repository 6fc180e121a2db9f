"""Applying a policy to a log that it was not learned from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pessopt.arrays import Array
from pessopt.errors import InputError, require
from pessopt.logs.cells import Label, match_labels
from pessopt.logs.encoders import ArrayEncoder
from pessopt.logs.log import Log
from pessopt.logs.states import ArrayStates, States
from pessopt.logs.steps import Rule, uniform
from pessopt.policies.base import FeaturePolicy, Policy
from pessopt.policies.log_linear import MixturePolicy
from pessopt.policies.storage import load_policy
from pessopt.policies.tabulated import tabulated_rule


@dataclass(frozen=True)
class Stationary:
    """A rule that is the same at every step, so that it need be asked only once."""

    rule: Rule
    stationary = True

    def __call__(self, step: int, states: States) -> Array:
        return self.rule(step, states)


def _as_given(states: States) -> Any:
    """Distinct states in the form that `Policy.probabilities` takes."""
    return states.features if isinstance(states, ArrayStates) else states.frame()  # type: ignore[attr-defined]


def _in_log_order(
    function: Callable[[int, Any], Array], actions: Sequence[Label], log: Log
) -> Rule:
    """Probability on an action that the log never took is left out, so rows may sum below 1."""
    positions = np.array(match_labels(actions, log.encoder.actions))
    require(
        (positions >= 0).any(),
        "the policy and the log have no action in common; give a policy for this log",
    )

    def rule(step: int, states: States) -> Array:
        distinct = states.distinct()
        given = np.asarray(function(step, _as_given(distinct)), dtype=np.float64)
        require(
            given.shape == (distinct.shape[0], len(actions))
            and (given >= 0).all()
            and np.allclose(given.sum(axis=1), 1),
            f"the policy returned shape {given.shape} for {distinct.shape[0]} states; "
            f"return probabilities that sum to 1 over the {len(actions)} actions",
        )
        probabilities = np.zeros((len(given), log.n_actions))
        probabilities[:, positions[positions >= 0]] = given[:, positions >= 0]
        return states.by_row(probabilities)

    return rule


def rules_for(policy: Any, log: Log) -> list[Rule]:
    """One rule for each component of a policy.

    `policy` is "uniform", "always:ACTION", a saved policy or its file, or probabilities in the
    order of the log's actions: an array, or a function of (step, states).
    """
    actions = log.encoder.actions
    if isinstance(policy, str) and policy == "uniform":
        return [Stationary(uniform)]
    if isinstance(policy, str) and policy.startswith("always:"):
        position = match_labels([policy.removeprefix("always:")], actions)[0]
        require(position >= 0, f"`policy={policy!r}`: the log's actions are {list(actions)}")
        only = np.eye(log.n_actions)[position]
        return [
            Stationary(lambda _, states: states.restricted(np.tile(only, (states.shape[0], 1))))
        ]
    if isinstance(policy, np.ndarray | list | tuple):
        return [tabulated_rule(policy, log)]
    if callable(policy):
        return [_in_log_order(policy, actions, log)]
    if not isinstance(policy, Policy):
        policy = load_policy(policy)
    if isinstance(policy, FeaturePolicy):
        require(
            policy.any_step or policy.horizon >= log.horizon,
            f"the policy has {policy.horizon} steps and the log {log.horizon}; "
            f"give `horizon={policy.horizon}`",
        )
        if isinstance(policy.encoder, ArrayEncoder) != isinstance(log.encoder, ArrayEncoder):
            raise InputError(
                "one of the policy and the log is a table, the other arrays; match them"
            )
    parts = policy.components if isinstance(policy, MixturePolicy) else [policy]
    if isinstance(log.encoder, ArrayEncoder) and isinstance(policy, FeaturePolicy):
        expected = (len(policy.actions), len(policy.encoder.names))
        require(
            expected == (log.n_actions, log.n_features),
            f"the policy has {expected[0]} actions and {expected[1]} features, and the log "
            f"{log.n_actions} and {log.n_features}; give a policy for this log",
        )
        rules: list[Rule] = [part.rule for part in parts if isinstance(part, FeaturePolicy)]
    else:
        rules = [_in_log_order(part.probabilities, part.actions, log) for part in parts]
    return [
        Stationary(rule) if isinstance(part, FeaturePolicy) and part.stationary else rule
        for rule, part in zip(rules, parts, strict=True)
    ]


def rule_for(policy: Any, log: Log) -> Rule:
    rules = rules_for(policy, log)
    require(len(rules) == 1, "a mixture has a critic for each component; give one of them")
    return rules[0]
