"""Correlations between columns of a sparse table, each over the persons who have both."""

from typing import NamedTuple

import numba
import numpy as np

from ..likelihood.layout import starts
from .replicates import FEWEST, Subject

MOST_ITEMS = 1000
_BLOCK = 128


class _Blocks(NamedTuple):
    """Persons in blocks of _BLOCK. Each is a dense table of the columns that any of them has."""

    persons: np.ndarray  # by seat
    entry_start: np.ndarray  # by seat
    entries: np.ndarray  # positions among the values
    places: np.ndarray  # by entry: its column of the block's table
    column_start: np.ndarray  # by block
    columns: np.ndarray


class Pairs:
    """The pairs of columns that enough persons share. A column is an item's scores or its times."""

    def __init__(self, subject: Subject, parts: tuple[str, ...]) -> None:
        if subject.items > MOST_ITEMS:
            raise ValueError(
                f"Checks of item pairs take at most {MOST_ITEMS:,} items, and the fit has "
                f"{subject.items:,}. Fit one domain at a time, with data.select(items=...)."
            )
        present = np.concatenate([~np.isnan(getattr(subject.observed, p)[0]) for p in parts])
        column = np.concatenate([subject.item + k * subject.items for k in range(len(parts))])
        person = np.tile(subject.person, len(parts))
        self.width = len(parts) * subject.items
        self._blocks = _arrange(np.flatnonzero(present), person, column, len(subject.weights))
        counted = (subject.weights > 0) * 1.0
        counts = _sums(self._blocks, np.ones(len(column)), counted, self.width)[..., 0]
        self.first, self.second = np.nonzero(np.triu(counts >= 3 * FEWEST, 1))
        self.n = counts[self.first, self.second].round().astype(int)

    def correlations(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of roughly centred values, given by cell for one part after the other."""
        sums = _sums(self._blocks, values, weights, self.width).reshape(-1, 4)
        mass, mean, square, product = sums.take(self.second * self.width + self.first, axis=0).T
        _, other_mean, other_square, _ = sums.take(self.first * self.width + self.second, axis=0).T
        spreads = np.array([square - mean**2 / mass, other_square - other_mean**2 / mass])
        varies = (spreads > 1e-5 * np.array([square, other_square])).all(axis=0)
        covariance = product - mean * other_mean / mass
        return np.where(varies, covariance / np.sqrt(spreads.prod(axis=0)), np.nan)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sums(blocks: _Blocks, values: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """At [k, j], over the persons with both columns: the sums of 1, x_j, x_j² and x_j x_k."""
    sums = np.zeros((width, width, 4))
    for block in range(len(blocks.column_start) - 1):
        columns = blocks.columns[blocks.column_start[block] : blocks.column_start[block + 1]]
        count, seats = len(columns), min(_BLOCK, len(weights) - block * _BLOCK)
        table, weighted = np.zeros((seats, count), np.float32), np.zeros((seats, count), np.float32)
        # A row for each column k, and a last one that counts for every k.
        totals, own = np.zeros((count + 1, 3 * count), np.float32), np.empty(3 * count, np.float32)
        for row in range(seats):
            seat = block * _BLOCK + row
            first, stop = blocks.entry_start[seat], blocks.entry_start[seat + 1]
            weight, own[:] = weights[blocks.persons[seat]], 0
            for entry in range(first, stop):
                j, x = blocks.places[entry], values[blocks.entries[entry]]
                table[row, j], weighted[row, j] = x, weight * x
                own[j], own[count + j], own[2 * count + j] = weight, weight * x, weight * x * x
            # Whoever has most columns is added to all at once, and taken from those they lack.
            has_most = 2 * (stop - first) > count
            for k in range(count + has_most):
                if k == count or (own[k] == 0) == has_most:
                    sign = np.float32(-1 if has_most and k < count else 1)
                    for at in range(3 * count):
                        totals[k, at] += sign * own[at]
        products = weighted.T @ table
        for k in range(count):
            for j in range(count):
                for power in range(3):
                    at = power * count + j
                    sums[columns[k], columns[j], power] += totals[k, at] + totals[count, at]
                sums[columns[k], columns[j], 3] += products[k, j]
    return sums


def _arrange(entries: np.ndarray, person: np.ndarray, column: np.ndarray, persons: int) -> _Blocks:
    """Blocks of persons with similar columns, so that a booklet design's cost follows its cells."""
    person, column = person[entries], column[entries].astype(np.int64)
    counts, width = np.bincount(person, minlength=persons), column.max(initial=0) + 1
    order = np.argsort(np.bincount(person, column, persons) / np.maximum(counts, 1), kind="stable")
    seat = np.argsort(order)[person]
    by_seat = np.argsort(seat, kind="stable")
    block, column = seat[by_seat] // _BLOCK, column[by_seat]
    used = np.zeros((-(-persons // _BLOCK), width), bool)
    used[block, column] = True
    return _Blocks(
        order,
        starts(counts[order]),
        entries[by_seat].astype(np.uint32),
        (used.cumsum(axis=1, dtype=np.uint32) - 1)[block, column],
        starts(used.sum(axis=1)),
        np.nonzero(used)[1].astype(np.uint32),
    )
