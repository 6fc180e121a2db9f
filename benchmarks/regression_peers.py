"""Runs el0ps, L0BnB or OKRidge on saved problems, and prints one line of JSON for each.

They need different versions of NumPy, so this file imports nothing of ours and runs under any
interpreter: `python regression_peers.py PEER SECONDS FILE...`. Each file holds X, y, the sparsity,
the ridge on the sum of squares, and our optimal weights. el0ps and L0BnB charge for each feature
instead of limiting their number, so they get the quickest of four charges that gives our support,
and a bound on the weights of 1.5 times our largest.
"""

import json
import multiprocessing
import os
import sys
import time
from contextlib import redirect_stdout
from functools import partial

import numpy as np

GAP = 1e-6
CHARGES = (0.85, 0.6, 0.3, 0.1)  # as shares of what the weakest of our features gains


def el0ps(X, y, ridge, most, charge):
    from el0ps.compilation import compiled_clone
    from el0ps.datafit import Leastsquares
    from el0ps.penalty import BigmL2norm
    from el0ps.solver import BnbSolver

    fit, penalty = compiled_clone(Leastsquares(y)), compiled_clone(BigmL2norm(most, ridge / 2))
    # Its simultaneous pruning, on by default, has called a point 4% too high optimal.
    return lambda: BnbSolver(relative_gap=GAP, simpruning=False).solve(fit, penalty, X, charge).x


def l0bnb(X, y, ridge, most, charge):
    from l0bnb import BNBTree

    return lambda: BNBTree(X, y).solve(charge, ridge / 2, most, gap_tol=GAP).beta


def okridge(X, y, ridge, sparsity):
    from okridge.node import Node
    from okridge.tree import BNBTree

    Node.lower_solve = Node.lower_solve_fast  # 0.1.1 calls a method that it no longer has
    return lambda: BNBTree(X, y, lambda2=ridge).solve(sparsity, gap_tol=GAP)[1]


def attempts(peer, X, y, sparsity, ridge, ours):
    if peer == "okridge":
        return [partial(okridge, X, y, ridge, sparsity)]
    gain = min((ours**2 * ((X**2).sum(axis=0) + ridge) / 2)[ours != 0])
    prepare = partial(globals()[peer], np.asfortranarray(X), y, ridge, 1.5 * np.abs(ours).max())
    return [partial(prepare, share * gain) for share in CHARGES]


def timed(prepare, sender):
    """Sends the median time of the runs that fit in a fifth of a second, and the weights."""
    solve, times = prepare(), []
    while sum(times) < 0.2:
        started = time.perf_counter()
        weights = solve()
        times.append(time.perf_counter() - started)
    sender.send((float(np.median(times)), weights))


def quickest(peer, file, limit):
    """The least time in which the peer proved our optimum, or None. A fork keeps the limit."""
    X, y, sparsity, ridge, ours = (np.load(file)[f"arr_{i}"] for i in range(5))

    def cost(w):
        return np.sum((y - X @ w) ** 2) + ridge * w @ w

    best = None
    for i, prepare in enumerate(attempts(peer, X, y, int(sparsity), float(ridge), ours)):
        receiver, sender = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=timed, args=(prepare, sender))
        process.start()
        sender.close()  # so that a peer that crashes is an error, and no time-out
        if answered := receiver.poll(limit if best is None else 2 * best + 0.5):
            seconds, weights = receiver.recv()
            if np.count_nonzero(weights) <= sparsity and cost(weights) <= cost(ours) * (1 + 1e-3):
                best = min(seconds, best or seconds)
                beaten = bool(cost(weights) < cost(ours) * (1 - 10 * GAP))
        process.kill()
        if i > 0 and not answered:  # a smaller charge only makes the problem harder
            break
    return {"seconds": best, "beaten": best is not None and beaten}


if __name__ == "__main__":
    os.environ |= {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "1"}  # survives forks
    peer, limit, *files = sys.argv[1:]
    with redirect_stdout(sys.stderr):
        X, weights = np.random.default_rng(0).normal(size=(40, 60)) / 40**0.5, np.arange(60) < 3
        for prepare in attempts(peer, X, X @ weights + X[::-1, 5] / 3, 3, 0.1, 1.0 * weights):
            prepare()()  # compiles
        answers = [quickest(peer, file, float(limit)) for file in files]
    print(json.dumps(answers))
