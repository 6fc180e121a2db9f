"""The rows that `compare` and `benchmark` are asked for, and the files that they share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from pessopt.choices import FormulationName, RelaxationName, SolverName
from pessopt.commands.keywords import one_or_several
from pessopt.commands.kinds import split_keywords
from pessopt.errors import require, require_choice
from pessopt.files import FilePath, write_text

if TYPE_CHECKING:
    from pessopt.models.formulations import Formulation
    from pessopt.solvers.cases import Case
    from pessopt.solvers.options import Options
    from pessopt.solvers.relaxations.comparison import Lineup

_ROW_SECONDS = 10.0


class RowKeywords(TypedDict, total=False):
    """Which rows to make.

    Args:
        formulation: The formulations for each MIP solver, or all (default: presolved, and one
            that gets no help from the native solvers).
        time_limit: Seconds for each row (default: 10).
        solver_options: The MIP solver's own parameters, by its own names. For several solvers,
            put each one's name and a dot before its parameters, as in scip.limits/gap=0.01.
        solver_log: A file that gets the MIP solvers' logs, each under its row's name.
        warm_start: Whether the MIP solvers start from pessopt's best point (default: only in the
            presolved formulation).
        sweep: Repeat at several values of alpha, sparsity or features (the first so many).
        values: Those values (default: a few around the problem's own).
    """

    relaxations: RelaxationName | Sequence[RelaxationName | Formulation] | None
    formulation: (
        FormulationName
        | Literal["all"]
        | Formulation
        | Sequence[FormulationName | Formulation]
        | None
    )
    solver: SolverName | Sequence[SolverName]
    time_limit: float | None
    memory_limit: float
    solver_options: Mapping[str, Any] | None
    solver_log: FilePath | None
    warm_start: bool | None
    sweep: Literal["alpha", "sparsity", "features"] | None
    values: Sequence[float] | None
    seed: int
    threads: int | None


@dataclass(frozen=True)
class Request:
    """What the user named. None leaves the choice to the command."""

    relaxations: Sequence[str | Formulation] | None
    formulations: Sequence[str | Formulation] | None
    solvers: Sequence[str]
    options: Options  # native, with each row's time limit

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> tuple[Request, dict[str, Any]]:
        """Also gives the keywords that are left, which define the problem."""
        from pessopt.solvers.mip.solve import require_solver

        rest = dict(keywords)
        named = (rest.pop(key, None) for key in ("relaxations", "formulation", "solver"))
        relaxations, formulations, solvers = (x if x is None else one_or_several(x) for x in named)
        options, rest = split_keywords(rest)
        if options.time_limit is None:
            options = replace(options, time_limit=_ROW_SECONDS)
        request = cls(relaxations, formulations, solvers or ["auto"], options)
        for solver in request.back_ends:
            require_solver(solver)
        require(
            request.back_ends or not formulations,
            f"`solver={request.solvers[0]!r}` takes no `formulation`; drop one",
        )
        return request, rest

    @property
    def native(self) -> list[str]:
        from pessopt.solvers.options import NATIVE_SOLVERS

        return [name for name in self.solvers if name in NATIVE_SOLVERS]

    @property
    def back_ends(self) -> list[str]:
        """Left to itself, a comparison takes SCIP."""
        left_open = self.solvers == ["auto"]
        return ["scip"] if left_open else [s for s in self.solvers if s not in self.native]

    @property
    def reading(self) -> Options:
        """The options with which the named command would choose its problem."""
        solver = self.solvers[0] if len(self.solvers) == 1 else "auto"
        first = next(iter(self.formulations or ()), None)
        return replace(self.options, solver=solver, formulation=first, solver_log=None)

    def lineup(
        self,
        cases: Iterable[Case[Any]],
        native: Sequence[str],
        relaxations: Sequence[str],
        formulations: Sequence[str],
    ) -> Lineup:
        """The rows, given the command's defaults. Names are checked against the cases' kinds."""
        from pessopt.models.formulations import formulation_for, names_for
        from pessopt.solvers.oracles import SRLE2
        from pessopt.solvers.relaxations.comparison import Lineup
        from pessopt.solvers.relaxations.continuous import relaxations_for

        chosen = formulations if self.formulations is None else self.formulations
        for kind in {case.kind for case in cases}:
            chosen = names_for(kind) if chosen == ["all"] else chosen
            resolved = [formulation_for(formulation, kind) for formulation in chosen]
            for name in self.relaxations or ():
                if isinstance(name, str):
                    require_choice("`relaxations`", name, relaxations_for(kind))
        given = self.options
        plain = replace(given, oracle=SRLE2, warm_start=None, solver_options=None, solver_log=None)
        solvers = [replace(plain, solver=name) for name in native]
        for name, formulation in product(self.back_ends, resolved):
            # Off, a warm start leaves the solver wholly alone, with no point to fall back on.
            warm = formulation.presolve if given.warm_start is None else given.warm_start
            own = replace(given, solver=name, formulation=formulation, oracle=SRLE2)
            solvers.append(replace(own, warm_start=warm, solver_options=self._options_for(name)))
        if len(solvers) == len(native):
            given.as_given()
        return Lineup(relaxations if self.relaxations is None else self.relaxations, solvers, plain)

    def _options_for(self, solver: str) -> dict[str, Any]:
        own = {}
        for key, value in (self.options.solver_options or {}).items():
            owner, _, name = key.partition(".")
            if owner not in self.back_ends:
                own[key] = value
            elif owner == solver:
                own[name] = value
        return own


def write_logs(path: FilePath | None, logs: Iterable[tuple[str, str]]) -> None:
    if path is not None:
        write_text(path, "".join(f"===== {name} =====\n{log}\n" for name, log in logs if log))
