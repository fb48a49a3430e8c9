"""Turning columns of text into numbers, where that loses nothing and is not a guess."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

BLANKS = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NULL!", "<NA>")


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
    numbers = _cast(column)
    if numbers is None or numbers.type != pa.int64():
        return column
    return numbers if numbers.cast(column.type).equals(column) else column


def _respell(column: pa.ChunkedArray, decimal: str, thousands: str) -> pa.ChunkedArray:
    if thousands:
        grouped = pc.match_substring_regex(column, _grouped(thousands, rf"([{decimal}]\d+)?"))
        column = pc.if_else(
            grouped, pc.replace_substring_regex(column, f"[{thousands}]", ""), column
        )
    number = pc.match_substring_regex(column, _number(decimal))
    return pc.if_else(number, pc.replace_substring(column, decimal, "."), column)


def interpret(
    text: dict[str, pa.ChunkedArray], labels: Collection[str], decimal: str | None, semicolons: bool
) -> pd.DataFrame:
    """Type each column. What stays text is refused later if a number is needed there.

    With no `decimal` stated, a comma is a decimal mark only if the table shows it (by a value
    such as 12,5, or by semicolons and no decimal point), since 1,234 can be read two ways.
    """
    columns, untyped = {}, []
    for name in list(text):
        column = pc.utf8_trim_whitespace(text.pop(name))
        if name in labels:
            columns[name] = _label(_without(column, [""]))
            continue
        column = _without(column, BLANKS)
        if decimal is not None:
            column = _respell(column, decimal, ("," if decimal == "." else ".") + " '\xa0\u202f")
        numbers = _cast(column)
        if numbers is None:
            untyped.append(name)
        padded = numbers is not None and numbers.type == pa.int64() and _any(column, r"^0\d")
        columns[name] = column if numbers is None or padded else numbers

    commas = [name for name in untyped if _any(columns[name], _number(","))]
    commas = [name for name in commas if not _any(columns[name], r"^[+-]?[\d,]*\.\d")]
    if decimal is None and commas:
        points = any(column.type == pa.float64() for column in columns.values())
        sure = {n for n in commas if _any(columns[n], _number(","), unless=_grouped(","))}
        for name in commas:
            if name in sure or (not points and (sure or semicolons)):
                column = _respell(columns[name], ",", "")
                numbers = _cast(column)
                columns[name] = column if numbers is None else numbers
    return pd.DataFrame({name: columns.pop(name).to_pandas() for name in list(columns)}, copy=False)
