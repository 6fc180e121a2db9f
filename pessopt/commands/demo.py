"""`pessopt demo`."""

from __future__ import annotations

from dataclasses import dataclass

from pessopt.clock import Clock
from pessopt.commands.base import Output, text_table

_EPISODES, _FEATURES, _CORRUPTION = 300, 600, 0.1


@dataclass(frozen=True)
class Proof:
    solver: str
    status: str
    value: float | None
    seconds: float


@dataclass(frozen=True)
class DemoOutput(Output):
    true_value: float
    pessimistic_value: float | None
    improves: bool
    non_robust_value: float
    uniform_value: float
    optimal_value: float
    poisoned: int
    caught: int
    proofs: list[Proof]
    seconds: float

    def summary(self) -> str:
        span = self.optimal_value - self.uniform_value
        values = {
            "optimal policy": self.optimal_value,
            "pessopt": self.true_value,
            "non-robust learner": self.non_robust_value,
            "uniform policy": self.uniform_value,
        }
        rows = [
            (k, f"{v:.3f}", f"{(self.optimal_value - v) / span:.3f}") for k, v in values.items()
        ]
        proofs = [(p.solver, p.status, p.value, f"{p.seconds:.3f}") for p in self.proofs]
        return "\n\n".join(
            [
                f"A log of {_EPISODES} episodes and {_FEATURES} features, with {self.poisoned} "
                "episodes rewritten to reverse their rewards:",
                text_table([("", "true value", "scaled regret"), *rows]),
                f"From the log alone, pessopt caught {self.caught} of them, found that its policy "
                f"{'improves' if self.improves else 'may not improve'} on the logger, and promised "
                f"a value of at least {self.pessimistic_value:.3f}.",
                "One small critic, proved twice:",
                text_table([("solver", "status", "value", "seconds"), *proofs]),
            ]
        )


def demo(*, seed: int = 0) -> DemoOutput:
    """Learn from a poisoned log with more features than episodes, then prove one critic twice.

    Args:
        seed: Seed of the instances.
    """
    from pessopt.commands.critic import critic
    from pessopt.commands.learn import learn
    from pessopt.instances.attacks import poison
    from pessopt.instances.episodes import sample
    from pessopt.instances.sparse import sparse_mdp
    from pessopt.solvers.options import Options

    clock, seed = Clock(), Options(seed=seed).seed
    mdp = sparse_mdp(_FEATURES, seed=seed)
    episodes = poison(sample(mdp, _EPISODES, seed=seed), "gross", _CORRUPTION, seed)
    log = episodes.log()
    robust = learn(log, corruption=_CORRUPTION, reward_range=mdp.reward_range, seed=seed)
    trusting = learn(log, corruption=0.0, sparsity=4, algorithm="lsvi", seed=seed)

    small = sample(sparse_mdp(8, sparsity=2, horizon=2, seed=seed), 30, seed=seed).log()
    proofs = []
    for solver in ("search", "scip"):
        found = critic(
            small,
            sparsity=2,
            corruption=0.05,
            ridge=0.01,
            alpha=0.2,
            coupling="anchored",
            solver=solver,
        )
        proofs.append(Proof(solver, found.status, found.value, found.seconds))
    return DemoOutput(
        true_value=mdp.value(robust.policy),
        pessimistic_value=robust.pessimistic_value,
        improves=robust.improves,
        non_robust_value=mdp.value(trusting.policy),
        uniform_value=mdp.uniform_value,
        optimal_value=mdp.optimal_value,
        poisoned=len(episodes.poisoned),
        caught=len(set(robust.suspects) & set(episodes.poisoned.tolist())),
        proofs=proofs,
        seconds=clock.elapsed,
    )
