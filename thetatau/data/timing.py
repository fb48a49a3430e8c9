"""Converting times to log seconds, and refusing times that cannot be what they claim."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._messages import listing
from .cells import Cells
from .record import Log, counted

SECONDS_PER = {"s": 1.0, "ms": 0.001, "min": 60.0}
UNITS = (*SECONDS_PER, "log_s")
# 999, 99997, 10000 and their like.
CODES = np.array([10.0**k - less for k in range(3, 13) for less in range(6)])
LOWEST_CODE = float(CODES.min())
SAMPLE_CELLS = 200_000
FEWEST_EQUAL = 3
EQUAL_ROW = "Every time in the row is equal"


@dataclass(frozen=True)
class Clock:
    """The unit of the times as given, and the longest that the user vouches for."""

    unit: str | None = None
    longest: float | None = None

    def __post_init__(self) -> None:
        if self.unit not in (None, *UNITS):
            raise ValueError(f"time_unit must be one of {listing(UNITS)}, not {self.unit!r}.")

    def log_seconds(
        self, cells: Cells, places: list[str], items: list[str], log: Log
    ) -> np.ndarray:
        """Convert `cells.log_time`, which still holds the times as given."""
        raw = cells.log_time
        if not cells.has_time.any():
            return raw
        self._refuse_codes(cells, places)
        if self.unit == "log_s":
            unusable = {"time_zero": np.isneginf(raw)}
            result = np.where(unusable["time_zero"], np.nan, raw)
        else:
            self._refuse_logs(raw)
            unusable = {"time_zero": raw == 0, "time_negative": raw < 0}
            seconds = raw / 1000 if self.unit == "ms" else raw * SECONDS_PER[self.unit or "s"]
            result = np.log(seconds, out=np.full_like(raw, np.nan), where=raw > 0)
        for kind, mask in unusable.items():
            for item, count in zip(items, np.bincount(cells.item[mask]), strict=False):
                log.count(item, kind, count)
            if mask.any():
                log.notes.append(
                    f"{counted(mask.sum(), kind.removeprefix('time_') + ' time')} set to missing; "
                    f"{counted((mask & cells.has_score).sum(), 'score')} on those cells kept."
                )
        if self.unit not in (None, "s"):
            log.notes.append(f"Times were converted from {self.unit} to seconds.")
        self._check_unit(result[~np.isnan(result)], log)
        return result

    def _refuse_logs(self, raw: np.ndarray) -> None:
        negative, positive = raw[raw < 0], np.count_nonzero(raw > 0)
        # A few distinct values are codes such as -99; many are logarithms.
        varied = len(negative) > 0.05 * positive and len(np.unique(negative)) > 5
        if varied or (len(negative) and not positive):
            raise ValueError(
                f"{len(negative):,} of {len(negative) + positive:,} times are negative. If they "
                "are natural logs of seconds, pass time_unit='log_s'; convert other logs first."
            )

    def _check_unit(self, log_seconds: np.ndarray, log: Log) -> None:
        if not len(log_seconds):
            return
        middle = float(np.median(log_seconds))
        median = np.exp(min(middle, 700))
        ceiling = 600 if self.unit is None else 3600
        believed = self.longest is not None and self.unit is not None
        if not believed and not 0.15 <= median <= ceiling:
            remedy = f"Pass the right time_unit= ({listing(map(repr, UNITS))})."
            if median > ceiling and self.unit in (None, "s"):
                remedy = "If these are milliseconds, pass time_unit='ms'."
            raise ValueError(
                f"Read with time_unit={self.unit or 's'!r}, the median time is {median:,.6g} "
                f"seconds. {remedy} If the times are true, state both time_unit= and the longest "
                "true time as max_time=. If 1.234 in the file is above a thousand, pass "
                "decimal=','."
            )
        if self.unit is None and median < 6:
            log.concerns.append(
                f"The median time is only {median:.2g} seconds. If these are minutes or log "
                "seconds, pass time_unit='min' or time_unit='log_s'."
            )

    def _refuse_codes(self, cells: Cells, places: list[str]) -> None:
        raw = cells.log_time
        beyond = np.isposinf(raw) if self.longest is None else raw > self.longest
        value = raw[beyond][0] if beyond.any() else None
        if value is None and self.longest is None:
            value = _find_code(raw[cells.has_time], cells.has_score[cells.has_time])
        if value is None:
            return
        counts = np.bincount(cells.item[raw == value])
        first = int(np.flatnonzero(counts)[0])
        raise ValueError(
            f"The time {value:.15g} looks like a code for missing. It is in "
            f"{counted(counts[first], 'cell')} of {places[first]} "
            f"({counted(counts.sum(), 'cell')} in all). Pass missing_times=[{value:.15g}]; or, if "
            "it is a true time, state the longest true time as max_time=."
        )


def _find_code(times: np.ndarray, scored: np.ndarray) -> float | None:
    """A round value that stands apart from the other times, or only where scores are missing."""
    large = times >= LOWEST_CODE
    is_code = np.isin(times[large], CODES)
    others = times[large][~is_code]
    for value in np.unique(times[large][is_code])[::-1].tolist():
        here = times == value
        count = np.count_nonzero(here)
        near = others if value > 2 * LOWEST_CODE else times[~here]
        neighbours = np.count_nonzero((near >= value / 2) & (near <= value * 2))
        apart = count > 3 * neighbours and (count > 1 or value % 10 == 9 or value > 1e6)
        # Times with no score are rare enough that these are no coincidence.
        bare, usual = np.count_nonzero(~scored[here]), 1 - scored.mean()
        unscored = bare >= max(2, 0.9 * count) and usual < 0.5 and usual**bare < 1e-3
        if unscored or (apart and value > 3 * np.median(times[~here] if count < len(times) else 0)):
            return float(value)
    return None


def equal_rows(cells: Cells, n_persons: int) -> tuple[np.ndarray, np.ndarray]:
    """By person: how many times they have, and whether those are several and all equal."""
    timed = cells.take(cells.has_time)
    counts = np.bincount(timed.person, minlength=n_persons)
    starts = (counts.cumsum() - counts)[counts > 0]
    equal = counts >= FEWEST_EQUAL
    lowest, highest = (each.reduceat(timed.log_time, starts) for each in (np.minimum, np.maximum))
    equal[counts > 0] &= lowest == highest
    return counts, equal


def refuse_copied_times(
    cells: Cells, index: pd.Index, items: list[str], groups: pd.Categorical | None
) -> None:
    """Refuse times that were copied along a row, or from one item to another."""
    timed = cells.take(cells.has_time)
    if not len(timed):
        return
    counts, copied = equal_rows(timed, len(index))
    if copied.any():
        able = counts >= FEWEST_EQUAL
        codes = np.zeros(len(index), dtype=int) if groups is None else groups.codes
        n_copied, n_able = np.bincount(codes, copied), np.bincount(codes, able)
        whole_group = (n_copied > n_able / 2) & (n_able >= min(5, int(able.sum())))
        if whole_group.any() or (copied & (counts >= 6)).sum() > max(2, 0.05 * able.sum()):
            raise ValueError(
                f"{EQUAL_ROW} for {counted(copied.sum(), 'person')}: "
                f"{listing(index[copied].tolist(), 5)}. That is a total or mean time copied to "
                "each item, not a response time. Blank those times, or leave out times=."
            )
    shared = _shared_times(timed.take(timed.person % (len(timed) // SAMPLE_CELLS + 1) == 0))
    if shared:
        pairs = listing([f"{items[a]} and {items[b]}" for a, b in shared], 4)
        raise ValueError(
            f"Items {pairs} share one time column: their times are equal, person by person. If "
            "they were on one screen, add their scores up to one item; or blank one's times."
        )


def _shared_times(timed: Cells) -> list[tuple[int, int]]:
    from scipy import sparse

    if not len(timed):
        return []
    value, distinct = pd.factorize(timed.log_time)
    event, _ = pd.factorize(timed.person.astype(np.int64) * len(distinct) + value)
    incidence = sparse.csr_array((np.ones(len(timed)), (event, timed.item)))
    equal = sparse.triu(incidence.T @ incidence, k=1).tocoo()
    counts = np.bincount(timed.item)
    fewer = np.minimum(counts[equal.row], counts[equal.col])
    same = (equal.data >= 0.98 * fewer) & (fewer >= 5)
    return sorted(zip(equal.row[same].tolist(), equal.col[same].tolist(), strict=True))
