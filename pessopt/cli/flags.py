"""Flags from a function's signature and docstring, so that the two cannot drift apart."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from pessopt.errors import InputError


def _listed(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [convert(item.strip()) for item in text.split(",")]


# An annotation's members are tried in this order: (reader, placeholder, how an error describes it).
_READERS: dict[str, tuple[Callable[[str], Any], str, str]] = {
    "int": (int, "N", "a whole number"),
    "float": (float, "X", "a number"),
    "Sequence[int]": (_listed(int), "N,N", "whole numbers separated by commas"),
    "Sequence[float]": (_listed(float), "X,X", "numbers separated by commas"),
    "Sequence[str]": (_listed(str), "A,B", "names separated by commas"),
    "FilePath": (str, "FILE", "a file"),
    "str": (str, "TEXT", "text"),
}


def _members(parameter: inspect.Parameter) -> list[str]:
    written = [member.strip() for member in str(parameter.annotation).split("|")]
    return [member for member in ("bool", *_READERS) if member in written]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def split_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and the first help given for each entry of `Args:`."""
    description, _, arguments = (inspect.getdoc(function) or "").partition("\nArgs:")
    entries = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", arguments, flags=re.MULTILINE)
    return description.strip(), {name: " ".join(text.split()) for name, text in reversed(entries)}


def typer_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Required positionals become arguments, and keywords of a readable type become flags."""
    _, helps = split_docstring(function)
    parameters = []
    for name, parameter in inspect.signature(function).parameters.items():
        members, default, about = _members(parameter), parameter.default, helps.get(name, "")
        annotation: Any
        if parameter.kind is not parameter.KEYWORD_ONLY:
            if default is not parameter.empty:
                continue
            metavar = "TABLE" if name == "X" else name.upper()
            annotation = Annotated[str, typer.Argument(metavar=metavar, help=about)]
        elif members == ["bool"]:
            negation = "" if default is False else f"/{_flag('no_' + name)}"
            annotation = Annotated[bool | None, typer.Option(_flag(name) + negation, help=about)]
        elif members:
            if default is not parameter.empty:
                about += "" if default in (None, ()) else f" [default: {_as_typed(default)}]"
                default = None  # a flag left out leaves the function's own default in force
            option = typer.Option(_flag(name), metavar=_READERS[members[-1]][1], help=about)
            annotation = Annotated[str | None, option]
        else:
            continue
        parameters.append(
            inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    return parameters


def _as_typed(default: object) -> str:
    return ",".join(map(str, default)) if isinstance(default, tuple) else str(default)


def read_flags(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    """The function's arguments, from the text that was typed."""
    parameters = inspect.signature(function).parameters
    return {name: _read(parameters[name], text) for name, text in given.items() if text is not None}


def _read(parameter: inspect.Parameter, text: str | bool) -> Any:
    if isinstance(text, bool) or parameter.kind is not parameter.KEYWORD_ONLY:
        return text
    readers = [_READERS[member] for member in _members(parameter)]
    for convert, _, _ in readers:
        try:
            return convert(text)
        except ValueError:
            continue
    raise InputError(f"{_flag(parameter.name)} is {text!r}; give {readers[-1][2]}")


def as_flags(text: str) -> str:
    """Messages name keywords, as `time_limit` or `solver='scip'`. Show them as they are typed."""

    def typed(match: re.Match[str]) -> str:
        name, value = match.groups()
        if value in (None, "True", "False"):
            return _flag(f"no_{name}" if value == "False" else name)
        return f"{_flag(name)} {value.strip(chr(39))}"

    return re.sub(r"`([a-z][a-z0-9_]*)(?:=([^`]+))?`", typed, text)
