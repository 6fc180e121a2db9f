"""What a cell of text means: a number, a blank or a label."""

import math
import re
import unicodedata
from collections.abc import Iterable

Label = str | int | float

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "?", "-", "."}
_TRUTHS = {"true": 1.0, "false": 0.0}
_YES_OR_NO = {"yes": 1, "y": 1, "t": 1, "no": 0, "n": 0, "f": 0}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.ASCII)
_GROUPED = {
    ".": re.compile(r"[-+]?\d{1,3}(,\d{3})+\.\d+|[-+]?\d{1,3}( \d{3})+(\.\d+)?"),
    ",": re.compile(r"[-+]?\d{1,3}(\.\d{3})+,\d+|[-+]?\d{1,3}( \d{3})+(,\d+)?"),
}
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a thousand and more, or a little over one?
_NUMBER_LIKE = re.compile(r"[-+−(]?[$€£]? ?\d[\d.,' \u00a0\u202f]*[-)%$€£]?")


def folded(text: str) -> str:
    """The text without its case, padding and typographic variants."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def parse_number(label: Label, decimal: str = ".") -> float | None:
    """The cell's number: NaN for a blank, and None where it is no number or could be two."""
    if not isinstance(label, str):
        return float(label)
    text = folded(label).replace("−", "-")
    if text in _BLANKS:
        return math.nan
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(f"[^-+0-9{decimal}]", "", text)
    elif decimal == "," and "." in text and AMBIGUOUS.fullmatch(text):
        return None
    text = text.replace(decimal, ".")
    return float(text) if _NUMBER.fullmatch(text) else _TRUTHS.get(text)


def truth(label: Label) -> int:
    """1 for true, 0 for false, and -1 for anything else."""
    number = parse_number(label)
    if number in (0, 1):
        return int(number)
    return _YES_OR_NO.get(folded(str(label)), -1)


def looks_numeric(label: Label) -> bool:
    """True also for amounts that `parse_number` refuses, such as $12, 5% and (3.5)."""
    return _NUMBER_LIKE.fullmatch(str(label)) is not None


def as_label(value: object) -> Label | None:
    """A cell as a label that JSON can hold; None for a blank."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if value is None or isinstance(value, int):
        return None if value is None else int(value)
    return unicodedata.normalize("NFC", str(value)).strip().strip("\0") or None


def natural_key(label: Label) -> tuple[bool, float, list[str | int], str]:
    """Numbers by value, then text with its digits by value, so that ep2 comes before ep10."""
    if not isinstance(label, str):
        return False, label, [], ""
    parts = re.split(r"(\d{1,100})", label.casefold())
    return True, 0, [int(part) if i % 2 else part for i, part in enumerate(parts)], label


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
