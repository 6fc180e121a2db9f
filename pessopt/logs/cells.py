"""Labels: the values of actions, episodes and categories, kept as they were typed."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, time

import numpy as np

Label = str | int | float

_DIGITS = re.compile(r"[0-9]+")
_TRUTHS = {"true": 1, "false": 0}
_YES_OR_NO = {"yes": 1, "y": 1, "t": 1, "no": 0, "n": 0, "f": 0}


def folded(text: str) -> str:
    """The text without its case, padding and typographic variants."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_label(value: object) -> Label | None:
    """A cell as a label that JSON can hold; None for a blank."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if value is None or isinstance(value, int):
        return None if value is None else int(value)
    return unicodedata.normalize("NFC", str(value)).strip().strip("\0") or None


def as_numbers(texts: Sequence[Label], decimal: str = ".") -> Sequence[Label]:
    """A text file's distinct labels as numbers, if each number would print as it was typed.

    So 1 and 2.5 are numbers, while 01, 250.10 and whatever stands beside them stay text.
    """
    if texts and isinstance(meaning(str(texts[0]).replace(decimal, ".")), str):
        return texts
    spelled = [str(text).replace(decimal, ".") for text in texts]
    if all(text.endswith(".0") for text in spelled):  # how pandas writes integers beside a blank
        spelled = [text.removesuffix(".0") for text in spelled]
    try:
        numbers = [float(text) if "." in text else int(text) for text in spelled]
    except ValueError:
        return texts
    unchanged = list(map(str, numbers)) == spelled and len(set(numbers)) == len(numbers)
    return numbers if unchanged else texts


def meaning(label: Label) -> object:
    """What is left of a label without its spelling: a number, a moment, or folded text."""
    if not isinstance(label, str):
        return label
    text = folded(label).replace("−", "-")
    if text[-1:].isdigit() or text.endswith("z"):
        for parse in (int, float, datetime.fromisoformat, time.fromisoformat):
            with suppress(ValueError):
                return parse(text.upper()) if "_" not in text else text
    return _TRUTHS.get(text, text)


def truth(label: Label) -> int:
    """1 for true, 0 for false, and -1 for anything else."""
    meant = meaning(label)
    return int(meant == 1) if meant in (0, 1) else _YES_OR_NO.get(str(meant), -1)


def match_labels(
    labels: Sequence[Label], known: Sequence[Label], as_typed: bool = False
) -> list[int]:
    """Each label's position among the known ones, or -1: by spelling, or else by meaning."""
    spelled = {str(label): j for j, label in enumerate(known)}
    found = [spelled.get(str(label), -1) for label in labels]
    if as_typed or -1 not in found:
        return found
    meant = {meaning(label): j for j, label in enumerate(known)}
    return [j if j >= 0 else meant.get(meaning(x), -1) for x, j in zip(labels, found, strict=True)]


def natural_key(label: Label) -> tuple[bool, float | str, str]:
    """Numbers by value, then text with its digits by value, so that ep2 comes before ep10."""
    if not isinstance(label, str):
        return False, label, ""
    return True, _DIGITS.sub(lambda run: run[0].zfill(30), label.casefold()), label


def distinct_names(names: Iterable[str]) -> list[str]:
    """Repeats become `name.2`, `name.3`, and so on."""
    given = list(names)
    reserved, seen, distinct = set(given), dict[str, int](), []
    for name in given:
        seen[name] = copy = seen.get(name, 0) + 1
        while copy > 1 and f"{name}.{copy}" in reserved:
            seen[name] = copy = copy + 1
        distinct.append(name if copy == 1 else f"{name}.{copy}")
    return distinct
