"""The anchored critic against Gurobi and SCIP on the textbook big-M model, and its reach.

Our time includes proving every regression. A peer is handed the frozen patterns and the built
model for nothing, so its time is the solve alone.
"""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Comparison, measure, measure_command, versus
from benchmarks.inner_solvers import interior_point
from pessopt.commands.critic_problem import critic_problem
from pessopt.instances.episodes import sample
from pessopt.instances.sparse import correlated_mdp, sparse_mdp
from pessopt.logs.archives import write_archive
from pessopt.solvers.critic import solve_critic
from pessopt.solvers.critic.anchored.mip import formulate
from pessopt.solvers.mip.back_ends import installed
from pessopt.solvers.mip.solve import solve_model
from pessopt.solvers.options import Options

GUROBI_FEATURES = 75  # d·H that its free licence takes
RIDGE = 0.01


class Case(NamedTuple):
    episodes: int
    features: int
    sparsity: int
    horizon: int
    alpha: float
    corruption: float = 0.02
    correlated: bool = False

    def __str__(self) -> str:
        size = f"N={self.episodes} d={self.features} s={self.sparsity} H={self.horizon}"
        return f"{size} ε={self.corruption} α={self.alpha}" + " correlated" * self.correlated

    def log(self, seed: int):
        generator = correlated_mdp if self.correlated else sparse_mdp
        mdp = generator(
            features=self.features, sparsity=self.sparsity, horizon=self.horizon, seed=seed
        )
        return sample(mdp, self.episodes, seed=seed).log()

    def problem(self, seed: int):
        return critic_problem(
            self.log(seed),
            sparsity=self.sparsity,
            corruption=self.corruption,
            ridge=RIDGE,
            alpha=self.alpha,
            l1=math.inf,
        )


AGAINST_PEERS = (
    Case(100, 15, 3, 3, 0.1),
    Case(100, 15, 3, 3, 0.25),
    Case(100, 15, 3, 4, 0.15),
    Case(100, 20, 3, 3, 0.05),
    Case(100, 20, 3, 3, 0.1),
    Case(100, 20, 3, 3, 0.25),
    Case(100, 20, 3, 3, 0.5),
    Case(100, 20, 3, 3, 0.15, correlated=True),
    Case(100, 20, 3, 3, 0.15, corruption=0.05),
    Case(100, 100, 3, 4, 0.15),
)
REACH = Case(200, 500, 3, 5, 0.15)
HEURISTIC = (Case(300, 600, 4, 4, 0.1, 0.1), Case(1000, 5000, 10, 10, 0.1, 0.1))


def _ours(problem, solver="search", limit=None):
    options = Options(solver, time_limit=limit)
    return measure(lambda: solve_critic(problem, options, "anchored", check_consistency=False))


def _against_peers(case: Case, seed: int, limit: float) -> Iterator[Comparison]:
    ours = _ours(case.problem(seed), limit=limit)
    result = ours.answer.result
    licensed = case.features * case.horizon <= GUROBI_FEATURES and installed("gurobi")
    for peer in ["gurobi"] * licensed + ["scip"]:
        model = formulate(ours.answer.anchored, "big-m").model
        theirs = measure(
            lambda model=model, peer=peer: solve_model(model, peer, time_limit=limit),
            repeat_under=0,
        )
        outcome = theirs.answer
        # Their feasibility tolerance lets them pass the optimum by a little.
        slack = 1e-4 * max(1.0, abs(result.objective))
        below = outcome.objective is not None and outcome.objective < result.objective - slack
        above = outcome.bound is not None and outcome.bound > result.objective + slack
        yield versus(
            "anchored critic, proved",
            str(case),
            ours,
            peer,
            theirs,
            peer_timed_out=outcome.status != "optimal",
            agree=result.status == "optimal" and not below and not above,
        )


def _command(case: Case, seed: int) -> Comparison:
    flags = f"--sparsity {case.sparsity} --corruption {case.corruption} --alpha {case.alpha} "
    flags += f"--ridge {RIDGE} --l1 inf --coupling anchored --solver search --json"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.npz")
        write_archive(case.log(seed), path)
        run = measure_command(["critic", str(path), *flags.split()])
    proved = '"optimal"' in run.answer
    return Comparison("critic command", str(case), run.seconds, run.megabytes, agree=proved)


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    list(_against_peers(Case(20, 5, 2, 2, 0.1), seed, 3.0))  # loads everyone's code
    _ours(AGAINST_PEERS[0].problem(seed))
    for k, case in enumerate(AGAINST_PEERS[:2] if quick else AGAINST_PEERS):
        yield from _against_peers(case, seed + k, 3.0 if quick else 30.0)
    for case in AGAINST_PEERS[: 1 if quick else 3]:
        yield from interior_point(str(case), case.problem(seed))
    yield _command(AGAINST_PEERS[0], seed)
    for k in range(0 if quick else 3):
        run = _ours(REACH.problem(seed + k), limit=60.0)
        solution = run.answer
        oracle = sum(result.seconds for result in solution.regressions)
        note = f"{solution.result.status}, {oracle:.3g} s in the regressions"
        yield Comparison("reach of the critic", str(REACH), run.seconds, run.megabytes, note=note)
    for case in HEURISTIC[:1] if quick else HEURISTIC:
        run = _ours(case.problem(seed), "heuristic")
        yield Comparison("heuristic critic, from cold", str(case), run.seconds, run.megabytes)
