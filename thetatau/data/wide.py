"""Tables and arrays with one row per person."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from . import people
from .assembly import Assembly, Columns, Roles, choose_variables, join_persons, present
from .columns import Names, Pair, Spec, is_pattern, pair_columns, pair_lists, recogniser
from .limits import require_within_limit
from .record import Log
from .responses import Responses
from .tables import Dialect, FrameTable, Source, Table, open_table
from .timing import Clock
from .values import Decoder


def read_wide(
    source: Source,
    scores: Spec,
    times: Spec = None,
    *,
    person: Columns = None,
    time_unit: str | None = None,
    persons: Source | None = None,
    weight: str | None = None,
    group: str | None = None,
    school: Columns = None,
    design: Any = None,
    items: Sequence[str] | None = None,
    variables: Columns = None,
    missing_scores: Any = None,
    missing_times: Any = None,
    max_score: int | None = None,
    max_time: float | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Responses:
    """Read a table with one row per person.

    Parameters
    ----------
    source
        A DataFrame, or a CSV (also .gz, .bz2, .xz), xlsx, Parquet, SPSS, Stata or SAS file.
    scores, times
        A pattern such as ``"y_{item}"``, a list of columns, or ``{item: column}``.
    person
        The ID column, or several for a compound key. By default a DataFrame's index, or a
        file's row numbers from 0.
    time_unit
        ``"s"`` (the default), ``"ms"``, ``"min"`` or ``"log_s"``.
    persons
        A second table of person variables, matched by ID.
    weight, group, school
        Person variables with those meanings. `school` may be several columns.
    design
        A survey design, or a function that makes one from the person variables.
    items, variables
        The items and the person variables to keep. By default, all.
    missing_scores, missing_times
        Codes for missing. For scores, a mapping such as ``{9: 0, 6: None}`` also recodes.
    max_score, max_time
        The highest true score and time (in `time_unit`). Values up to them are never taken for
        codes, and values above them are an error.
    separator, decimal, encoding, sheet
        How the file is written, where it does not show that itself. The default is UTF-8.
    """
    roles, assembly = Roles(weight, group, school, design), Assembly(Clock(time_unit, max_time))
    dialect, log = Dialect(separator, decimal, encoding, sheet), assembly.log
    table = open_table(source, recogniser(scores, times, person, roles.columns), dialect)
    key = [table.names.find(name, "person") for name in people.as_list(person)]
    own_index = table.index if isinstance(table, FrameTable) and not key else None
    levels = map(str, table.levels) if isinstance(table, FrameTable) and not key else ()
    used = {*key, *levels}

    taken = {*used, *present(table, [*roles.columns, *people.as_list(variables)])}
    taken.update(name for name in table.columns if name.startswith("Unnamed: "))
    pairs = pair_columns(table.names, scores, times, taken, log)
    used.update(name for pair in pairs for name in (pair.score, pair.time) if name is not None)
    if items is not None:
        by_item = {pair.item: pair for pair in pairs}
        known = Names(by_item, table.where, "item")
        chosen = dict.fromkeys(known.find(item, "items") for item in people.as_list(items))
        pairs = [by_item[item] for item in chosen]
    require_within_limit("items", len(pairs))
    kept = choose_variables(table, used, variables, roles)
    measured = [name for pair in pairs for name in (pair.score, pair.time) if name is not None]
    labels = [*key, *present(table, roles.labels)]
    frame = table.read([*key, *measured, *kept], labels=labels)
    log.notes += table.notes

    if key:
        index = people.make_index(frame[key], table.where)
    else:
        index = pd.RangeIndex(len(frame)) if own_index is None else own_index
    index = _checked(index, table.where)
    decoder = Decoder(table, log, missing_scores, missing_times, max_score)
    if is_pattern(scores):
        _refuse_total(frame, pairs)
    _add_items(assembly, decoder, frame, frame, pairs)
    own = table.variables(frame[kept]).set_axis(index)
    return assembly.finish(join_persons(own, persons, variables, roles, dialect, log), roles)


def _checked(index: pd.Index, where: str) -> pd.Index:
    people.make_index(index.to_frame(index=False), where)
    people.require_unique(index, where)
    return index.rename("person") if index.names == [None] else index


def _add_items(
    assembly: Assembly,
    decoder: Decoder,
    scores: pd.DataFrame,
    times: pd.DataFrame,
    pairs: list[Pair],
) -> None:
    rows = np.arange(len(scores))
    for item, score_column, time_column in pairs:
        score = decoder.scores(item, score_column, scores[score_column], f"column {score_column!r}")
        time, place = None, f"column {time_column!r}"
        if time_column is not None:
            time = decoder.times(item, time_column, times[time_column], place)
        assembly.add(item, rows, score, time, place)
    decoder.finish()


def _refuse_total(frame: pd.DataFrame, pairs: list[Pair]) -> None:
    """A pattern such as "y_{item}" also fits y_total, which would pass for a graded item."""
    head = frame.head(1000)[[pair.score for pair in pairs]].select_dtypes("number").astype(float)
    totals = head.sum(axis=1)
    if head.shape[1] > 3 and totals.nunique() > 3:
        is_total = head.mul(2).eq(totals, axis=0).all()
        if is_total.any():
            raise ValueError(
                f"Column {is_total.idxmax()!r} fits scores=, but is the sum of the other items. "
                "Remove it, or name the items to keep in items=."
            )


def from_arrays(
    scores: Any,
    times: Any = None,
    *,
    persons: Any = None,
    items: Sequence[Any] | None = None,
    weight: Any = None,
    group: Any = None,
    school: Any = None,
    design: Any = None,
    time_unit: str | None = None,
    missing_scores: Any = None,
    missing_times: Any = None,
    max_score: int | None = None,
    max_time: float | None = None,
) -> Responses:
    """Build data from person by item arrays or DataFrames, with NaN for missing.

    Whatever has labels is aligned by them, and anything else by position. `persons` is a
    DataFrame of person variables, or the IDs. `items` names the columns, by default "1", "2", …
    `weight`, `group` and `school` are columns of `persons`, or one value per person. The other
    arguments are as in `read_wide`.
    """
    assembly = Assembly(Clock(time_unit, max_time))
    labelled = isinstance(scores, pd.DataFrame)
    score_frame = _matrix(scores, "scores")
    variables = _person_variables(persons, score_frame.index, labelled)
    names = score_frame.columns.tolist() if items is None else people.as_text(items).tolist()
    if len(names) != score_frame.shape[1] or len(set(names)) < len(names):
        raise ValueError(
            f"There are {score_frame.shape[1]} columns of scores and {len(set(names))} distinct "
            "item names. Give each column a name of its own."
        )
    time_frame, partner = pd.DataFrame(), dict[str, str]()
    if times is not None:
        by_label = labelled and isinstance(times, pd.DataFrame)
        time_frame, partner = _times_for(
            score_frame, _matrix(times, "times"), by_label, assembly.log
        )
    pairs = [
        Pair(item, column, partner.get(column))
        for item, column in zip(names, score_frame.columns, strict=True)
    ]
    decoder = Decoder(
        Table("the input", []), assembly.log, missing_scores, missing_times, max_score
    )
    _add_items(assembly, decoder, score_frame, time_frame, pairs)

    named = {}
    for role, given in {"weight": weight, "group": group, "school": school}.items():
        columns = role == "school" and isinstance(given, list) and len(given) != len(variables)
        if given is None or isinstance(given, str) or columns:
            named[role] = given
        else:
            variables[role], named[role] = _per_person(given, variables.index, labelled, role), role
    return assembly.finish(variables, Roles(**named, design=design))


def _matrix(values: Any, argument: str) -> pd.DataFrame:
    shape = np.shape(values)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"{argument} must be a person by item table, but its shape is {shape}.")
    require_within_limit("persons", shape[0])
    require_within_limit("items", shape[1])
    if isinstance(values, pd.DataFrame):
        return values.set_axis(people.as_text(values.columns.to_flat_index()), axis=1)
    return pd.DataFrame(values, columns=[str(k + 1) for k in range(shape[1])], copy=False)


def _times_for(
    scores: pd.DataFrame, times: pd.DataFrame, by_label: bool, log: Log
) -> tuple[pd.DataFrame, dict[str, str]]:
    if len(times) != len(scores) or (not by_label and times.shape != scores.shape):
        raise ValueError(
            f"scores has shape {scores.shape} and times {times.shape}. Both must be person by "
            "item, with NaN for missing."
        )
    if not by_label:
        return times.set_axis(scores.columns, axis=1), {name: name for name in scores.columns}
    partner = pair_lists(scores.columns.tolist(), times.columns.tolist(), log)
    return people.align(times, scores.index, "times"), partner


def _person_variables(persons: Any, index: pd.Index, labelled: bool) -> pd.DataFrame:
    if persons is None:
        frame = pd.DataFrame(index=index)
    elif not isinstance(persons, pd.DataFrame):
        frame = pd.DataFrame(index=persons if isinstance(persons, pd.Index) else pd.Index(persons))
    else:
        require_within_limit("person variables", persons.shape[1])
        # Scores under bare row numbers take their IDs from `persons`, unless those are the same.
        numbered = index.equals(pd.RangeIndex(len(index))) and index.name is None
        by_label = labelled and (not numbered or index.isin(persons.index).all())
        frame = people.align(persons, index, "persons") if by_label else persons
    if len(frame) != len(index):
        raise ValueError(f"persons has {len(frame):,} entries for {len(index):,} rows of scores.")
    return frame.set_axis(_checked(frame.index, "the input"))


def _per_person(values: Any, index: pd.Index, labelled: bool, role: str) -> Any:
    if isinstance(values, pd.Series) and (labelled or not isinstance(values.index, pd.RangeIndex)):
        return people.align(values.to_frame(), index, role).iloc[:, 0]
    if np.shape(values) != (len(index),):
        raise ValueError(
            f"{role} must be a column's name or one value for each of {len(index):,} persons, "
            f"but its shape is {np.shape(values)}."
        )
    return pd.Index(values).array
