"""Print the tables of docs/guide/relaxations.md: the gaps closed, SCIP's time, and ADMM's.

python -m benchmarks.relaxations [FOLDER]    (a folder keeps the runs, so that it can resume)
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import pessopt
from pessopt.clock import Clock
from pessopt.commands.critic_problem import critic_problem
from pessopt.solvers.critic.anchored.freeze import freeze
from pessopt.solvers.critic.anchored.mip import formulate
from pessopt.solvers.mip.conic import Conic
from pessopt.solvers.mip.solve import scaled_program
from pessopt.solvers.options import Options
from pessopt.solvers.relaxations.dense import by_admm

SECONDS = 10
RELAXATIONS = ["l1", "tight", "perspective", "sdp", "rank-one"]
FORMULATIONS = ["tight", "perspective", "sdp", "rank-one"]


def correlated(n: int, d: int, s: int, rho: float, snr: float) -> tuple[np.ndarray, np.ndarray]:
    """Example 1 of Bertsimas, King and Mazumder, "Best subset selection via a modern optimization
    lens": correlations ρ^|i−j|, and s equal weights at equal distances."""
    rng = np.random.default_rng(0)
    covariance = rho ** np.abs(np.subtract.outer(range(d), range(d)))
    X = rng.multivariate_normal(np.zeros(d), covariance, n)
    mean = X[:, np.linspace(0, d - 1, s).astype(int)].sum(axis=1)
    return X, mean + rng.normal(0, mean.std() / np.sqrt(snr), n)


def shifted(n: int, d: int, trim: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit weights, with the first rows' targets shifted by ten times the noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, X.sum(axis=1) + rng.normal(size=n) + 10 * (np.arange(n) < trim)


def regressions() -> dict:
    X, y = load_diabetes(return_X_y=True)
    X, y = X / X.std(axis=0), y / y.std()
    cases = {
        "diabetes, s=3": (X, y, {"sparsity": 3}),
        "diabetes, s=5": (X, y, {"sparsity": 5}),
        "diabetes, s=5, K=2": (X, y, {"sparsity": 5, "trim": 2}),
        "100×30, s=6": (*correlated(100, 30, 6, 0.8, 1.0), {"sparsity": 6, "ridge": 0.05}),
    }
    for intercept in False, True:
        settings = {"sparsity": 5, "trim": 6, "ridge": 0.1, "intercept": intercept}
        cases["60×5, K=6" + ", intercept" * intercept] = *shifted(60, 5, 6), settings
    return {name: (X, {"y": y, **own}) for name, (X, y, own) in cases.items()}


def critics() -> dict:
    return {
        f"critic, d={d}, α={alpha}": (
            pessopt.generate(episodes=60, features=d, sparsity=2, horizon=3).log,
            {"sparsity": 2, "corruption": 0.05, "alpha": alpha},
        )
        for d, alpha in [(12, 0.2), (20, 0.5)]
    }


def measure(folder: str) -> pd.DataFrame:
    rows = {"relaxations": RELAXATIONS, "formulation": FORMULATIONS, "time_limit": SECONDS}
    kinds = {"regress": regressions(), "critic": critics()}
    return pd.concat(
        pessopt.benchmark(kind, instances, out=Path(folder, kind), **rows).table
        for kind, instances in kinds.items()
    )


def report(table: pd.DataFrame) -> None:
    def show(title: str, rows: pd.DataFrame, column: str) -> None:
        grid = rows.pivot_table(column, "instance", "name", "first", sort=False)
        print(f"\n{title}\n{grid.to_string(float_format='%.3g')}")

    lower, solved = table[table.kind == "lower"], table[table.kind != "lower"]
    widest = lower.instance.map(lower[lower.name == "l1"].set_index("instance").gap)
    show("gap closed, %", lower.assign(closed=100 - 100 * lower.gap / widest), "closed")
    show("CPU seconds of the relaxation", lower, "cpu_seconds")
    times = solved.cpu_seconds.map("{:.2g}".format)
    gaps = (solved.gap / solved.value.abs()).map("gap {:.0%}".format, "ignore")
    ended = solved.assign(end=times.where(solved.status == "optimal", gaps.fillna("no gap yet")))
    show(f"CPU seconds to a proof, or the gap after {SECONDS} s", ended, "end")
    show("nodes", solved, "nodes")


def admm_against_clarabel() -> None:
    """The critic without ℓ0, where its ℓ1 balls bind. Building the model is not timed."""
    print("\nthe l1 relaxation, CPU seconds")
    for d in 40, 160, 640:
        log = pessopt.generate(episodes=300, features=d, sparsity=4, horizon=4).log
        critic = critic_problem(log, sparsity=4, corruption=0.1, alpha=0.3, l1=1.0)
        anchored = freeze(critic, Options("heuristic")).anchored
        cones = Conic(scaled_program(formulate(anchored, "sos1").model, relax=True))
        times = [time.process_time()]
        _, ours = by_admm(anchored, 1e-6, Clock())
        times.append(time.process_time())
        theirs = cones.relaxation().bound / cones.program.factor
        admm, clarabel = np.diff([*times, time.process_time()])
        print(f"d={d}: ADMM {admm:.2g}, Clarabel {clarabel:.2g}; bounds {ours:.6f}, {theirs:.6f}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        report(measure(sys.argv[1] if sys.argv[1:] else scratch))
    admm_against_clarabel()
