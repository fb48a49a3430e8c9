"""Turning columns of text into numbers, where that loses nothing and is not a guess."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

BLANKS = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NULL!", "<NA>")
OTHER_MARK = {".": ",", ",": "."}
SPACES = " '\xa0\u202f"  # between thousands


def _number(mark: str) -> str:
    return rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$"


def _grouped(mark: str, tail: str = "") -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+{tail}$"


def _any(column: pa.ChunkedArray, pattern: str, unless: str | None = None) -> bool:
    found = pc.match_substring_regex(column, pattern)
    if unless is not None and pc.any(found).as_py():
        found = pc.invert(pc.match_substring_regex(column.filter(found), unless))
    return bool(pc.any(found).as_py())


def _cast(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    for kind in (pa.int64(), pa.float64()):
        try:
            # A failing cast reads on to the end, so a few values are tried first.
            column.slice(0, 1000).cast(kind)
            return column.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _without(column: pa.ChunkedArray, blanks: Collection[str]) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(column, pa.array(blanks)), None, column)


def _label(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """IDs become integers only if they would be written back the same: not 007, not 1.0."""
    filled = _without(column, BLANKS)
    numbers = _cast(filled)
    if numbers is not None and numbers.type == pa.int64() and numbers.cast(pa.string()) == filled:
        return numbers
    return _without(column, [""])  # Among names, NA may be Namibia.


def _respell(column: pa.ChunkedArray, decimal: str, thousands: str) -> pa.ChunkedArray:
    grouped = pc.match_substring_regex(column, _grouped(thousands, rf"([{decimal}]\d+)?"))
    column = pc.if_else(grouped, pc.replace_substring_regex(column, f"[{thousands}]", ""), column)
    number = pc.match_substring_regex(column, _number(decimal))
    return pc.if_else(number, pc.replace_substring(column, decimal, "."), column)


def _own_marks(column: pa.ChunkedArray) -> tuple[str, str] | None:
    """The marks for decimals and thousands, if the column's own values leave no doubt."""
    for decimal, other in OTHER_MARK.items():
        if _any(column, _grouped(other, rf"[{decimal}]\d+")):
            return decimal, other + SPACES
    digits = rf"^[+-]?[\d{SPACES}]*"
    point, comma = (_any(column, rf"{digits}[{mark}]\d") for mark in ".,")
    if not comma:
        return ".", SPACES
    if not point and _any(column, rf"{digits},\d+([eE][+-]?\d+)?$", unless=_grouped(",")):
        return ",", SPACES
    return None


def interpret(
    text: dict[str, pa.ChunkedArray], labels: Collection[str], decimal: str | None, semicolons: bool
) -> pd.DataFrame:
    """Type each column. What stays text is refused later if a number is needed there.

    1,234 can be read two ways. With no `decimal` stated, it has a decimal comma only if the
    table shows that: by no decimal point anywhere, and semicolons or a value such as 12,5.
    """
    columns, marks = {}, {}
    for name in list(text):
        column = pc.utf8_trim_whitespace(text.pop(name))
        if name in labels:
            columns[name] = _label(column)
            continue
        column = _without(column, BLANKS)
        numbers = None if decimal == "," else _cast(column)
        if numbers is None:
            marks[name] = (decimal, OTHER_MARK[decimal] + SPACES) if decimal else _own_marks(column)
        columns[name] = _unless_padded(numbers, column)

    points = any(column.type == pa.float64() for column in columns.values())
    commas = semicolons or any(found and found[0] == "," for found in marks.values())
    for name, found in marks.items():
        if found is None and commas and not points and not _any(columns[name], _number(".")):
            found = ",", SPACES
        if found is not None:
            column = _respell(columns[name], *found)
            columns[name] = _unless_padded(_cast(column), column)
    return pd.DataFrame({name: columns.pop(name).to_pandas() for name in list(columns)}, copy=False)


def _unless_padded(numbers: pa.ChunkedArray | None, text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Codes such as 01 stay text."""
    if numbers is None or (numbers.type == pa.int64() and pc.any(_padded(text)).as_py()):
        return text
    return numbers


def _padded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
