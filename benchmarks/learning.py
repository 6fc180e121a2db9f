"""`learn`: its time and memory at scale, how they grow, and start-up."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pessopt
from benchmarks.harness import Comparison, measure, measure_command
from pessopt.instances.attacks import poison
from pessopt.instances.episodes import sample
from pessopt.instances.public import icu_sepsis
from pessopt.instances.sparse import sparse_mdp

USUAL = {"N": 300, "d": 600, "H": 4, "s": 4}


def _arrays(work: str, seed: int, N: int, d: int, H: int, s: int) -> Comparison:
    mdp = sparse_mdp(d, s, H, seed=seed)
    log = poison(sample(mdp, N, seed=seed), "gross", 0.1, seed).log()
    run = measure(partial(pessopt.learn, log, corruption=0.1, sparsity=s))
    note = f"log {log.features.nbytes / 1e6:.0f} MB, regret {mdp.regret(run.answer.policy):.3f}"
    safe = run.answer.pessimistic_value <= mdp.value(run.answer.policy)
    return Comparison(
        work, f"N={N} d={d} H={H} s={s}", run.seconds, run.megabytes, agree=safe, note=note
    )


def _tall_table(seed: int, horizon: int) -> Comparison:
    """500,000 rows of ten columns. The first says which action pays; actions move the second."""
    rng, n, steps = np.random.default_rng(seed), 500_000 // horizon, []
    x = rng.normal(size=(n, 10))
    for step in range(horizon):
        action = rng.integers(3, size=n)
        paid = rng.random(n) < 0.3 + 0.2 * (action == (x[:, 0] > 0)) + 0.2 * (x[:, 1] > 0)
        roles = {"episode": range(n), "step": step, "action": action, "reward": paid * 1.0}
        steps.append(pd.DataFrame(x).add_prefix("x").assign(**roles))
        x = 0.7 * (x + rng.normal(size=x.shape)) + 0.3 * np.outer(action - 1, np.eye(10)[1])
    run = measure(partial(pessopt.learn, pd.concat(steps), corruption=0.01, reward_range=(0, 1)))
    case = f"500,000 rows, H={horizon}"
    return Comparison("learn, table", case, run.seconds, run.megabytes, agree=run.answer.improves)


def _commands(folder: Path, quick: bool, seed: int) -> Iterator[Comparison]:
    def timed(work: str, case: str, *arguments: object) -> Comparison:
        runs = [
            measure_command([str(a) for a in arguments])
            for _ in range(3 if work == "start-up" else 1)
        ]
        run = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
        return Comparison(work, case, run.seconds, run.megabytes)

    table, log = folder / "table.csv", folder / "log.npz"
    values = np.random.default_rng(seed).normal(size=(30, 9))
    np.savetxt(table, values, delimiter=",", header="a,b,c,d,e,f,g,h,y", comments="")
    pessopt.generate(out=log, attack="gross", corruption=0.1, seed=seed)
    yield timed("start-up", "--help", "--help")
    yield timed(
        "start-up", "regress, 30 rows", "regress", table, "--target=y", "--sparsity=2", "--trim=2"
    )
    yield timed("learn, command", "N=300 d=600 H=4", "learn", log, "--corruption=0.1")
    yield timed("demo, command", "", "demo")
    if quick:
        return
    mdp, clinicians = icu_sepsis(10)
    poison(sample(mdp, 4000, clinicians, seed), "gross", 0.02, seed).table().to_csv(
        table, index=False
    )
    run = measure_command(
        ["learn", str(table), "--corruption=0.02", "--reward-range=0,1", "--json"]
    )
    note = f"pessimistic value {json.loads(run.answer)['pessimistic_value']:.3f}"
    yield Comparison("learn, command", "ICU-Sepsis CSV", run.seconds, run.megabytes, note=note)


def suite(quick: bool, seed: int) -> Iterator[Comparison]:
    _arrays("warm-up", seed, **USUAL)
    yield _arrays("learn", seed, **USUAL)
    if not quick:
        for name in ("N", "d", "H"):
            yield _arrays(f"learn, 10 × {name}", seed, **USUAL | {name: 10 * USUAL[name]})
        yield _arrays("learn", seed, N=1000, d=5000, H=10, s=10)
        yield from (_tall_table(seed, horizon) for horizon in (1, 10))
    with tempfile.TemporaryDirectory() as folder:
        yield from _commands(Path(folder), quick, seed)
