"""The one error that bad input raises."""

from collections.abc import Collection


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the remedy."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_choice(flag: str, value: str, choices: Collection[str]) -> None:
    require(value in choices, f"{flag} {value!r} is unknown; choose from {', '.join(choices)}")
