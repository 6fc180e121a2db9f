"""Average reward: strategy iteration against the literal sweeps and mdpsolver, reach, and loss."""

import json
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import Comparison, Run, measure, measure_command, versus
from pessopt.algorithms.average.alpha import CALIBRATED
from pessopt.algorithms.average.bound import bound_gain
from pessopt.clock import Clock
from pessopt.experiments import average as experiments
from pessopt.instances.average.families import garnet
from pessopt.problems.average import AverageProblem, Counts, Values, tally
from pessopt.problems.result import Result
from pessopt.solvers.average.solve import solve_average
from pessopt.solvers.average.sweeps import sweep_count
from pessopt.solvers.options import Options

ACTIONS = 4


def garnet_counts(states: int, total: int, branching: int, seed: int) -> Counts:
    mdp = garnet(states, ACTIONS, branching, seed)
    return tally(*mdp.sample(total // (states * ACTIONS), seed), (states, ACTIONS))


def ours(counts: Counts) -> Run[Result[Values]]:
    solve_average(AverageProblem(counts, CALIBRATED))
    return measure(lambda: solve_average(AverageProblem(counts, CALIBRATED)))


def against_sweeps(seconds: float, seed: int) -> Comparison:
    counts = garnet_counts(100, 10**6, 5, seed)
    run, needed = ours(counts), sweep_count(counts.total)
    swept = solve_average(AverageProblem(counts, CALIBRATED), Options("sweeps", time_limit=seconds))
    return Comparison(
        "average fixed point",
        "S=100 N=1e6",
        run.seconds,
        run.megabytes,
        "literal sweeps",
        swept.seconds * needed / swept.nodes,
        agree=run.answer.status == "optimal" and abs(run.answer.objective - swept.objective) < 1e-9,
        note=f"extrapolated from {swept.nodes:,} of {needed:,} equal sweeps",
    )


def against_mdpsolver(branching: int, seed: int) -> Iterator[Comparison]:
    """It plans on the same frequencies without pessimism, so its policy is checked at α = 0."""
    import mdpsolver

    counts = garnet_counts(500, 10**6, branching, seed)

    def nested(values: np.ndarray) -> list:
        rows = [part.tolist() for part in np.split(values, counts.first_entry[1:-1])]
        return [rows[pair : pair + ACTIONS] for pair in counts.first_pair[:-1]]

    model = {
        "rewards": counts.reward.reshape(-1, ACTIONS).tolist(),
        "tranMatProbs": nested(counts.count / counts.visits[counts.pair_of_entry]),
        "tranMatColumns": nested(counts.successor),
    }

    def plan(tolerance: float, parallel: bool) -> Run[list[int]]:
        """A fresh solver, since a used one starts from its answer. Loading is not timed."""
        solver = mdpsolver.model()
        solver.mdp(**model)
        started = time.perf_counter()
        solver.solve(criterion="average", tolerance=tolerance, parallel=parallel)
        seconds = time.perf_counter() - started
        return Run(solver.getPolicy(), seconds, 0.0)

    run, plain = ours(counts), AverageProblem(counts, 0.0)
    expected = solve_average(plain).point.choice - counts.first_pair[:-1]
    bound_gain(counts, run.answer.point.choice, 0.05, Clock())
    bounding = measure(lambda: bound_gain(counts, run.answer.point.choice, 0.05, Clock())).seconds
    for name, tolerance in (("its default tolerance", 1e-3), ("our tolerance", plain.tolerance())):
        medians = [
            sorted((plan(tolerance, parallel) for _ in range(9)), key=lambda r: r.seconds)[4]
            for parallel in (False, True)
        ]
        theirs = min(medians, key=lambda r: r.seconds)
        row = versus(
            "average fixed point",
            f"S=500 N=1e6 branching {branching}",
            run,
            f"mdpsolver at {name}",
            theirs,
            agree=run.answer.status == "optimal" and np.mean(expected == theirs.answer) > 0.98,
            note=f"the gain bound takes {bounding:.2g} s more",
        )
        yield replace(row, peer_megabytes=None)


def reach(states: int, seed: int) -> Comparison:
    total = 100 * states
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "transitions.csv")
        table = garnet(states, ACTIONS, 5, seed).sample(total // (states * ACTIONS), seed).table()
        table.sample(frac=1, random_state=seed).round(6).to_csv(path, index=False)
        run = measure_command(["average", str(path), "--json"])
    status = json.loads(run.answer)["status"]
    case = f"S={states:,} N={total:,}, from CSV, bound included"
    return Comparison("pessopt average", case, run.seconds, run.megabytes, note=status)


def losses(sizes: list[int], seeds: range) -> Iterator[Comparison]:
    for size in sizes:
        run = measure(
            lambda n=size: experiments.losses_by_size(experiments.HELD_OUT, [n], seeds), 0
        )
        runs = run.answer
        means = ", ".join(f"{name} {runs[name].mean():.2g}" for name in experiments.LEARNERS)
        note = f"{means}; the bound failed in {(runs.gain_bound > runs.gain).sum()}"
        case = f"N={size:,}, {len(runs)} held-out runs"
        yield Comparison("average loss of gain", case, run.seconds, note=note)


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    yield against_sweeps(1 if quick else 10, seed)
    for branching in (5,) if quick else (3, 5, 10):
        yield from against_mdpsolver(branching, seed)
    yield reach(1_000 if quick else 100_000, seed)
    sizes = [10**power for power in range(2, 4 if quick else 6)]
    yield from losses(sizes, range(seed, seed + (2 if quick else 20)))
