"""One step of a critic, drawn: its ellipsoid, the sparse slices of it, and the optimum."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pessopt.arrays import Array, Index
from pessopt.errors import require
from pessopt.problems.critic import CriticPoint, CriticProblem

_SHOWN = 3  # features, drawn in pairs
_CIRCLE = np.array([f(np.linspace(0, 2 * np.pi, 181)) for f in (np.cos, np.sin)])
_STYLES: dict[str, dict[str, Any]] = {
    "ellipsoid": {"facecolor": "0.93", "edgecolor": "0.6"},
    "other sparse slices": {"facecolor": "#0072b233", "edgecolor": "#0072b2", "linewidth": 2},
    "slice of the optimum": {"facecolor": "#d55e0033", "edgecolor": "#d55e00", "linewidth": 2},
}


def plot_ellipsoid(problem: CriticProblem, point: CriticPoint, step: int = 0) -> Figure:
    """Shadows on the planes of the features that matter most at this step.

    A slice that leaves out one of a plane's features lies along the other's axis.
    """
    d, s = problem.shape[1], problem.sparsity
    require(0 <= step < problem.horizon, f"step is {step}; give 0 to {problem.horizon - 1}")
    require(d >= 2 and s >= 1, "a drawing needs two features and a sparsity of 1 or more")
    weights, centre = point.weights[step], point.centres[step]
    ranked = np.lexsort((-np.abs(centre), -np.abs(weights)))
    used = ranked[: max(_SHOWN, s, np.count_nonzero(np.abs(weights) + np.abs(centre)))]
    # The optimum's support comes first in `used`; the others differ from it in one feature.
    swaps = [
        np.append(np.delete(np.arange(s), i), j) for i in range(s) for j in range(s, len(used))
    ]
    supports = [
        ("ellipsoid", np.arange(len(used))),
        *(("other sparse slices", support) for support in swaps),
        ("slice of the optimum", np.arange(s)),
    ]
    covariance, alpha = problem.covariance(step, used), problem.steps[step].alpha
    slices = [(kind, _slice(covariance, centre[used], alpha, S)) for kind, S in supports]
    pairs = [list(pair) for pair in combinations(range(min(_SHOWN, d)), 2)]
    figure = Figure(figsize=(1 + 3.4 * len(pairs), 4), layout="constrained")
    panels = figure.subplots(1, len(pairs), squeeze=False)
    for axes, pair in zip(panels[0], pairs, strict=True):
        for kind, found in slices:
            if found is not None:
                axes.fill(*_shadow(*found, pair), label=kind, **_STYLES[kind])
        axes.plot(*centre[used[pair]], "k+", markersize=11, label="centre")
        axes.plot(*weights[used[pair]], "k*", markersize=13, label="optimum")
        _frame(axes, [problem.labels.feature(j) for j in used[pair]], problem.steps[step].l1)
    handles, names = panels[0, 0].get_legend_handles_labels()
    legend = dict(zip(names, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"Step {step + 1} of {problem.horizon}")
    return figure


def _slice(
    covariance: Array, centre: Array, alpha: float, support: Index
) -> tuple[Array, Array] | None:
    """The middle m and matrix A of {m + A·t : ‖t‖ ≤ 1}, the ellipsoid's points on the support."""
    block = covariance[np.ix_(support, support)]
    middle, shape = np.zeros(len(centre)), np.zeros((len(centre), len(support)))
    middle[support] = np.linalg.solve(block, covariance[support] @ centre)
    room = alpha**2 - (middle - centre) @ covariance @ (middle - centre)
    if room < 0:
        return None
    shape[support] = math.sqrt(room) * np.linalg.inv(np.linalg.cholesky(block)).T
    return middle, shape


def _shadow(middle: Array, shape: Array, pair: list[int]) -> Array:
    squares, directions = np.linalg.eigh(shape[pair] @ shape[pair].T)
    rim: Array = middle[pair, None] + directions * np.sqrt(np.maximum(squares, 0)) @ _CIRCLE
    return rim


def _frame(axes: Axes, names: list[str], l1: float) -> None:
    axes.set_xlabel(names[0], parse_math=False)
    axes.set_ylabel(names[1], parse_math=False)
    axes.autoscale_view()
    axes.set_autoscale_on(False)
    axes.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    axes.axvline(0, color="0.8", linewidth=0.8, zorder=0)
    if l1 < math.inf:
        axes.plot([l1, 0, -l1, 0, l1], [0, l1, 0, -l1, 0], "k:", linewidth=1, label="ℓ1 ball")
