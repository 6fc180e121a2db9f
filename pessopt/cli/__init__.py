"""The command line: each command's function, plus `--json` and the exit codes."""

import io
import json
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import click

import pessopt
from pessopt.cli.flags import as_flags, click_parameter
from pessopt.commands.base import Output
from pessopt.commands.keywords import read_signature
from pessopt.commands.registry import COMMANDS, command, kinds_of
from pessopt.errors import InputError
from pessopt.progress import logger

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
_INTERRUPTED = 130  # 128 + SIGINT, as shells report it


@contextmanager
def _logging_flags(names: Collection[str]) -> Iterator[None]:
    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = as_flags(record.getMessage(), names), None
        return True

    logger.addFilter(reword)
    try:
        yield
    finally:
        logger.removeFilter(reword)


def _printed(output: Output, as_json: bool, names: Collection[str]) -> str:
    if not as_json:
        return as_flags(output.summary(), names)
    answer = output.as_json()
    if answer.get("message"):
        answer["message"] = as_flags(answer["message"], names)
    if answer.get("warnings"):
        answer["warnings"] = [as_flags(warning, names) for warning in answer["warnings"]]
    return json.dumps(answer, allow_nan=False)


def _command(name: str, function: Callable[..., Output], signed: Any) -> click.Command:
    """`function` as a command, with the signature and docstring of `signed`."""
    about, keywords = read_signature(signed)
    keywords = [keyword for keyword in keywords if keyword.name != "kind" or signed is function]
    names = {keyword.name for keyword in keywords if not keyword.positional}
    parameters = [p for keyword in keywords if (p := click_parameter(keyword, names))]
    arguments = [keyword for keyword in keywords if keyword.positional and keyword.required]

    def call(as_json: bool, **typed: Any) -> int:
        data = [typed.pop(argument.name.lower()) for argument in arguments]
        try:
            with _logging_flags(names):
                output = function(*data, **{k: v for k, v in typed.items() if v is not None})
        except InputError as error:
            raise InputError(as_flags(str(error), names)) from error
        print(_printed(output, as_json, names))
        return 0 if output.answered else 1

    explained = [f"{p.metavar}: {k.help}" for k, p in zip(arguments, parameters, strict=False)]
    return click.Command(
        name,
        callback=call,
        params=[
            *parameters,
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
        ],
        help=as_flags("\n\n".join([about, *explained]), names),
        short_help=about.partition("\n")[0],
    )


class _Commands(click.Group):
    """Builds only the commands that are asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            firsts = [(name, str(command(name).__doc__).partition("\n")[0]) for name in COMMANDS]
            formatter.write_dl(firsts)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        function = command(cmd_name)
        if not (kinds := kinds_of(function)):
            return _command(cmd_name, function, function)
        about = read_signature(function)[0]
        subcommands = [_command(k, partial(function, k), signed) for k, signed in kinds.items()]
        return click.Group(cmd_name, subcommands, help=about)


def application() -> click.Group:
    group = _Commands("pessopt", help=pessopt.__doc__, context_settings=_SETTINGS)
    return click.version_option(package_name="pessopt", message="pessopt %(version)s")(group)


def run(arguments: Sequence[str]) -> int:
    """Run one command. Exit codes: 0 with an answer, 1 without one, 2 for bad input."""
    try:
        code = application().main(list(arguments) or ["--help"], "pessopt", standalone_mode=False)
        sys.stdout.flush()
        return int(code)
    except InputError as error:
        message = str(error)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        message = f"{error.format_message()} See --help."
    except click.Abort:
        return _INTERRUPTED
    except MemoryError:
        message = "out of memory; use fewer rows or features, or --solver heuristic"
    except OSError as error:
        message = f"{error.filename or 'cannot write the output'}: {error.strerror or error}"
    print("error:", *message.split(), file=sys.stderr)
    return 2


def main() -> None:
    if "--json" in sys.argv:  # what a solver's library prints by itself goes to standard error
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a code page may lack ε or ℓ
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    code = run(sys.argv[1:])
    if code == 2:  # output that could not be written would fail again as Python exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)
