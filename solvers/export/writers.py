"""Any Pyomo model as an LP, MPS or NL file, with a side file that explains its names."""

import json
import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.common.log import LoggingIntercept
from pyomo.gdp import Disjunct
from pyomo.opt import WriterFactory
from pyomo.repn.plugins.nl_writer import NLWriter

from pessopt.errors import require
from pessopt.files import FilePath, check_outputs, replacing
from pessopt.solvers.export.names import Meanings, entries_of
from pessopt.solvers.mip.compiling import active, compile_model, objective_of

SIDE_FILE_VERSION = 1

# What each solver reads rightly and solves, beside linear constraints, from a file of each format.
_EVERYTHING = {"integers", "sos1", "quadratic objective", "quadratic constraints"}
_TEXT_READERS = [
    ("SCIP", _EVERYTHING),
    ("Gurobi", _EVERYTHING),
    ("HiGHS", {"integers"}),
    ("HiGHS", {"quadratic objective"}),
    ("CBC", {"integers"}),
    ("GLPK", {"integers"}),
]
_NL_READERS = [("SCIP", _EVERYTHING), ("Ipopt", {"quadratic objective", "quadratic constraints"})]
_READERS = {".lp": _TEXT_READERS, ".mps": _TEXT_READERS, ".nl": _NL_READERS}


@dataclass(frozen=True)
class Written:
    files: list[Path]  # the model, its side file, and any lists of names
    variables: int
    integers: int
    constraints: int
    solvers: list[str]  # those that can take the file
    negated: bool  # the file minimises minus the objective that the model maximises


def files_for(path: FilePath) -> dict[str, Path]:
    """The files that a model at `path` takes up, under the names that messages give them."""
    target = Path(path)
    known = target.suffix.lower() in _READERS
    require(known, f"cannot tell the format of {path}; end `out` in .lp, .mps or .nl")
    files = {"`out`": target, "the side file of `out`": Path(f"{target}.json")}
    if target.suffix.lower() == ".nl":
        files["the column names of `out`"] = target.with_suffix(".col")
        files["the row names of `out`"] = target.with_suffix(".row")
    return files


def must_negate(model: pyo.ConcreteModel, path: FilePath) -> bool:
    """CBC ignores an MPS file's sense and GLPK rejects it, so a file that they take has none."""
    if Path(path).suffix.lower() != ".mps" or objective_of(model).is_minimizing():
        return False
    return not _contents(model) & {"quadratic objective", "quadratic constraints"}


def write_model(
    model: pyo.ConcreteModel,
    path: FilePath,
    meanings: Meanings | None = None,
    about: Mapping[str, Any] | None = None,
) -> Written:
    """Write the model in the format of the extension, and `about` and its names to PATH.json.

    Where the model declares units, each variable is divided by its own, which the side file gives
    as `scale`. No file is replaced until all of them are whole.
    """
    files, suffix = files_for(path), Path(path).suffix.lower()
    check_outputs(files)
    require(
        not active(model, Disjunct) and not active(model, pyo.LogicalConstraint),
        "Pyomo writes no indicator or logical constraints to files; use `formulation='sos1'`",
    )
    model, units = rescaled(model)
    entries, objective = entries_of(model, meanings or {}), objective_of(model)
    contents, negated = _contents(model), must_negate(model, path)
    solvers = list(dict.fromkeys(name for name, takes in _READERS[suffix] if contents <= takes))
    with ExitStack() as stack:
        stack.enter_context(LoggingIntercept(module="pyomo"))  # its remarks go to standard output
        scratch, side, *lists = [stack.enter_context(replacing(file)) for file in files.values()]
        if negated:
            stack.callback(_restore, objective, objective.expr)
            objective.expr, objective.sense = -objective.expr, pyo.minimize
        variables = {".lp": _lp, ".mps": _mps, ".nl": _nl}[suffix](model, entries, scratch, lists)
        require(variables, "the model has no variables; give `sparsity` and `l1` above 0")
        document = {
            "format": "pessopt-export",
            "version": SIDE_FILE_VERSION,
            "file": Path(path).name,
            "sense": "minimise" if objective.is_minimizing() else "maximise",
            "negated": negated,
            "solvers": solvers,
            **(about or {}),
            "variables": {
                entries[v].name: entries[v].facts | {"scale": units.get(v, 1.0)} for v in variables
            },
        }
        side.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    rows = len(active(model, pyo.Constraint)) + len(active(model, pyo.SOSConstraint))
    integers = sum(v.is_integer() for v in variables)
    return Written([*files.values()], len(variables), integers, rows, solvers, negated)


