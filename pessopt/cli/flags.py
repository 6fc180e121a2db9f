"""Flags from a function's types and docstring, so that the two cannot drift apart."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from pessopt.commands.keywords import Keyword


@dataclass(frozen=True)
class _Reader:
    convert: Callable[[str], Any]
    placeholder: str
    description: str


def _listed(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [convert(item.strip()) for item in text.split(",")]


def _setting(text: str) -> Any:
    truth = {"true": True, "false": False}
    return truth[text.lower()] if text.lower() in truth else _read(text, (int, float, str))


def _settings(text: str) -> dict[str, Any]:
    pairs = [item.split("=", 1) for item in text.split(",")]
    return {key.strip(): _setting(value.strip()) for key, value in pairs}


# A keyword's types are tried in this order.
_READERS: dict[Any, _Reader] = {
    int: _Reader(int, "N", "a whole number"),
    float: _Reader(float, "X", "a number"),
    Sequence[int]: _Reader(_listed(int), "N,N", "whole numbers separated by commas"),
    Sequence[float]: _Reader(_listed(float), "X,X", "numbers separated by commas"),
    Sequence[str]: _Reader(_listed(str), "A,B", "names separated by commas"),
    Mapping: _Reader(_settings, "KEY=VALUE,…", "KEY=VALUE pairs separated by commas"),
    str: _Reader(str, "TEXT", "text"),
    PathLike: _Reader(str, "FILE", "a file"),
}


def _members(hint: Any) -> set[Any]:
    """The keys of `_READERS` that a type admits. The function itself checks a `Literal`'s words."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return set().union(*map(_members, arguments))
    if origin is Literal:
        return set(map(type, arguments))
    if origin is Sequence:
        return {Sequence[member] for member in _members(arguments[0])}  # type: ignore[valid-type]
    return {origin or hint}


def _read(text: str, kinds: Collection[Any]) -> Any:
    """The text as the first of these types that it can be."""
    readers = [reader for kind, reader in _READERS.items() if kind in kinds]
    for reader in readers[:-1]:
        with suppress(ValueError):
            return reader.convert(text)
    return readers[-1].convert(text)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def click_parameter(keyword: Keyword, names: Collection[str]) -> click.Parameter | None:
    """A required positional is an argument, and a keyword that can be typed is a flag."""
    if keyword.positional:
        metavar = "TABLE" if keyword.name == "X" else keyword.name.upper()
        count = -1 if Sequence[str] in _members(keyword.hint) else 1
        argument = click.Argument([keyword.name], metavar=metavar, nargs=count, required=True)
        return argument if keyword.required else None
    flag, kinds, about = _flag(keyword.name), _members(keyword.hint), as_flags(keyword.help, names)
    readers = [reader for kind, reader in _READERS.items() if kind in kinds]
    if not readers and bool in kinds:
        negation = "" if keyword.default is False else f"/{_flag('no_' + keyword.name)}"
        return click.Option([flag + negation], is_flag=True, default=None, help=about)
    if not readers:
        return None

    def read(_context: object, _parameter: object, text: str | None) -> Any:
        try:
            return None if text is None else _read(text, kinds)
        except ValueError:
            raise click.UsageError(f"{flag} is {text!r}; give {readers[-1].description}.") from None

    if keyword.default not in (inspect.Parameter.empty, None, ()) and "default" not in about:
        default = keyword.default
        about += f" [default: {','.join(map(str, default)) if type(default) is tuple else default}]"
    metavar = readers[-1].placeholder
    return click.Option(
        [flag], metavar=metavar, required=keyword.required, callback=read, help=about
    )


def as_flags(text: str, names: Collection[str]) -> str:
    """Messages name keywords, as `time_limit` or `solver='scip'`. Show these as they are typed."""

    def typed(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in names:
            return match[0]
        if value in (None, "True", "False"):
            return _flag(f"no_{name}" if value == "False" else name)
        return " ".join([_flag(name), value.strip("'")])

    return re.sub(r"`([a-z][a-z0-9_]*)(?:=([^`]+))?`", typed, text)
