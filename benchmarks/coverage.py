"""How often is the pessimistic value above the truth? `python -m benchmarks.coverage PART [SEEDS]`

PART is one-step, several-steps or stages. Each prints a Markdown table.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import pessopt
from benchmarks.coverage_cases import ONE_STEP, SEVERAL_STEPS, Case
from pessopt.evaluation import lower_bound, methods, propensities


def evaluated(case: Case, key: str = "pessimistic_value") -> float:
    """The slack of `evaluate` for always taking action 1. Below 0, the bound has failed."""
    result = pessopt.evaluate(case.log, policy="always:1", **case.keywords)
    return case.always(1) - getattr(result, key)


def learned(case: Case) -> float:
    """The same for `learn`'s own policy."""
    result = pessopt.learn(case.log, **case.keywords)
    spread = np.eye(case.n_actions)[[int(action) for action in result.policy.actions]]
    truth = case.value(lambda step, states: result.policy.probabilities(step, states) @ spread)
    return truth - result.pessimistic_value


def tally(slack: Callable[[Case], float], family: Callable, seeds: range) -> str:
    slacks = np.array([slack(family(np.random.default_rng(seed))) for seed in seeds])
    return f"{(slacks < -1e-9).sum()} | {np.median(slacks):.3g}"


def one_step(seeds: range) -> Iterator[str]:
    yield "log | `evaluate` above the truth | median slack | `learn` above the truth | median slack"
    for name, family in ONE_STEP.items():
        yield f"{name} | {tally(evaluated, family, seeds)} | {tally(learned, family, seeds)}"


def several_steps(seeds: range) -> Iterator[str]:
    yield "log | episodes | `learn` above the truth | median slack | with 4× the episodes | slack"
    for name, (family, n) in SEVERAL_STEPS.items():
        yield " | ".join([name, str(n), *(tally(learned, family(k), seeds) for k in (n, 4 * n))])


def _without_poison_charge() -> AbstractContextManager:
    return patch.object(methods, "without_largest", lambda scores, _: np.ones(len(scores), bool))


def _without_raising() -> AbstractContextManager:
    return patch.object(propensities._Contest, "doubt", lambda _: 0.0)


def _with_constant_logger() -> AbstractContextManager:
    return patch.object(propensities._Contest, "enter", lambda *_: False)


def _without_logged_propensities() -> AbstractContextManager:
    return patch.object(pessopt.Log, "checked_propensities", lambda *_: None)


def _with_suspects_dropped() -> AbstractContextManager:
    bound = lower_bound.lower_bound

    def trusting(*arguments):
        found = bound(*arguments)
        return found if found.if_forged is None else replace(found, value=found.if_forged)

    return patch.object(lower_bound, "lower_bound", trusting)


def _without_marginal_weights() -> AbstractContextManager:
    return patch.object(lower_bound, "MarginalWeights", methods.PlainWeights)


STAGES = {
    "a model of the logger": (_with_constant_logger, "logger uses 3 columns"),
    "raising fitted propensities": (_without_raising, "logger uses 40 of 120"),
    "logged propensities": (_without_logged_propensities, "logger's reason not logged"),
    "the K largest terms": (_without_poison_charge, "failures praised"),
    "counting suspects' losses": (_with_suspects_dropped, "rare real losses"),
    "marginal weights": (_without_marginal_weights, "seasons"),
}


def stages(seeds: range) -> Iterator[str]:
    yield "stage | log | above the truth with it | slack | without it | slack"
    for stage, (removed, name) in STAGES.items():
        family = ONE_STEP.get(name) or SEVERAL_STEPS[name][0](SEVERAL_STEPS[name][1])
        cells = []
        for context in (nullcontext, removed):
            with context():
                cells.append(tally(evaluated, family, seeds))
        yield " | ".join([stage, name, *cells])


def main() -> None:
    parts = {"one-step": one_step, "several-steps": several_steps, "stages": stages}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("seeds", type=int, nargs="?", default=20, help="how many (default: 20)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    flags = parser.parse_args()
    logging.disable(logging.WARNING)
    for count, line in enumerate(parts[flags.part](range(flags.first, flags.first + flags.seeds))):
        print(f"| {line} |", flush=True)
        if count == 0:
            print("|---" * (line.count("|") + 1) + "|")


if __name__ == "__main__":
    main()
