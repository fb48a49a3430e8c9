"""The predictors of the latent regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..survey.columns import checked_weights, listing
from ..survey.formulas import (
    Column,
    Numeric,
    evaluate,
    independent_columns,
    is_constant,
    stack,
)


@dataclass(frozen=True, eq=False)
class Covariates:
    """Persons by columns, in the user's units, uncentred and without an intercept.

    `indicator` marks the 0/1 columns, and `notes` says what was filled in or left out.
    """

    values: np.ndarray
    names: tuple[str, ...]
    notes: tuple[str, ...]
    indicator: np.ndarray


def design_matrix(
    persons: pd.DataFrame,
    covariates: str | Sequence[str] | None,
    weights: np.ndarray | None = None,
) -> Covariates:
    """Code a formula, or a list of column names, for every person.

    Missing is the last level of a categorical variable. A missing number takes the weighted
    mean and gets an indicator. Constant and collinear columns are left out, and named.
    """
    weights = person_weights(persons, weights)
    return without_aliases(*formula_columns(persons, covariates, weights), weights)


def person_weights(persons: pd.DataFrame, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return np.ones(len(persons))
    return checked_weights(pd.Series(np.asarray(weights), index=persons.index))


def formula_columns(
    persons: pd.DataFrame, formula: str | Sequence[str] | None, weights: np.ndarray
) -> tuple[list[Column], list[str]]:
    terms = evaluate([] if formula is None else formula, persons)
    notes = [
        f"{factor.name} is missing for {factor.missing.sum():,} of {len(persons):,} persons: "
        + ("mean-filled, with an indicator." if isinstance(factor, Numeric) else "its own level.")
        for factor in terms.factors.values()
        if factor.missing.any()
    ]
    return terms.columns(weights), notes


def without_aliases(columns: list[Column], notes: list[str], weights: np.ndarray) -> Covariates:
    values = stack(columns, len(weights))
    names = np.array([each.name for each in columns], dtype=object)
    centred = values[weights > 0]
    constant = is_constant(centred)
    centred -= centred.mean(axis=0)
    centred[:, constant] = 0.0
    keep = independent_columns(centred.T @ centred)
    del centred
    reasons = {"constant": constant, "collinear with earlier columns": ~keep & ~constant}
    left_out = [
        f"Left out as {reason}: {listing(names[which], 50)}."
        for reason, which in reasons.items()
        if which.any()
    ]
    return Covariates(
        values=values if keep.all() else np.ascontiguousarray(values[:, keep]),
        names=tuple(names[keep]),
        notes=(*notes, *left_out),
        indicator=np.array([each.indicator for each in columns], dtype=bool)[keep],
    )
