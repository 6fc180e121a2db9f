"""A MkDocs hook that writes a page for each command, from its signature and docstring."""

import dataclasses
import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from pessopt.cli.flags import click_parameter
from pessopt.commands.keywords import Keyword, read_signature
from pessopt.commands.registry import COMMANDS, command, kinds_of


def _row(keyword: Keyword) -> str:
    option = None if keyword.positional else click_parameter(keyword, ())
    flags = (
        " ".join(f"`{flag}`" for flag in [*option.opts, *option.secondary_opts]) if option else ""
    )
    default = (
        "" if keyword.default in (inspect.Parameter.empty, None, ()) else f"`{keyword.default}`"
    )
    cells = f"`{keyword.name}`", flags, "required" if keyword.required else default, keyword.help
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _section(name: str, function: Callable[..., Any], level: str) -> str:
    about, keywords = read_signature(function)
    rows = [_row(keyword) for keyword in keywords if keyword.help and keyword.name != "kind"]
    table = "\n".join(["| Keyword | Flag | Default | Meaning |", "|---|---|---|---|", *rows])
    return f"{level} pessopt {name}\n\n{about}\n\n{table}\n"


def _result(function: Callable[..., Any]) -> str:
    """The class that a command returns, which may be imported for type checkers only."""
    name = function.__annotations__["return"]
    found = vars(import_module(function.__module__)).get(name)
    found = found or getattr(import_module("pessopt.commands.learned"), name, None)
    if not dataclasses.is_dataclass(found):
        return ""
    return (
        f"## Result\n\nEach field is also a key under `--json`.\n\n::: {found.__module__}.{name}\n"
    )


def _page(name: str) -> str:
    function = command(name)
    if not (kinds := kinds_of(function)):
        return "\n".join([_section(name, function, "#"), _result(function)])
    sections = [_section(f"{name} {kind}", signed, "##") for kind, signed in kinds.items()]
    heading = f"# pessopt {name}\n\n{read_signature(function)[0]}\n"
    call = f"In Python the kind comes first, as in `pessopt.{name}({next(iter(kinds))!r}, …)`.\n"
    return "\n".join([heading, call, *sections, _result(function)])


def on_config(config: MkDocsConfig) -> None:
    reference = next(entry["Reference"] for entry in config.nav if "Reference" in entry)
    reference[:0] = [{name: f"reference/{name}.md"} for name in COMMANDS]


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name in COMMANDS:
        files.append(File.generated(config, f"reference/{name}.md", content=_page(name)))
