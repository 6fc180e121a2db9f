"""The estimators' errors beside the paper's rates."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

_AXES = {"rows": "rows N", "features": "features d", "corruption": "poisoned share ε"}
_NORMS = {"srle1": "SRLE1  ‖ŵ−w*‖₁", "srle2": "SRLE2  ‖ŵ−w*‖²", "srle3": "SRLE3  ‖ŵ−w*‖²"}


def _means(errors: pd.DataFrame, axis: str, estimator: str) -> pd.DataFrame:
    part = errors[(errors["axis"] == axis) & (errors["estimator"] == estimator)]
    return part.groupby(axis)[["loss", "rate"]].mean()


def slopes(errors: pd.DataFrame) -> pd.DataFrame:
    """The power of each axis that the error, and the rate, follow on a log-log fit."""
    rows = []
    for axis in errors["axis"].unique():
        for estimator in _NORMS:
            means = _means(errors, axis, estimator)
            measured, proved = np.polyfit(np.log(means.index), np.log(means), 1)[0]
            rows.append((axis, estimator, measured, proved, (means["loss"] / means["rate"]).max()))
    return pd.DataFrame(rows, columns=["axis", "estimator", "slope", "paper", "largest_ratio"])


def plot_rates(errors: pd.DataFrame) -> Figure:
    names = errors["axis"].unique()
    figure = Figure((2.2 + 2.9 * len(names), 3.6), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, axis in zip(panels, names, strict=True):
        for k, (estimator, label) in enumerate(_NORMS.items()):
            means = _means(errors, axis, estimator)
            axes.loglog(means["loss"], "o-", color=f"C{k}", markersize=4, label=label)
            axes.loglog(means["rate"], "--", color=f"C{k}", linewidth=1, label="its rate")
        axes.minorticks_off()
        axes.set_xticks(means.index, [f"{value:g}" for value in means.index])
        axes.set_xlabel(_AXES[axis])
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
