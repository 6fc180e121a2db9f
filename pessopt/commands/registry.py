"""Every command, in the order that `--help` lists them."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, get_args, get_overloads

from pessopt.commands.keywords import read_signature

# Each is the function of that name, in the module of that name.
COMMANDS = (
    "critic",
    "regress",
    "compare",
    "benchmark",
    "export",
    "verify",
    "learn",
    "act",
    "evaluate",
    "average",
    "generate",
    "diagnose",
    "sweep",
    "demo",
)


def command(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(import_module(f"pessopt.commands.{name}"), name)
    return function


def kinds_of(function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """A command such as `export` has an overload for each `kind`, which is its subcommand."""
    return {
        kind: overload
        for overload in get_overloads(function)
        for kind in get_args(read_signature(overload)[1][0].hint)
    }
