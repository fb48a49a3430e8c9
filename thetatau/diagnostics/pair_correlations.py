"""Correlations between columns of a sparse table, each over the persons who have both."""

from typing import NamedTuple

import numpy as np

from .replicates import FEWEST, Subject

MOST_ITEMS = 1000
_BLOCK = 512


class _Block(NamedTuple):
    """Some persons as a dense table, with only the columns that any of them has."""

    persons: np.ndarray
    columns: np.ndarray
    entries: np.ndarray
    positions: np.ndarray  # of the entries, in the flattened table
    gappy: np.ndarray  # the rows that lack a column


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
        counts = self._sums(np.ones(len(column)), (subject.weights > 0) * 1.0)[0]
        self.first, self.second = np.nonzero(np.triu(counts >= 3 * FEWEST, 1))
        self.n = counts[self.first, self.second].round().astype(int)

    def correlations(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of roughly centred values, given by cell for one part after the other."""
        sums = self._sums(values, weights)
        mass, mean, square, product = sums[:, self.first, self.second]
        _, other_mean, other_square, _ = sums[:, self.second, self.first]
        spreads = np.array([square - mean**2 / mass, other_square - other_mean**2 / mass])
        varies = (spreads > 1e-5 * np.array([square, other_square])).all(axis=0)
        covariance = product - mean * other_mean / mass
        return np.where(varies, covariance / np.sqrt(spreads.prod(axis=0)), np.nan)

    def _sums(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For columns j and k, over the persons with both: the sums of 1, x_j, x_j² and x_j x_k."""
        sums = np.zeros((4, self.width, self.width))
        for block in self._blocks:
            powers = np.zeros((3, len(block.persons), len(block.columns)), np.float32)
            seen, table, square = powers
            seen.ravel()[block.positions] = 1
            table.ravel()[block.positions] = values[block.entries]
            np.square(table, out=square)
            weighted = (powers * weights[block.persons, None].astype(np.float32)).mT
            part = np.empty((4, len(block.columns), len(block.columns)), np.float32)
            # Everyone's total less that of the few who lack column k saves three large products.
            part[:3] = weighted.sum(axis=2, keepdims=True)
            part[:3] -= weighted[:, :, block.gappy] @ (1 - seen[block.gappy])
            part[3] = weighted[1] @ table
            if len(block.columns) == self.width:
                sums += part
            else:
                sums[:, block.columns[:, None], block.columns] += part
        return sums


def _arrange(
    entries: np.ndarray, person: np.ndarray, column: np.ndarray, persons: int
) -> list[_Block]:
    """Blocks of persons with similar columns, so that a booklet design's cost follows its cells."""
    person, column = person[entries], column[entries]
    typical = np.bincount(person, column, persons) / np.maximum(
        np.bincount(person, None, persons), 1
    )
    order = np.argsort(typical, kind="stable")
    seat = np.argsort(order)[person]
    by_seat = np.argsort(seat, kind="stable")
    edges = np.searchsorted(seat[by_seat], np.arange(_BLOCK, persons, _BLOCK))
    blocks = []
    for first, own in zip(range(0, persons, _BLOCK), np.split(by_seat, edges), strict=True):
        members, row = order[first : first + _BLOCK], seat[own] - first
        columns, at = np.unique(column[own], return_inverse=True)
        gappy = np.flatnonzero(np.bincount(row, minlength=len(members)) < len(columns))
        blocks.append(_Block(members, columns, entries[own], row * len(columns) + at, gappy))
    return blocks
