"""Awkward random logs, and the operator straight from its definition, in exact arithmetic."""

from decimal import Decimal, localcontext

import numpy as np

from pessopt.problems.average import AverageProblem, Counts
from pessopt.solvers.average.backup import backup, pairs_of

SHAPES = ("random", "periodic", "multichain", "path")


def random_problem(seed, total, most_states=8):
    """Sparse uneven counts, with unvisited pairs, dead ends and tied rewards."""
    rng = np.random.default_rng(seed)
    size, shape = int(rng.integers(2, most_states + 1)), SHAPES[seed % 4]
    state = np.repeat(np.arange(size), rng.integers(1, 4, size))
    weights = rng.random(len(state)) ** 4 * (rng.random(len(state)) > 0.1) + 1e-12
    visits = rng.multinomial(total, weights / weights.sum())
    rows = []
    for s, n in zip(state, visits, strict=True):
        width = rng.integers(1, 4)
        successors = {
            "random": rng.integers(size, size=width),
            "periodic": (s + 1 + 2 * rng.integers(2, size=width)) % size,
            "multichain": np.minimum(s // 2 * 2 + rng.integers(2 + s % 2, size=width), size - 1),
            "path": np.clip(s + rng.integers(-1, 2, size=width), 0, size - 1),
        }[shape]
        successors = np.unique(successors)
        counts = rng.multinomial(n, rng.dirichlet(np.full(len(successors), 0.4)))
        rows.append((successors[counts > 0], counts[counts > 0]))
    reward = rng.random(len(state)).round(rng.choice([0, 1, 9])) * (visits > 0)
    first_pair = np.searchsorted(state, np.arange(size + 1))
    counts = Counts(
        n_actions=3,
        first_pair=first_pair,
        action=np.arange(len(state)) - first_pair[state],
        visits=visits,
        reward=reward,
        reward_square=reward**2,
        first_entry=np.cumsum([0] + [len(row[0]) for row in rows]),
        successor=np.concatenate([row[0] for row in rows]),
        count=np.concatenate([row[1] for row in rows]),
    )
    return AverageProblem(counts, float(rng.choice([0, 0.01, 0.3, 2, 20, 300])))


def defined_operator(problem, v):
    """T at state values v, to 60 digits."""
    c = problem.counts
    with localcontext(prec=60):
        v, total, q = [Decimal(x) for x in v], Decimal(c.total), []
        for pair, n in enumerate(c.visits.tolist()):
            beta, future = Decimal(problem.alpha / max(n - 1, 1)), min(v)
            law = [(int(c.successor[e]), Decimal(int(c.count[e])) / n) for e in c.entries(pair)]
            if n > 0 and beta <= 1:
                slack = Decimal("1e-15")
                t = max(x for x in v if sum(p for j, p in law if v[j] >= x) >= beta - slack)
                w = [min(x, t) for x in v]
                mean = sum(p * w[j] for j, p in law)
                variance = sum(p * (w[j] - mean) ** 2 for j, p in law)
                b = max((beta * variance).sqrt(), beta * (max(w) - min(w))) + 5 / total
                future = max(mean - b, future)
            q.append(Decimal(c.reward[pair]) + (1 - 1 / total) * future)
    return q


def apply_operator(problem, q):
    """T(Q), for Q with one entry for each pair of `problem.counts`."""
    counts, pairs = problem.counts, pairs_of(problem)
    v = np.maximum.reduceat(q, counts.first_pair[:-1])
    h = v - v.min()
    change = [backup(pairs, state, pair, h)[0] for pair, state in enumerate(counts.state)]
    return v[counts.state] + change - problem.leak * v.min()
