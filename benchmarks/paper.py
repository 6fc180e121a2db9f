"""The first paper's estimators, bonus, instances and diagnostics, on small and large inputs."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

import pessopt
from benchmarks.harness import Comparison, Run, measure, versus
from pessopt.algorithms.lsvi import LsviResult, lsvi
from pessopt.instances.adaptive import adaptive_attack
from pessopt.instances.attacks import ATTACKS, poison
from pessopt.instances.episodes import Episodes, sample
from pessopt.instances.sparse import sparse_mdp
from pessopt.logs.steps import CriticSettings, Regressions, uniform
from pessopt.problems.bonus import READINGS, Bonus, BonusProblem
from pessopt.problems.matrix import DenseMatrix
from pessopt.problems.regression import RegressionProblem
from pessopt.solvers.backward import step_oracle
from pessopt.solvers.bonus import solve_bonus
from pessopt.solvers.critic.uniform import solve_uniform_critic
from pessopt.solvers.options import Options
from pessopt.solvers.regression.solve import solve_regression

PEER_SECONDS = 20.0
ERROR_LIMITS = {"srle1": 0.1, "srle3": 0.3}


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    for part in _estimators, _bonuses, _drivers, _instances, _diagnostics:
        yield from part(quick, seed)


def _own(work: str, case: str, run: Run[object], **facts) -> Comparison:
    return Comparison(work, case, run.seconds, run.megabytes, **facts)


def _settings(episodes: int, horizon: int, sparsity: int) -> CriticSettings:
    return CriticSettings(
        sparsity, episodes // 10, 0.0, 0.1, [0.02] * horizon, [math.inf] * horizon
    )


def _estimators(quick: bool, seed: int) -> Iterator[Comparison]:
    rng = np.random.default_rng(seed)
    for n, d in [(300, 600), (1500, 2000), (5000, 10_000)][: 2 if quick else 3]:
        X, w = rng.choice([-1.0, 1.0], (n, d)), np.zeros(d)
        w[:5] = rng.choice([-1.0, 1.0], 5)
        y = X @ w + 0.5 * rng.normal(size=n)
        y[: n // 50] = 1e3
        problem = RegressionProblem(DenseMatrix(X), y, 5, trim=n // 50)
        for oracle, limit in ERROR_LIMITS.items():
            run = measure(partial(solve_regression, problem, Options(oracle=oracle)))
            error = np.linalg.norm(run.answer.point.weights - w) / np.linalg.norm(w)
            case, note = f"N={n} d={d} s=5, 2% gross", f"relative error {error:.3f}"
            yield _own(oracle.upper(), case, run, agree=bool(error <= limit), note=note)


def _bonuses(quick: bool, seed: int) -> Iterator[Comparison]:
    rng = np.random.default_rng(seed)
    for d, s in [(12, 2), (30, 2), (60, 4)][: 1 if quick else 3]:
        Z, phi = DenseMatrix(rng.uniform(-1, 1, (300, d))), rng.uniform(-1, 1, d)
        for reading in READINGS:
            problem = BonusProblem(Bonus.of(Z, 0.1, 1.0, s, reading), phi)
            ours = measure(partial(solve_bonus, problem, Options("search")))
            scip = measure(partial(solve_bonus, problem, Options("scip", time_limit=PEER_SECONDS)))
            proved, value = scip.answer.status == "optimal", ours.answer.objective
            slack = 2 * problem.tolerance(value)
            agree = (scip.answer.bound or -math.inf) - slack <= value
            agree &= value <= (scip.answer.objective or 0.0) + slack
            case = f"{reading} d={d} s={s}"
            yield versus(
                "Bonus (8), proved",
                case,
                ours,
                "SCIP",
                scip,
                agree=agree,
                peer_timed_out=not proved,
            )


def _lsvi(data: Regressions, settings: CriticSettings, reading: str) -> LsviResult:
    bonuses = [
        Bonus.of(Z, settings.regulariser, alpha, settings.sparsity, reading)
        for Z, alpha in zip(data.Z, settings.alpha, strict=True)
        if reading != "none"
    ]
    return lsvi(data, settings, step_oracle(Options("heuristic")), bonuses)


def _drivers(quick: bool, seed: int) -> Iterator[Comparison]:
    for n, d, horizon in [(300, 30, 4), (300, 600, 4), (1000, 5000, 10)][: 1 if quick else 3]:
        mdp = sparse_mdp(features=d, horizon=horizon, seed=seed)
        data = Regressions(poison(sample(mdp, n, seed=seed), "gross", 0.1, seed).log())
        settings, size = _settings(n, horizon, 4), f"N={n} d={d} H={horizon}"
        for bonus in ("none", *READINGS):
            run = measure(partial(_lsvi, data, settings, bonus))
            note = f"regret {mdp.regret(run.answer.policy):.3f}"
            yield _own("LSVI", f"{size}, bonus {bonus}", run, note=note)
        run = measure(partial(solve_uniform_critic, data.critic(uniform, settings)))
        note = f"value {run.answer.result.objective:.3f}, truth {mdp.uniform_value:.3f}"
        yield _own("Critic (12), SRLE1", size, run, note=note)


def _instances(quick: bool, seed: int) -> Iterator[Comparison]:
    sizes = [(300, 600, 4), (1000, 5000, 10), (1_000_000, 4, 4)]
    for n, d, horizon in sizes[: 1 if quick else 3]:
        run = measure(partial(pessopt.generate, episodes=n, features=d, horizon=horizon, seed=seed))
        note = f"the log is {run.answer.log.features.nbytes / 1e6:.0f} MB"
        yield _own("generate", f"N={n} d={d} H={horizon}", run, note=note)
        del run

    for n in [300, 3000][: 1 if quick else 2]:
        mdp = sparse_mdp(seed=seed)
        clean = sample(mdp, n, seed=seed)

        def learner(episodes: Episodes, n: int = n) -> object:
            return _lsvi(Regressions(episodes.log()), _settings(n, 4, 4), "none").policy

        for attack in ATTACKS:
            run = measure(partial(poison, clean, attack, 0.1, seed))
            note = f"LSVI's regret {mdp.regret(learner(run.answer)):.3f}"
            yield _own("Attack", f"{attack} N={n} d=600", run, note=note)
        trials = 5 if quick else 30
        run = measure(partial(adaptive_attack, clean, learner, 0.1, trials, seed))
        note = f"LSVI's regret {run.answer.regret:.3f}"
        yield _own("Attack", f"adaptive, {trials} trials, N={n} d=600", run, note=note)


def _diagnostics(quick: bool, seed: int) -> Iterator[Comparison]:
    for d in [16, 600, 2000][: 1 if quick else 3]:
        run = measure(partial(pessopt.diagnose, sparse_mdp(features=d, seed=seed)))
        lower, upper = run.answer.kappa
        yield _own("diagnose", f"d={d} s=4 H=4", run, note=f"κ from {lower:.3g} to {upper:.3g}")
