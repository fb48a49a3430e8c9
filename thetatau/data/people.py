"""Person IDs and person variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._messages import listing
from ..survey.alignment import are_the_ids, ids_in
from ..survey.columns import level_name
from .record import counted

DEFAULT_ID = "person"  # the name of IDs that came without one


def as_list(value: Any) -> list[Any]:
    """One value, several or None, as a list."""
    if value is None:
        return []
    return list(value) if pd.api.types.is_list_like(value) else [value]


def as_text(values: Any) -> pd.Index:
    """Labels as text, with 7.0 written as 7: SPSS and Stata store whole numbers as floats."""
    codes, levels = pd.factorize(pd.Index(values), use_na_sentinel=False)
    if levels.dtype.kind in "iu" or isinstance(levels.dtype, pd.StringDtype):
        return levels.astype(str)[codes]
    return pd.Index([level_name(level) for level in levels], dtype=str)[codes]


def variable(persons: pd.DataFrame, name: str) -> pd.Index:
    """A person variable, which may be a part of the ID."""
    return pd.Index(persons[name]) if name in persons else persons.index.get_level_values(name)


def flat_labels(index: pd.Index) -> np.ndarray:
    """One label per entry, in a type that NetCDF can store."""
    if index.nlevels == 1:
        values = np.array(index)
        return values if values.dtype.kind in "iuf" else as_text(index).to_numpy(dtype=object)
    return _joined(index).to_numpy(dtype=object)


def _joined(index: pd.Index) -> pd.Index:
    if index.nlevels == 1:
        return as_text(index)
    # Escaped, so that ("a/b", "c") and ("a", "b/c") stay apart.
    parts = [
        as_text(index.get_level_values(level)).str.replace("\\", "\\\\").str.replace("/", "\\/")
        for level in range(index.nlevels)
    ]
    joined = parts[0]
    for part in parts[1:]:
        joined = joined + "/" + part
    return joined


def membership(persons: pd.DataFrame, names: Sequence[str]) -> pd.Categorical | None:
    """Who shares values on these variables, with categories in order of first appearance."""
    if not names:
        return None
    parts = [variable(persons, name) for name in names]
    codes, levels = pd.factorize(
        parts[0] if len(parts) == 1 else _joined(pd.MultiIndex.from_arrays(parts))
    )
    return pd.Categorical.from_codes(codes, pd.Index(np.asarray(levels)))


def make_index(keys: pd.DataFrame, where: str) -> pd.Index:
    """Turn key columns into an index, refusing blank IDs."""
    for name in keys:
        blank = np.flatnonzero(keys[name].isna())
        if blank.size:
            raise ValueError(
                f"The ID column {name!r} of {where} is blank in {counted(blank.size, 'row')}, "
                f"first in data row {blank[0] + 1}. Give every row an ID, and delete any totals "
                "or remarks below the table."
            )
    return pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])


def require_unique(index: pd.Index, where: str) -> None:
    if index.has_duplicates:
        repeated = index[index.duplicated()].unique().tolist()
        raise ValueError(
            f"Duplicate person IDs in {where}: {listing(repeated)} ({len(repeated):,} in all). "
            "If IDs repeat across countries, schools or waves, give a compound key, as in "
            "person=['country', 'id']; otherwise remove the duplicate rows."
        )


def locate(wanted: pd.Index, among: pd.Index) -> np.ndarray:
    """The position of each wanted ID, or -1. The number 7 matches the text "7"."""
    if wanted.nlevels == among.nlevels == 1 and wanted.dtype == among.dtype:
        return among.get_indexer(wanted)
    return _joined(among).get_indexer(_joined(wanted))


def align(table: pd.DataFrame | pd.Series, index: pd.Index, where: str) -> pd.DataFrame:
    """The rows of `table` for exactly the persons in `index`, without its ID columns."""
    frame = pd.DataFrame(table)
    # A Series holds values, even if it is named like the ID, as the mask `table["ID"] > 9` is.
    ids = ids_in(frame.iloc[:, :0] if isinstance(table, pd.Series) else frame, index, where)
    if ids.names != frame.index.names:
        frame = frame.drop(columns=ids.names, errors="ignore").set_axis(ids)
    require_unique(frame.index, where)
    rows = locate(index, frame.index)
    if (rows < 0).any():
        absent = index[rows < 0].tolist()
        raise ValueError(
            f"There is no row in {where} for {counted(len(absent), 'person')}: "
            f"{listing(map(repr, absent), 5)}. Its IDs look like "
            f"{listing(map(repr, frame.index[:3].tolist()))}. Add the rows (their values may be "
            "blank), or write the IDs alike in both."
        )
    numbered = index.name in (None, DEFAULT_ID) and index.dtype.kind in "iu"
    named = ids.name not in (None, DEFAULT_ID)
    if numbered and named and (rows != index).any() and not are_the_ids(index, ids):
        raise ValueError(
            f"The responses have row numbers, or IDs without a name, but {where} is labelled by "
            f"{listing(ids.names)}. Give the responses their IDs too, with person= or set_index; "
            f"or, if their numbers are those IDs, give {where} rename_axis({DEFAULT_ID!r})."
        )
    return frame.take(rows).set_axis(index)


def updated(persons: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """Replace variables in their places, and append the new ones. Both have the same rows."""
    own, new = persons.columns.tolist(), list(enumerate(added.columns.tolist(), persons.shape[1]))
    replacement = {name: position for position, name in new}
    order = [replacement.get(name, position) for position, name in enumerate(own)]
    order += [position for position, name in new if name not in persons.columns]
    return pd.concat([persons, added], axis=1).take(order, axis=1)


def check_roles(
    persons: pd.DataFrame, weight: str | None, group: str | None, school: Sequence[str]
) -> None:
    """Refuse unusable weights, and persons without a group or school."""
    for role, name in [("weight", weight), ("group", group), *(("school", s) for s in school)]:
        if name is None:
            continue
        values = variable(persons, name)
        bad, problem = values.isna(), "missing"
        if role == "weight" and not bad.any():
            numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
            bad, problem = ~np.isfinite(numbers), "not a finite number (see decimal=)"
            if not bad.any():
                bad, problem = numbers < 0, "negative"
            if not numbers.any():
                raise ValueError(f"Every weight in {name!r} is zero. Name another weight column.")
        if bad.any():
            first = int(bad.argmax())
            raise ValueError(
                f"The {role} {name!r} is {problem} for {counted(bad.sum(), 'person')}, first "
                f"for {persons.index[first : first + 1].tolist()[0]} ({values[first]}). Give "
                f"each person a valid {role}, or leave those persons out of the input."
            )
