"""Any Pyomo model as an LP, MPS or NL file, with a side file that explains its names."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.common.log import LoggingIntercept
from pyomo.gdp import Disjunct
from pyomo.opt import WriterFactory
from pyomo.repn.plugins.nl_writer import NLWriter

from pessopt.errors import require
from pessopt.files import FilePath, replacing, require_writable
from pessopt.solvers.export.names import Legend, entries_of
from pessopt.solvers.mip.program import active, objective_of

FORMATS = (".lp", ".mps", ".nl")
SIDE_FILE_VERSION = 1


@dataclass(frozen=True)
class Written:
    files: list[Path]  # the model, its side file, and any lists of names
    variables: int
    integers: int
    constraints: int


def require_model_path(path: FilePath) -> None:
    require_writable(path)
    known = Path(path).suffix.lower() in FORMATS
    require(known, f"cannot tell the format of {path}; end `out` in .lp, .mps or .nl")


def write_model(
    model: pyo.ConcreteModel,
    path: FilePath,
    legend: Legend | None = None,
    about: Mapping[str, Any] | None = None,
) -> Written:
    """Write the model in the format of the extension, and `about` and its names to PATH.json.

    No file is replaced until all of them are whole.
    """
    require_model_path(path)
    require(
        not active(model, Disjunct) and not active(model, pyo.LogicalConstraint),
        "Pyomo writes no indicator or logical constraints to files; use `formulation='sos1'`",
    )
    target, entries = Path(path), entries_of(model, legend or {})
    files = [target, Path(f"{target}.json")]
    is_nl = target.suffix.lower() == ".nl"
    if is_nl:
        files += [target.with_suffix(".col"), target.with_suffix(".row")]
    with ExitStack() as stack:
        stack.enter_context(LoggingIntercept(module="pyomo"))  # its remarks go to standard output
        scratch, side, *lists = [stack.enter_context(replacing(file)) for file in files]
        variables = (
            _nl(model, entries, scratch, *lists) if is_nl else _text(model, entries, scratch)
        )
        require(variables, "the model has no variables; give `sparsity` and `l1` above 0")
        document = {
            "format": "pessopt-export",
            "version": SIDE_FILE_VERSION,
            "file": target.name,
            "sense": "minimise" if objective_of(model).is_minimizing() else "maximise",
            **(about or {}),
            "variables": {entries[v].name: entries[v].facts for v in variables},
        }
        side.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    rows = len(active(model, pyo.Constraint)) + len(active(model, pyo.SOSConstraint))
    return Written(files, len(variables), sum(v.is_integer() for v in variables), rows)


def _text(model: pyo.ConcreteModel, entries: ComponentMap, path: Path) -> list[Any]:
    """Write LP or MPS, and mend what SCIP or Gurobi would not read. Returns the variables."""
    options: dict[str, Any] = {"labeler": lambda c: entries[c].name if c in entries else c.name}
    if path.suffix.lower() == ".lp":
        _, symbols = WriterFactory("lp")(model, str(path), _capable, options)
        text = path.read_text().replace(" ^ 2", "^2")
    else:
        # Gurobi wants a column even for a variable that is only ever squared.
        options |= {"include_all_variable_bounds": True, "output_fixed_variable_bounds": True}
        _, symbols = WriterFactory("mps", int_marker=True)(model, str(path), _capable, options)
        before, header, after = path.read_text().partition("\nSOS\n")
        text = before + header + after.replace("\nSOS\n", "\n")
    path.write_text(text)
    return [c for c in symbols.bySymbol.values() if c.ctype is pyo.Var and c in entries]


def _capable(feature: str) -> bool:
    return True


def _nl(
    model: pyo.ConcreteModel, entries: ComponentMap, path: Path, columns: Path, rows: Path
) -> list[Any]:
    """NL holds no names: readers take them from the .col and .row files beside it."""
    with path.open("w", newline="") as stream:
        info = NLWriter().write(model, stream, linear_presolve=False, scale_model=False)
    for file, listed in (columns, info.variables), (rows, [*info.constraints, *info.objectives]):
        file.write_text("".join(f"{entries[c].name}\n" for c in listed), newline="")
    return list(info.variables)
