"""Pictures for the average-reward problem. Each draws on the axes that it is given."""

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pessopt.errors import require
from pessopt.experiments.average import LEARNERS
from pessopt.instances.average.chain import PolicyChain, graph_of

MOST_STATES_DRAWN = 60
_RECURRENT, _TRANSIENT = "#9ecae9", "#dddddd"
_LEAST_LOSS_SHOWN = 1e-5  # the axis is linear below this, so that 0 has a place


def draw_chain(axes: Axes, chain: PolicyChain) -> None:
    """States by stationary mass, grey if transient, with their actions. Wide arrows are likely."""
    size = len(chain.rewards)
    require(
        size <= MOST_STATES_DRAWN, f"the chain is too big; draw up to {MOST_STATES_DRAWN} states"
    )
    graph = graph_of(chain.matrix)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    nx.draw_networkx(
        graph,
        nx.circular_layout(graph),
        ax=axes,
        labels={s: f"{s}\na={chain.policy[s].argmax()}" for s in graph},
        font_size=8,
        node_size=(600 + 2500 * chain.stationary).tolist(),
        node_color=np.where(np.isin(range(size), chain.transient), _TRANSIENT, _RECURRENT).tolist(),
        width=[0.4 + 5 * chain.matrix[edge] for edge in graph.edges],
        edge_color="#555555",
        connectionstyle="arc3,rad=0.2",
    )
    low, high = f"{chain.gain.min():.3g}", f"{chain.gain.max():.3g}"
    gain = low if low == high else f"{low} to {high}"
    axes.set_title(f"gain {gain}, span {chain.span:.3g}, hitting radius {chain.hitting_radius:.3g}")
    axes.margins(0.12)
    axes.set_axis_off()


def draw_losses(axes: Axes, runs: pd.DataFrame) -> None:
    """The means of `losses_by_size`."""
    for learner, losses in runs.groupby("size")[list(LEARNERS)].mean().items():
        axes.plot(losses, "o-" if learner == LEARNERS[0] else ".--", label=str(learner))
    axes.set_yscale("symlog", linthresh=_LEAST_LOSS_SHOWN)
    axes.set(xscale="log", xlabel="transitions", ylabel="mean loss of gain")
    axes.legend(frameon=False, fontsize="small")


def draw_transient_losses(axes: Axes, runs: pd.DataFrame) -> None:
    """The means of `losses_by_transient_visits`."""
    for size, losses in runs.pivot_table(LEARNERS[0], "visits", "size").items():
        axes.plot(losses, "o-", label=f"m = {size}")
    axes.set(xscale="log", xlabel="visits to each transient pair", ylabel="mean loss of gain")
    axes.legend(title="recurrent visits", frameon=False, fontsize="small")
