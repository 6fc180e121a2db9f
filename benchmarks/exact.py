"""The exact critic: the native search beside SCIP on the Pyomo model, and how far it reaches."""

import math
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Comparison, measure, versus
from benchmarks.inner_solvers import simplex
from pessopt.commands.critic_problem import critic_problem
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import sparse_mdp
from pessopt.problems.critic import CriticProblem
from pessopt.solvers.critic.exact.solve import solve_exact
from pessopt.solvers.options import Options

LIMIT = 60.0
SEEDS = 3
STOPS = (1, 2, 4, 8)  # time limits, to show how the gap closes

# Episodes, features, sparsity, trimmed episodes, steps, radius.
BESIDE_SCIP = [(10, 5, 2, 1, 2, 0.25), (20, 8, 2, 2, 3, 0.25)]
REACH = [
    (20, 8, 2, 2, 3, 0.5),
    (20, 8, 2, 2, 6, 0.25),
    (20, 8, 3, 2, 3, 0.25),
    (100, 25, 3, 2, 3, 0.1),
    (20, 30, 2, 2, 4, 0.5),
    (20, 20, 3, 2, 3, 0.25),
    (20, 12, 3, 2, 4, 0.25),
]


def _problem(size: tuple[int, int, int, int, int, float], seed: int) -> tuple[str, CriticProblem]:
    n, d, s, trim, horizon, alpha = size
    mdp = sparse_mdp(d, s, horizon, actions=3, states=30, seed=seed)
    log = poison(sample(mdp, n, seed=seed), "flipped", trim / n, seed).log()
    problem = critic_problem(
        log, sparsity=s, corruption=trim / n, ridge=0.01, alpha=alpha, l1=math.inf
    )
    return f"N={n} d={d} s={s} K={trim} H={horizon} α={alpha} seed {seed}", problem


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    seeds = range(seed, seed + (1 if quick else SEEDS))
    search, scip = Options("search", time_limit=LIMIT), Options("scip", time_limit=LIMIT)
    solve_exact(_problem(BESIDE_SCIP[0], seed)[1], search)  # loads the kernels
    for size in BESIDE_SCIP[: 1 if quick else None]:
        for case, problem in map(partial(_problem, size), seeds):
            ours, theirs = (measure(partial(solve_exact, problem, o)) for o in (search, scip))
            value, proved = ours.answer.objective, theirs.answer.status == "optimal"
            excess, tolerance = theirs.answer.objective - value, problem.tolerance(value)
            agree = -tolerance <= excess <= (tolerance if proved else math.inf)
            yield versus(
                "exact critic", case, ours, "SCIP", theirs, agree=agree, peer_timed_out=not proved
            )
    for case, problem in map(partial(_problem, BESIDE_SCIP[1]), seeds):
        yield from simplex(case, problem)
    for size in REACH[: 1 if quick else None]:
        for case, problem in map(partial(_problem, size), seeds):
            run = measure(partial(solve_exact, problem, search))
            stops = [limit for limit in STOPS if limit < run.seconds]
            gaps = [solve_exact(problem, Options("search", time_limit=t)).gap for t in stops]
            note = f"{run.answer.status} at {run.answer.objective:.2f}"
            note += "".join(
                f", gap {gap:.2f} after {t} s" for t, gap in zip(stops, gaps, strict=True)
            )
            yield Comparison(
                "reach of the exact critic", case, run.seconds, run.megabytes, note=note
            )
