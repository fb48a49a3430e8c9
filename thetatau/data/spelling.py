"""Turning columns of text into numbers, where that loses nothing and is not a guess."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

BLANKS = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "#NULL!", "<NA>")
OTHER_MARK = {".": ",", ",": "."}
SPACES = " '\xa0\u202f"  # between thousands

# The marks for decimals and for thousands; or none, for a column that needs no respelling.
type Marks = tuple[str, ...]
SETTLED: Marks = ()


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
            column.slice(0, 20).cast(kind)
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


def _own_marks(column: pa.ChunkedArray) -> Marks | None:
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
    names = list(text)

    def first_reading(name: str) -> tuple[pa.ChunkedArray, np.ndarray | None, Marks | None]:
        column, positions = _distinct(text.pop(name))
        column = pc.utf8_trim_whitespace(column)
        if name in labels:
            return _label(column), positions, SETTLED
        column = _without(column, BLANKS)
        numbers = None if decimal == "," else _cast(column)
        if numbers is not None:
            return _unless_padded(numbers, column), positions, SETTLED
        marks = (decimal, OTHER_MARK[decimal] + SPACES) if decimal else _own_marks(column)
        return column, positions, marks

    def final_reading(name: str) -> Any:
        column, positions, marks = readings.pop(name)
        if marks is None and commas and not points and not _any(column, _number(".")):
            marks = ",", SPACES
        if marks:
            column = _respell(column, *marks)
            column = _unless_padded(_cast(column), column)
        values = column.to_pandas().array
        return values if positions is None else values.take(positions)

    # Arrow releases the interpreter lock, so columns are read side by side.
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        readings = dict(zip(names, pool.map(first_reading, names), strict=True))
    points = any(column.type == pa.float64() for column, _, _ in readings.values())
    commas = semicolons or any(marks and marks[0] == "," for _, _, marks in readings.values())
    return pd.DataFrame({name: final_reading(name) for name in names}, copy=False)


def _distinct(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, np.ndarray | None]:
    """The distinct texts and each row's position among them; or all, if they seldom repeat."""
    head = column.slice(0, 200)
    if len(head.unique()) >= 0.9 * len(head):
        return column, None
    coded = column.dictionary_encode().combine_chunks()
    narrowest = np.min_scalar_type(-len(coded.dictionary))
    return pa.chunked_array([coded.dictionary]), coded.indices.to_numpy().astype(narrowest)


def _unless_padded(numbers: pa.ChunkedArray | None, text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Codes such as 01 stay text."""
    if numbers is None or (numbers.type == pa.int64() and pc.any(_padded(text)).as_py()):
        return text
    return numbers


def _padded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
