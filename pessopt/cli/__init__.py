"""The command line: each registered function, plus `--json` and the exit codes."""

import inspect
import json
import logging
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

import pessopt
from pessopt.cli.flags import as_flags, read_flags, split_docstring, typer_parameters
from pessopt.commands.base import Output
from pessopt.commands.registry import MODULES, command
from pessopt.errors import InputError
from pessopt.progress import logger

_JSON = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print one JSON object.")],
)


def _callback(function: Callable[..., Output]) -> Callable[..., None]:
    def call(as_json: bool, **given: Any) -> None:
        output = function(**read_flags(function, given))
        print(
            json.dumps(output.as_json(), allow_nan=False) if as_json else as_flags(output.summary())
        )
        raise typer.Exit(0 if output.answered else 1)

    parameters = [*typer_parameters(function), _JSON]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    return call


def _group(about: str | None) -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    group = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings)
    group.callback(help=about)(lambda: None)
    return group


def _application() -> typer.Typer:
    groups = {"": _group(pessopt.__doc__)}
    for name in MODULES:
        parent, _, leaf = name.rpartition(" ")
        if parent not in groups:
            about = split_docstring(getattr(pessopt, parent))[0].split("\n")[0]
            groups[parent] = _group(about)
            groups[""].add_typer(groups[parent], name=parent, short_help=about)
        about, _ = split_docstring(function := command(name))
        groups[parent].command(leaf, help=about, short_help=about.split("\n")[0])(
            _callback(function)
        )
    return groups[""]


def run(arguments: Sequence[str]) -> int:
    """Run one command. Exit codes: 0 with an answer, 1 without one, 2 for bad input."""
    try:
        program = typer.main.get_command(_application())
        return int(program.main(list(arguments) or ["--help"], "pessopt", standalone_mode=False))
    except InputError as error:
        message = as_flags(str(error))
    except typer.TyperException as error:
        message = f"{error.format_message()} See --help."
    except MemoryError:
        message = "out of memory; use fewer rows or features, or --solver heuristic"
    print("error:", *message.split(), file=sys.stderr)
    return 2


def main() -> None:
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.exit(run(sys.argv[1:]))
