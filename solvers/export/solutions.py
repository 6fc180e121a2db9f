"""The solution files of SCIP, Gurobi and HiGHS."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import pyomo.environ as pyo

from pessopt.errors import InputError, require
from pessopt.files import FilePath
from pessopt.solvers.export.names import Legend, entries_of

_NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?|inf(?:inity)?|nan)"
_OBJECTIVE = re.compile(rf"^(?:# )?objective(?: value)?[:= ]+({_NUMBER})\s*$", re.I | re.M)
_VALUE = re.compile(
    rf"^(?!objective |ONE_VAR_CONSTANT )([a-z]\w*)[ \t]+({_NUMBER})(?!\S)", re.I | re.M
)
WEIGHT = re.compile(r"(step_\d+_)?weight_\d")


@dataclass(frozen=True)
class SolutionFile:
    path: Path
    values: dict[str, float]  # SCIP leaves out the zeros
    objective: float | None  # as the file states it


def read_solution(path: FilePath) -> SolutionFile:
    try:
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check `solution`") from error
    text = text.partition("\n# Rows")[0]  # HiGHS goes on to rows, duals and a basis
    values = {name: float(number) for name, number in _VALUE.findall(text)}
    stated = _OBJECTIVE.search(text)
    require(
        values or stated,
        f"{path} holds no solution; give `solution` a .sol file that SCIP, Gurobi or HiGHS wrote "
        "for an exported model",
    )
    for name, value in values.items():
        require(math.isfinite(value), f"{path} gives {name} the value {value}; solve it again")
    return SolutionFile(Path(path), values, float(stated[1]) if stated else None)


def load_solution(model: pyo.ConcreteModel, legend: Legend, solution: SolutionFile) -> None:
    """Set every variable from the file. Those that only solvers or cuts add are passed over."""
    variables = {e.name: v for v, e in entries_of(model, legend).items() if v.ctype is pyo.Var}
    unknown = [name for name in solution.values if name not in variables]
    foreign = [name for name in unknown if solution.values[name] and WEIGHT.match(name)]
    if foreign or len(unknown) == len(solution.values) > 0:
        raise InputError(
            f"{solution.path} sets {(foreign or unknown)[0]}, which this model does not have; "
            "give the data and flags that the model was exported with"
        )
    for name, variable in variables.items():
        variable.set_value(solution.values.get(name, 0.0), skip_validation=True)
