"""Reading one item's scores and times from values that may be text or codes for missing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._messages import listing
from ..survey.columns import level_name
from .cells import NO_SCORE
from .columns import fold
from .limits import MAX_SCORE
from .people import as_list
from .record import Log, counted
from .spelling import BLANKS
from .tables import Table

MOST_CODES = 15  # in one column
TRUTH = {"true": 1.0, "false": 0.0}
BLANK = {fold(text) for text in BLANKS}
GROUPED_DIGITS = re.compile(r"[+-]?\d[\d.,' \xa0\u202f]*\d")


def canonical(value: Any) -> float | str:
    """A number if the value spells one, else its text folded. Blank is NaN."""
    if isinstance(value, str):
        text = " ".join(value.split()).casefold()
        try:
            return float("nan") if text in BLANK else float(text.replace("_", "?"))
        except ValueError:
            return text
    try:
        return float("nan") if pd.isna(value) else float(value)
    except TypeError:
        return fold(value)


def as_numbers(values: pd.Series) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The values as floats, and for each text that is no number, where it stands."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(float, copy=True, na_value=np.nan), {}
    codes, levels = pd.factorize(values)
    parsed = [canonical(level) for level in levels.tolist()]
    numbers = np.array([np.nan if isinstance(p, str) else p for p in parsed] + [np.nan])[codes]
    is_text = np.array([isinstance(p, str) for p in parsed] + [False])
    at = np.flatnonzero(is_text[codes])
    groups = pd.Series(at).groupby(codes[at]).indices
    return numbers, {str(levels[code]): at[rows] for code, rows in groups.items()}


@dataclass
class Decoder:
    """Applies the user's codes item by item, and gathers what cannot be read for one error."""

    table: Table
    log: Log
    missing_scores: Any = None
    missing_times: Any = None
    max_score: int | None = None
    problems: dict[tuple[str, str], list[tuple[str, int]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given = self.missing_scores
        recodes = given if isinstance(given, Mapping) else dict.fromkeys(as_list(given))
        self.recodes = {canonical(k): None if pd.isna(v) else v for k, v in recodes.items()}
        for score in (*self.recodes.values(), self.max_score):
            if score is not None and score not in range(MAX_SCORE + 1):
                raise ValueError(
                    f"missing_scores= or max_score= gives the score {score!r}; scores are whole "
                    f"numbers from 0 to the limit of {MAX_SCORE}."
                )
        self.time_codes = {canonical(code) for code in as_list(self.missing_times)}

    def scores(self, item: str, column: str, values: pd.Series, place: str) -> np.ndarray:
        codes, levels = pd.factorize(values)
        counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
        declared = self.table.declared_missing(column, pd.Series(levels))
        outcome = np.full(len(levels) + 1, NO_SCORE, dtype=np.int16)
        code_map: dict[str, Any] = {}
        found: dict[float, list[int]] = {}
        for k, level in enumerate(levels.tolist()):
            value = canonical(level)
            value = TRUTH.get(value, value) if isinstance(value, str) else value
            if value in self.recodes or declared[k]:
                score = self.recodes.get(value)
                outcome[k] = NO_SCORE if score is None else score
                code_map[level_name(level)] = "missing" if score is None else int(score)
                self.log.count(
                    item, "score_missing_code" if score is None else "recoded", counts[k]
                )
            elif isinstance(value, str) or value < 0 or (value == value and not value.is_integer()):
                self._refuse("score", level, place, counts[k])
            elif value == value:
                found.setdefault(value, []).append(k)
        below = 0.0
        for value in sorted(found):
            if self._is_score(value, below):
                outcome[found[value]], below = value, value
                code_map.update({level_name(levels[k]): int(value) for k in found[value]})
            else:
                self._refuse("score", value, place, counts[found[value]].sum())
        self.log.describe(item, score_columns=column, codes=code_map)
        return outcome[codes]

    def _is_score(self, value: float, below: float) -> bool:
        """A value that stands apart from the scores below it is a code, like 9 after 0 and 1."""
        if self.max_score is not None:
            return value <= self.max_score
        apart = (value >= 5 and value - below >= 3) or (value == 9 and below < 8)
        return value <= MAX_SCORE and not apart

    def times(self, item: str, column: str, values: pd.Series, place: str) -> np.ndarray:
        if values.dtype.kind == "m":
            values = values.dt.total_seconds()
        coded = self.table.declared_missing(column, values)
        numbers, texts = as_numbers(values.mask(coded) if coded.any() else values)
        if self.time_codes:
            coded |= np.isin(numbers, [c for c in self.time_codes if not isinstance(c, str)])
        for text, rows in texts.items():
            if canonical(text) in self.time_codes:
                coded[rows] = True
            else:
                self._refuse("time", text, place, len(rows))
        numbers[coded] = np.nan
        self.log.count(item, "time_missing_code", coded.sum())
        self.log.describe(item, time_column=column)
        return numbers

    def _refuse(self, kind: str, value: Any, place: str, count: Any) -> None:
        self.problems.setdefault((kind, level_name(value)), []).append((place, int(count)))

    def finish(self) -> None:
        """Raise if anything could not be read."""
        if not self.problems:
            return
        kind, value = min(self.problems, key=lambda problem: problem[0])
        places = self.problems[kind, value]
        place, count = places[0]
        message = (
            f"{value!r} is not a {kind}, yet it is in {counted(count, 'cell')} of {place} "
            f"in {self.table.where}"
        )
        if len(places) > 1:
            total = sum(count for _, count in places)
            message += f" ({counted(total, 'cell')} of {counted(len(places), 'item')} in all)"
        others = [repr(other) for k, other in self.problems if k == kind and other != value]
        message += f". Likewise {listing(others, 5)}. " if others else ". "
        number = canonical(value)
        code = repr(value) if isinstance(number, str) else value
        if kind == "time" and GROUPED_DIGITS.fullmatch(value):
            raise ValueError(
                f"{message}Its decimal mark is ambiguous: pass decimal=',' or decimal='.' when "
                "reading the file, and the other mark is taken to separate thousands."
            )
        if kind == "time":
            raise ValueError(
                f"{message}Times are plain numbers. If it stands for a missing time, pass "
                f"missing_times=[{code}]."
            )
        if sum(found[0][0] == place for found in self.problems.values()) > MOST_CODES:
            raise ValueError(
                f"{message}With {len(others) + 1:,} such values, these are no codes for missing. "
                f"Scores are whole numbers from 0 to the limit of {MAX_SCORE}. Check that the "
                "columns of scores and of times are not swapped."
            )
        if count == 1 and others:
            message += "If this is a row of totals or means, delete it. "
        raise ValueError(
            f"{message}If it stands for a missing answer, pass missing_scores=[{code}], or "
            f"missing_scores={{{code}: 0}} to score it as wrong (missing_times= does the like for "
            f"times). Scores are whole numbers from 0 to the limit of {MAX_SCORE}; if they truly "
            "skip values, state the highest as max_score=."
        )