def rescaled(model: pyo.ConcreteModel) -> tuple[pyo.ConcreteModel, ComponentMap]:
    """A copy in which each variable and constraint is divided by its unit; the variables' units."""
    if model.component("scaling_factor") is None:
        return model, ComponentMap()
    copy = model.clone()
    program = compile_model(copy)
    columns = zip(program.variables, program.units.tolist(), strict=True)
    units = ComponentMap((v, unit) for v, unit in columns if v is not None)
    factors = program.row_sources + [(q.source, abs(q.factor)) for q in program.quadratics]
    copy.scaling_factor.clear_all_values()
    copy.scaling_factor.update_values([*factors, *((v, 1 / unit) for v, unit in units.items())])
    pyo.TransformationFactory("core.scale_model").apply_to(copy, rename=False)
    copy.del_component("scaling_factor")
    return copy, units


def _restore(objective: pyo.Objective, expression: Any) -> None:
    objective.expr, objective.sense = expression, pyo.maximize


def _contents(model: pyo.ConcreteModel) -> set[str]:
    def curved(expression: Any) -> bool:
        return expression.polynomial_degree() not in (0, 1)

    found = {
        "integers": any(v.is_integer() and not v.fixed for v in active(model, pyo.Var)),
        "sos1": active(model, pyo.SOSConstraint),
        "quadratic objective": curved(objective_of(model)),
        "quadratic constraints": any(curved(c.body) for c in active(model, pyo.Constraint)),
    }
    return {content for content, present in found.items() if present}


def _lp(model: pyo.ConcreteModel, entries: ComponentMap, path: Path, _: list[Path]) -> list[Any]:
    """SCIP cannot read `x ^ 2`, and CBC takes `x^2` for a new variable. It refuses `x * x`."""
    variables = _write(WriterFactory("lp"), model, entries, path, {})
    path.write_text(re.sub(r" (\w+) \^ 2$", r" \1 * \1", path.read_text(), flags=re.M))
    return variables


def _mps(model: pyo.ConcreteModel, entries: ComponentMap, path: Path, _: list[Path]) -> list[Any]:
    # Gurobi wants a column even for a variable that is only ever squared.
    options = {"include_all_variable_bounds": True, "output_fixed_variable_bounds": True}
    options["skip_objective_sense"] = objective_of(model).is_minimizing()
    variables = _write(WriterFactory("mps", int_marker=False), model, entries, path, options)
    # Without the word FREE, CBC reads a line of short names by its columns.
    text = re.sub(r"^NAME .*", r"\g<0> FREE", path.read_text(), count=1, flags=re.M)
    integers = {entries[v].name for v in variables if v.is_integer()}
    text = re.sub(r"^COLUMNS\n((?: .*\n)*)", partial(_marked, integers), text, flags=re.M)
    text = re.sub(r"^QUADOBJ\n((?: .*\n)*)", _whole_matrix, text, flags=re.M)
    before, header, after = text.partition("\nSOS\n")  # readers want this header only once
    path.write_text(before + header + after.replace("\nSOS\n", "\n"))
    return variables


def _marked(integers: set[str], columns: re.Match[str]) -> str:
    """Pyomo's own markers also take in an unused continuous column that follows an integer one."""
    text, marker = "COLUMNS\n", "     MARK{} 'MARKER' 'INT{}'\n".format
    runs = groupby(columns[1].splitlines(keepends=True), lambda line: line.split()[0] in integers)
    for k, (integer, lines) in enumerate(runs):
        run = "".join(lines)
        text += marker(2 * k, "ORG") + run + marker(2 * k + 1, "END") if integer else run
    return text


def _whole_matrix(triangle: re.Match[str]) -> str:
    """CBC reads QUADOBJ and then ignores it. It refuses QMATRIX, which has both triangles."""
    entries = [line.split() for line in triangle[1].splitlines()]
    entries += [[j, i, value] for i, j, value in entries if i != j]
    return "QMATRIX\n" + "".join(f"     {' '.join(entry)}\n" for entry in entries)


def _write(
    writer: Any,
    model: pyo.ConcreteModel,
    entries: ComponentMap,
    path: Path,
    options: dict[str, Any],
) -> list[Any]:
    labeler = {"labeler": lambda c: entries[c].name if c in entries else c.name}
    _, symbols = writer(model, str(path), lambda _capability: True, options | labeler)
    return [c for c in symbols.bySymbol.values() if c.ctype is pyo.Var and c in entries]


def _nl(
    model: pyo.ConcreteModel, entries: ComponentMap, path: Path, lists: list[Path]
) -> list[Any]:
    """NL holds no names: readers take them from the .col and .row files beside it."""
    with path.open("w", newline="") as stream:
        info = NLWriter().write(model, stream, linear_presolve=False, scale_model=False)
    named = info.variables, [*info.constraints, *info.objectives]
    for file, listed in zip(lists, named, strict=True):
        file.write_text("".join(f"{entries[c].name}\n" for c in listed), newline="")
    return list(info.variables)
