"""Matching persons by label."""

import numpy as np
import pandas as pd

from .._messages import listing
from .columns import column, find_name, level_name


def locate(labels: pd.Index, table: pd.DataFrame, where: str) -> np.ndarray:
    """Return the row of `table` for each label, and refuse a label that has none."""
    rows = match(labels, table, where)
    if (rows < 0).any():
        raise ValueError(
            f"{(rows < 0).sum():,} of {len(labels):,} persons are not in {where}: "
            f"{listing(labels[rows < 0], 3)}. Its labels are {listing(table.index[:3])}, … "
            "Index both by the same person ID, or select the persons they share."
        )
    return rows


def match(labels: pd.Index, table: pd.DataFrame, where: str) -> np.ndarray:
    """Return the row of `table` for each label, or −1.

    The ID 17 matches the text "17", since readers differ in which they return.
    """
    require_unique(labels, "The persons given")
    known = ids_in(table, labels, where)
    require_unique(known, f"The persons of {where}")
    if labels.equals(known):
        return np.arange(len(known))
    if labels.nlevels != known.nlevels:
        return np.full(len(labels), -1)
    rows = known.get_indexer(labels)
    if (rows < 0).any():
        # Text against numbers only: "007" and "7" are two persons, but 7 was read from either.
        pairs = [
            _comparable(labels.get_level_values(level), known.get_level_values(level))
            for level in range(known.nlevels)
        ]
        sought, among = (pd.MultiIndex.from_arrays(side) for side in zip(*pairs, strict=True))
        if sought.is_unique and among.is_unique:
            return among.get_indexer(sought)
    return rows


def ids_in(table: pd.DataFrame, labels: pd.Index, where: str) -> pd.Index:
    """The IDs of `table` to seek `labels` among: its columns of their names, or else its index.

    An unnamed index of whole numbers may be row numbers, however it was filtered or sorted. It is
    taken for named IDs only if it is exactly those.
    """
    known = table.index
    named = all(name is not None and find_name(table, name) is not None for name in labels.names)
    if named and list(labels.names) != list(known.names):
        keys = [column(table, name) for name in labels.names]
        return pd.MultiIndex.from_arrays(keys) if len(keys) > 1 else pd.Index(keys[0])
    unnamed_numbers = known.name is None and known.dtype.kind in "iu"
    if any(labels.names) and unnamed_numbers and not are_the_ids(known, labels):
        raise ValueError(
            f"The persons are labelled by {listing(labels.names)}, but {where} has row numbers "
            "and no such column. Index both by the person ID, with set_index; or, if those "
            f"numbers are the IDs, say so with rename_axis({labels.names[0]!r})."
        )
    return known


def are_the_ids(numbers: pd.Index, ids: pd.Index) -> bool:
    """Whether what may be row numbers is these IDs, by more than an accident of counting."""
    if ids.equals(numbers):
        return True
    if ids.dtype.kind not in "iuf" or not ids.sort_values().equals(numbers.sort_values()):
        return False
    # Any block of rows has consecutive numbers, so those agree only with IDs that count rows too.
    return ids.is_monotonic_increasing or bool(ids.max() - ids.min() >= len(ids))


def _comparable(first: pd.Index, second: pd.Index) -> tuple[pd.Index, pd.Index]:
    if pd.api.types.is_numeric_dtype(first) == pd.api.types.is_numeric_dtype(second):
        return first, second
    return _as_digits(first), _as_digits(second)


def _as_digits(labels: pd.Index) -> pd.Index:
    return labels.map(level_name).str.strip().str.replace(r"^0+(?=\d)|\.0+$", "", regex=True)


def require_unique(index: pd.Index, what: str) -> None:
    if index.has_duplicates:
        repeated = index[index.duplicated()].unique()
        raise ValueError(
            f"{what} repeat {len(repeated):,} labels: {listing(repeated, 3)}. Give each person "
            "one row; if IDs repeat across countries, index by country and ID together."
        )
