"""Wording shared by the errors and notes of the whole package."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


def listing(names: Iterable[Any], most: int = 8) -> str:
    """Name the first few, and count the rest."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def shortened(name: Any, most: int = 18) -> str:
    text = str(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def unknown(what: str, names: Iterable[Any], valid: Iterable[Any]) -> ValueError:
    wrong, right = [str(name) for name in names], [str(name) for name in valid]
    close = get_close_matches(wrong[0], right, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(
        f"Unknown {what}: {listing(map(repr, wrong))}.{guess} Choose from {listing(right, 25)}."
    )


def require_choice(what: str, value: Any, valid: Iterable[Any]) -> None:
    if value not in (valid := list(valid)):
        raise unknown(what, [value], valid)


def require_count(what: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{what} must be a whole number of at least {least}, not {value!r}.")


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
