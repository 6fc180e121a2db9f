"""The columns `allowed_ACTION`, which are false where that action cannot be taken."""

from collections.abc import Collection, Sequence

import numpy as np

from pessopt.arrays import Mask
from pessopt.logs.cells import Label, folded, match_labels
from pessopt.logs.tables import Table

_PREFIXES = ("allowed_", "allowed ")


def allowed_columns(table: Table, actions: Sequence[Label]) -> dict[str, int]:
    """Each such column's name, with the position of its action."""
    names = [name for name in table.names if folded(name).startswith(_PREFIXES)]
    if not names:
        return {}
    suffixes = [name[len(_PREFIXES[0]) :] for name in names]
    exact = match_labels(suffixes, actions)
    loose = match_labels(_joined(suffixes), _joined(actions))
    found = zip(names, np.where(np.less(exact, 0), loose, exact).tolist(), strict=True)
    return {name: a for name, a in found if a >= 0}


def _joined(labels: Sequence[Label]) -> list[Label]:
    return [str(label).replace(" ", "_") for label in labels]


def read_allowed(
    table: Table, actions: Sequence[Label], features: Collection[str] = ()
) -> Mask | None:
    """(rows, A), or None without such columns. A blank cell or an absent column allows."""
    columns = allowed_columns(table, actions)
    for name in features if columns else ():
        columns.pop(table.column(name), None)
    if not columns:
        return None
    allowed = np.ones((len(table), len(actions)), bool)
    for name, a in columns.items():
        allowed[:, a] &= table.flags(name) | table.blank(name)
    table.refuse(allowed.sum(axis=1) == 0, name, "leaves no action allowed; allow at least one")
    return allowed
