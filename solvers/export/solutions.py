"""The solution files of SCIP, Gurobi, HiGHS, CBC and GLPK, and those of AMPL solvers."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pessopt.errors import InputError, require
from pessopt.files import FilePath

_NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?|inf(?:inity)?|nan)"


@dataclass(frozen=True)
class SolutionFile:
    path: Path
    values: dict[str, float]  # SCIP and CBC leave out the zeros
    objective: float | None  # as the file states it


@dataclass(frozen=True)
class _Content:
    values: Sequence[tuple[str, str]] = ()
    objective: str | None = None
    columns: Sequence[str] = ()  # values with no names, in the order of the model's file
    model_suffixes: Sequence[str] = ()  # the kinds of model file that have that order


def read_solution(path: FilePath, model_file: FilePath | None = None) -> SolutionFile:
    """`model_file` names the values of a file that only lists them. By default it is beside it."""
    text = _text(Path(path), "solution")
    reader = next((read for mark, read in _STYLES if _find(mark, text)), _names_and_values)
    content = reader(text)
    require(
        content.values or content.objective or content.columns,
        f"{path} holds no solution; give `solution` the file that a solver wrote after it found "
        "a point of an exported model",
    )
    pairs = content.values
    if content.columns:
        model = Path(model_file or _model_beside(Path(path), content.model_suffixes))
        names = _column_names(model)
        require(
            len(names) == len(content.columns),
            f"{path} has {len(content.columns)} values, but {model} has {len(names)} variables; "
            "give `model_file` the file that was solved",
        )
        pairs = list(zip(names, content.columns, strict=True))
    values = {name: float(number) for name, number in pairs if name != "ONE_VAR_CONSTANT"}
    for name, value in values.items():
        require(math.isfinite(value), f"{path} gives {name} the value {value}; solve it again")
    return SolutionFile(Path(path), values, float(content.objective) if content.objective else None)


def _find(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text, re.I | re.M)
    return None if match is None else match[match.lastindex or 0]


def _find_all(pattern: str, text: str) -> list[tuple[str, str]]:
    return re.findall(pattern, text, re.I | re.M)


def _names_and_values(text: str) -> _Content:
    """SCIP, Gurobi and HiGHS."""
    text = text.partition("\n# Rows")[0]  # HiGHS goes on to rows, duals and a basis
    return _Content(
        _find_all(rf"^(?!objective )([a-z]\w*)[ \t]+({_NUMBER})(?!\S)", text),
        _find(rf"^(?:# )?objective(?: value)?[:= ]+({_NUMBER})\s*$", text),
    )


def _cbc(text: str) -> _Content:
    """Without an integer point, CBC lists that of the continuous relaxation."""
    if _find("infeasible|unbounded|no integer solution", text.partition("\n")[0]):
        return _Content()
    values = _find_all(rf"^(?:\*\*)? *\d+ +(\S+) +({_NUMBER})", text)
    return _Content(values, _find(rf"objective value +({_NUMBER})", text))


def _glpk_report(text: str) -> _Content:
    """`glpsol -o`. A long name has its values on the next line, after a mark or a basis status."""
    if not _find(r"^Status: +(INTEGER )?(OPTIMAL|NON-OPTIMAL|FEASIBLE)", text):
        return _Content()
    columns = text.partition("Column name")[2]
    return _Content(
        _find_all(rf"^ *\d+ (\S+)\s+(?:(?:\*|B|N[LUFS]) +)?({_NUMBER})", columns),
        _find(rf"^Objective: .*?({_NUMBER}) \(M", text),
    )


def _glpk_raw(text: str) -> _Content:
    """`glpsol -w`. The first status is that of the point: optimal or feasible."""
    return _Content(
        objective=(objective := _find(rf"^s \w+ \d+ \d+ [of] (?:\w )?({_NUMBER})", text)),
        columns=re.findall(rf"^j \d+ (?:[a-z] )?({_NUMBER})", text, re.M) if objective else (),
        model_suffixes=(".lp", ".mps"),
    )


def _ampl(text: str) -> _Content:
    """After a message come options, four counts, the duals, the values and a status code."""
    words = re.split(r"^Options\s*$", text, maxsplit=1, flags=re.M)[1].split()
    try:
        options = int(words[0])
        tolerance = options > 4 and words[2] == "3"  # one more number, which counts as two options
        first = 1 + options - 2 * tolerance
        _, duals, _, count = map(int, words[first : first + 4])
        first += 4 + tolerance + duals
        columns = [str(float(words[first + k])) for k in range(count)]
    except (IndexError, ValueError):
        return _Content()
    failed = _find(r"^objno \d+ [235]\d\d\b", text)  # infeasible, unbounded, or an error
    return _Content(columns=() if failed else columns, model_suffixes=(".nl",))


_STYLES: list[tuple[str, Callable[[str], _Content]]] = [
    (r"\A.* - objective value ", _cbc),
    (r"^ +No\. Column name", _glpk_report),
    (r"^s (?:mip|bas|ipt) \d", _glpk_raw),
    (r"^Options\s*$", _ampl),
]


def _model_beside(solution: Path, suffixes: Sequence[str]) -> Path:
    found = [path for suffix in suffixes if (path := solution.with_suffix(suffix)).is_file()]
    require(
        len(found) == 1,
        f"{solution} lists values without their names; give `model_file` the "
        f"{' or '.join(suffixes)} file that was solved",
    )
    return found[0]


def _column_names(model: Path) -> list[str]:
    if model.suffix.lower() in (".nl", ".col"):
        return _text(model.with_suffix(".col"), "model_file").split()
    import highspy

    reader = highspy.Highs()  # numbers columns by their first appearance, as GLPK does
    reader.silent()
    require(
        reader.readModel(str(model)) != highspy.HighsStatus.kError,
        f"cannot read {model} as a linear model; check `model_file`",
    )
    return list(reader.getLp().col_names_)


def _text(path: Path, keyword: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check `{keyword}`") from error
