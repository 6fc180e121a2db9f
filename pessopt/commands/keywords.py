"""Keywords that several commands take: their help is written once, and read back from here."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Required, TypeVar, get_args, get_origin, get_type_hints

from pessopt.errors import require_choice

Command = TypeVar("Command", bound=Callable[..., Any])

DATA_NAMES = ("X", "y", "log", "table")  # these may be given by position too
_ARGS = "\nArgs:"


def with_help_from(*sources: object) -> Callable[[Command], Command]:
    """Append the `Args:` of other docstrings to a command's. The first entry for a name counts."""

    def decorate(command: Command) -> Command:
        own = inspect.getdoc(command) or ""
        shared = [(inspect.getdoc(source) or "").partition(_ARGS)[2] for source in sources]
        command.__doc__ = own + ("" if _ARGS in own else "\n" + _ARGS) + "".join(shared)
        return command

    return decorate


def require_keywords(
    command: str, kind: str, given: Mapping[str, object], kinds: Mapping[str, Any]
) -> None:
    """Blame the function that the user called for keywords that break its kind's TypedDict."""
    require_choice(f"the kind of {command}", kind, kinds)
    call, known = f"{command}({kind!r})", kinds[kind]
    for name in given:
        if name not in known.__annotations__ and name not in DATA_NAMES:
            raise TypeError(f"{call} got an unexpected keyword argument {name!r}")
    for name in sorted(_required(known) - set(given)):
        raise TypeError(f"{call} is missing the required keyword argument {name!r}")


def one_or_several(given: Any) -> list[Any]:
    """The values of a keyword that takes either, each once."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(dict.fromkeys(given)) if several else [given]


@dataclass(frozen=True)
class Keyword:
    name: str
    hint: Any
    help: str
    required: bool
    default: Any = inspect.Parameter.empty
    positional: bool = False


def read_signature(function: Callable[..., Any]) -> tuple[str, list[Keyword]]:
    """A function's description and arguments, with `**keywords: Unpack[…]` spelt out."""
    import docstring_parser

    parsed = docstring_parser.parse(function.__doc__ or "", docstring_parser.DocstringStyle.GOOGLE)
    helps = {p.arg_name: " ".join((p.description or "").split()) for p in reversed(parsed.params)}
    hints, keywords = _hints(function), []
    for name, p in inspect.signature(function).parameters.items():
        if p.kind is p.VAR_KEYWORD:
            for group in get_args(hints[name]):
                keywords += [
                    Keyword(key, hint, helps.get(key, ""), key in _required(group))
                    for key, hint in _hints(group).items()
                ]
        else:
            required, positional = p.default is p.empty, p.kind is not p.KEYWORD_ONLY
            about = helps.get(name, "")
            keywords.append(Keyword(name, hints[name], about, required, p.default, positional))
    return (parsed.description or "").strip(), keywords


class _NotImported:
    """Stands for a type, such as DataFrame, whose library would make `--help` slow."""

    def __class_getitem__(cls, _: object) -> type:
        return cls


def _hints(owner: object, include_extras: bool = False) -> dict[str, Any]:
    stand_ins: dict[str, type] = {}
    while True:
        try:
            return get_type_hints(owner, localns=stand_ins, include_extras=include_extras)
        except NameError as error:
            stand_ins[str(error.name)] = _NotImported


@cache
def _required(group: Any) -> set[str]:
    """`__required_keys__` misses a `Required` in annotations that are not evaluated."""
    hints = _hints(group, include_extras=True)
    return {key for key, hint in hints.items() if get_origin(hint) is Required}
