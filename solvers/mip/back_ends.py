"""The one table of back ends, and the check that one of them can take a model."""

from collections.abc import Iterator
from importlib import import_module

from pessopt.arrays import Index
from pessopt.errors import InputError
from pessopt.solvers.mip.cones import nonconvex_parts
from pessopt.solvers.mip.program import Program
from pessopt.solvers.mip.run import BackEnd, Feature

# Each module holds a `BACK_END`, and is imported on first use. Any other name goes to Pyomo.
BACK_ENDS = {
    "scip": "pessopt.solvers.mip.scip",
    "highs": "pessopt.solvers.mip.highs",
    "ortools": "pessopt.solvers.mip.mathopt",
    "clarabel": "pessopt.solvers.mip.conic",
    "gurobi": "pessopt.solvers.mip.gurobi",
}
# Pyomo's interfaces to these solvers take over the whole process's output while they run.
_PYOMO_SUFFIXES = "_direct", "_persistent"

_IN_WORDS: dict[Feature, str] = {
    "integers": "integer variables",
    "sos1": "SOS1 constraints",
    "sos2": "SOS2 constraints",
    "indicators": "indicator constraints",
    "convex": "quadratics",
    "nonconvex": "quadratics that are neither convex nor a cone whose radius is at least 0",
    "nonlinear": "expressions that are neither linear nor quadratic",
}


def back_end(solver: str | BackEnd) -> BackEnd:
    if isinstance(solver, BackEnd):
        return solver
    name = solver.removeprefix("appsi_")
    for suffix in _PYOMO_SUFFIXES:
        name = name.removesuffix(suffix)
    if name not in BACK_ENDS:
        from pessopt.solvers.mip.named import named

        return named(solver)
    try:
        found: BackEnd = import_module(BACK_ENDS[name]).BACK_END
    except ModuleNotFoundError as error:
        raise InputError(
            f"`solver={solver!r}` needs {error.name}; install it, or use `solver='scip'`"
        ) from error
    return found


def installed(solver: str) -> bool:
    try:
        back_end(solver)
    except InputError:
        return False
    return True


def require_feature(solver: BackEnd, feature: Feature, example: str) -> None:
    if feature not in solver.takes:
        raise InputError(
            f"{solver.name} takes no {_IN_WORDS[feature]}, such as {example}; use `solver='scip'`"
        )


def require_takes(solver: BackEnd, program: Program) -> None:
    for feature, example in _needs(program, convexity="nonconvex" not in solver.takes):
        require_feature(solver, feature, example)


def _needs(program: Program, convexity: bool) -> Iterator[tuple[Feature, str]]:
    """Each feature that the program has, with a component that shows it."""
    if program.integer.any():
        yield "integers", program.variables[program.integer.argmax()].name
    sets: dict[Feature, list[Index]] = {
        "sos1": program.sos1,
        "sos2": program.sos2,
        "indicators": program.indicators,
    }
    for feature, members in sets.items():
        if members:
            yield feature, f"the one on {program.variables[members[0][0]].name}"
    if program.nonlinear:
        yield "nonlinear", program.nonlinear[0].source.name
    if quadratics := [q for q in (*program.quadratics, program.objective) if q.products]:
        yield "convex", quadratics[0].source.name
    if convexity and (nonconvex := nonconvex_parts(program)):
        yield "nonconvex", nonconvex[0].source.name
