"""Pictures of a comparison."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pessopt.solvers.relaxations.rows import KINDS, Row

_COLOURS = {"lower": "tab:blue", "exact": "black", "upper": "tab:orange"}
_MARKERS = {"lower": "^", "exact": "o", "upper": "v"}
_AXES = {"alpha": "radius α", "sparsity": "sparsity s", "features": "features d"}


def plot_comparison(rows: Sequence[Row], title: str) -> Figure:
    """Each row's value beside the optimum, and its time. A line is a solver's own open gap."""
    figure = Figure(figsize=(9, 1.3 + 0.3 * len(rows)), layout="constrained")
    values, times = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    for kind in KINDS:
        shown = [(r.value, i) for i, r in enumerate(rows) if r.kind == kind and r.value is not None]
        if shown:
            style = {"color": _COLOURS[kind], "marker": _MARKERS[kind], "label": kind}
            values.plot(*zip(*shown, strict=True), linestyle="", **style)
    for i, row in enumerate(rows):
        if row.kind == "upper" and row.value is not None and row.bound is not None:
            values.hlines(i, row.bound, row.value, _COLOURS["upper"], linewidth=1)
    if optimum := [row.value for row in rows if row.kind == "exact" and row.value is not None]:
        values.axvline(optimum[0], color="0.6", linewidth=1, zorder=0)
    seconds = [0.0 if row.value is None else row.cpu_seconds for row in rows]
    times.barh(range(len(rows)), seconds, 0.6, color=[_COLOURS[row.kind] for row in rows])
    names = [row.name + (" (none)" if row.value is None else "") for row in rows]
    values.set_yticks(range(len(rows)), names)
    values.set(xlabel="value", title=title)
    values.invert_yaxis()
    values.grid(axis="y", color="0.92")
    times.set(xlabel="CPU seconds", xscale="log" if any(seconds) else "linear")
    figure.legend(loc="outside right upper")
    return figure


def plot_sweep(rows: Sequence[Row], setting: str, title: str) -> Figure:
    """Each row's value, gap and nonzeros along the swept setting."""
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    panels = dict(zip(("value", "gap", "nonzeros"), figure.subplots(1, 3), strict=True))
    names = dict.fromkeys(row.name for row in rows if row.value is not None)
    for k, name in enumerate(names):
        line = [row for row in rows if row.name == name]
        kind = "exact" if name == "search" else line[0].kind
        style = {
            "color": "black" if name == "search" else f"C{k}",
            "marker": _MARKERS[kind],
            "linestyle": ":" if kind == "upper" else "-",
            "markersize": 4,
        }
        for key, axes in panels.items():
            label = name if key == "value" else None
            axes.plot([r.at for r in line], [getattr(r, key) for r in line], label=label, **style)
    for key, axes in panels.items():
        axes.set(xlabel=_AXES[setting], ylabel=key)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=setting != "alpha"))
    panels["nonzeros"].yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.suptitle(title)
    figure.legend(loc="outside right upper")
    return figure
