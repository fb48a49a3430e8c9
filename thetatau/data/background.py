"""Conditioning as the assessment programmes do it: many background variables, few columns."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._messages import listing
from ..survey.columns import column, level_codes, plain_name
from ..survey.formulas import MAX_COLUMNS, Column, as_factor, is_constant, row_blocks
from ..survey.plausible import PLAUSIBLE_NAME

MAX_CONTRASTS = 6_000
# Text with more values than this is taken for free text, unless it is asked for by name.
MAX_SWEPT_LEVELS = 100
# Standardised, a rarer answer would get a component to itself, whose effect is unbounded if its
# few students got everything wrong.
MIN_STUDENTS = 10
NOT_BACKGROUND = {
    "IDs": re.compile(
        r"(\w+[_.])?ID|ID[_.]\w+|ID(STUD|SCHOOL|CLASS|BOOK|CNTRY|GRADER?|POP|TEACH|LINK|STRAT[EI])"
        r"|\w*(STU|STD|STUD|STUDENT|SCH|SCHOOL|CLASS|BOOK|CNTRY|TCH|PERSON|SEQ)ID"
    ),
    "weights": re.compile(r"W|W_\w+|\w*WGT\w*|\w*WEIGHTS?_?\d*|\w*WT_?\d*"),
    "design columns": re.compile(
        r"JK\w+|STRAT(UM|A)|PSU|CLUSTER|UNIT|WVARSTRR|VAR(STRAT|UNIT)|REPGRP\d|VE(METHODN?|NREPS)"
        r"|VEFAYFAC"
    ),
    "plausible values and scores": re.compile(
        rf"{PLAUSIBLE_NAME.pattern}|[AB]SD[MSR]LOWP|THETA(_SE)?|TAU(_SE)?"
    ),
}


@dataclass(frozen=True)
class Conditioning:
    """A recipe for covariates, made by `conditioning`."""

    variables: tuple[str, ...] | None = None
    keep: str | tuple[str, ...] | None = None
    variance: float = 0.9
    max_per_student: float = 0.05
    school: bool | str = True
    exclude: tuple[str, ...] = ()
    max_levels: int = 12


def conditioning(
    variables: Sequence[str] | None = None,
    *,
    keep: str | Sequence[str] | None = None,
    variance: float = 0.9,
    max_per_student: float = 0.05,
    school: bool | str = True,
    exclude: Sequence[str] = (),
    max_levels: int = 12,
) -> Conditioning:
    """Describe a conditioning model, to pass to a model as `covariates=`.

    `keep`, a formula or list of columns, enters as it is; put the groups you will report there.
    `variables` are contrast-coded, with missing as a level, and reduced to the principal
    components that explain the share `variance`, at most `max_per_student` times the number of
    students. A number with at most `max_levels` values counts as categorical.

    By default `variables` are all person variables but IDs, weights, design columns, plausible
    values and those in `exclude`. `school` adds the schoolmates' mean score where the data have
    schools; it may name the school column.
    """
    for name, share in {"variance": variance, "max_per_student": max_per_student}.items():
        if not 0 < share <= 1:
            raise ValueError(f"{name} is a share above 0 and at most 1; found {share!r}.")
    if isinstance(variables, str):
        raise ValueError("variables is a list of column names; a formula goes in keep=.")
    return Conditioning(
        None if variables is None else tuple(variables),
        keep if keep is None or isinstance(keep, str) else tuple(keep),
        variance,
        max_per_student,
        school,
        (exclude,) if isinstance(exclude, str) else tuple(exclude),
        max_levels,
    )


def background_variables(
    persons: pd.DataFrame, recipe: Conditioning, used: set[str], weights: np.ndarray
) -> tuple[list[Hashable], list[str]]:
    """Choose the variables to reduce, other than those `used`, and say which were passed over."""
    passed = {plain_name(name) for name in used}
    passed |= {plain_name(column(persons, name).name) for name in recipe.exclude}
    if recipe.variables is not None:
        named = dict.fromkeys(column(persons, name).name for name in recipe.variables)
        return [name for name in named if plain_name(name) not in passed], []
    replicates = _replicate_weights(persons, weights)
    by_kind = defaultdict(list)
    for name in persons.columns:
        if plain_name(name) not in passed:
            by_kind["weights" if name in replicates else _kind(column(persons, name))].append(name)
    chosen = by_kind.pop("background", [])
    return chosen, [f"Not conditioned on, as {k}: {listing(v, 20)}." for k, v in by_kind.items()]


def _kind(values: pd.Series) -> str:
    for kind, pattern in NOT_BACKGROUND.items():
        if pattern.fullmatch(plain_name(values.name)):
            return kind
    if values.dtype.kind in "mM":
        return "dates or free text"
    if pd.api.types.is_numeric_dtype(values):
        numbered = len(values) > 50 and (values % 1 == 0).all() and values.is_unique
        return "IDs" if numbered else "background"
    many = len(level_codes(values)[1]) > min(MAX_SWEPT_LEVELS, max(20, len(values) / 2))
    return "dates or free text" if many else "background"


def _replicate_weights(persons: pd.DataFrame, weights: np.ndarray) -> set[Hashable]:
    """Find numbered series of columns that average to the weight, whatever they are called."""
    series = defaultdict(list)
    for name in persons.select_dtypes("number").columns:
        series[re.sub(r"\d+", "#", str(name))].append(name)
    found = set()
    for names in series.values():
        if len(names) >= 10:
            average = persons[names].mean(axis=1).to_numpy(float, na_value=np.nan)
            if np.isclose(average, weights, rtol=0.1).mean() > 0.95:
                found.update(names)
    return found


def principal_components(
    persons: pd.DataFrame, names: Sequence[Hashable], recipe: Conditioning, weights: np.ndarray
) -> tuple[list[Column], list[str]]:
    """Reduce the weighted correlations of the contrasts. Components have mean 0 and SD 1."""
    contrasts = _contrasts(persons, names, recipe.max_levels, weights)
    varied = len(contrasts)
    counted = weights > 0
    contrasts = [each for each in contrasts if not _is_rare(each[counted])]
    rare = varied - len(contrasts)
    notes = [f"Left out for setting apart fewer than {MIN_STUDENTS} students: {rare:,} contrasts."]
    notes *= bool(rare)
    if not contrasts:
        none = ["No background variable varies, so there are no components."] * bool(names)
        return [], none + notes
    shares = weights / weights.sum()
    means = np.array([shares @ each for each in contrasts])
    covariance = np.zeros((len(contrasts), len(contrasts)))
    for rows, block in _blocks(contrasts, means):
        block *= np.sqrt(shares[rows])
        covariance += block @ block.T
    scale = np.sqrt(np.diag(covariance))
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    eigenvalues, vectors = eigenvalues[::-1], vectors[:, ::-1]

    explained = eigenvalues.clip(0).cumsum() / eigenvalues.clip(0).sum()
    wanted = int(np.searchsorted(explained, recipe.variance - 1e-9)) + 1
    cap = int(recipe.max_per_student * np.count_nonzero(weights) + 1e-9)
    count = min(wanted, cap, MAX_COLUMNS)
    vectors = vectors[:, :count]
    # An eigenvector's sign is arbitrary; fix it by its first clear loading.
    vectors = vectors * np.sign(vectors[(np.abs(vectors) > 1e-6).argmax(axis=0), range(count)])
    loadings = vectors / scale[:, None] / np.sqrt(eigenvalues[:count])
    scores = np.empty((count, len(weights)))
    for rows, block in _blocks(contrasts, means):
        scores[:, rows] = loadings.T @ block
    note = (
        f"{count:,} principal components hold {explained[count - 1] if count else 0:.1%} of the "
        f"variance of {len(contrasts):,} contrasts from {len(names):,} variables"
    )
    note += (
        f" ({wanted:,} would reach {recipe.variance:.0%}, past the cap)." if count < wanted else "."
    )
    return [Column(f"PC{k}", score, False) for k, score in enumerate(scores, 1)], [note, *notes]


def _is_rare(values: np.ndarray) -> bool:
    # If so few differ, the usual value is the median of any twice as many.
    usual = np.median(values[: 2 * MIN_STUDENTS + 1].astype(float))
    return int(np.count_nonzero(values != usual)) < MIN_STUDENTS


def _contrasts(
    persons: pd.DataFrame, names: Sequence[Hashable], max_levels: int, weights: np.ndarray
) -> list[np.ndarray]:
    factors = []
    for name in names:
        values = column(persons, name)
        factors.append(as_factor(str(name), values, categorical=values.nunique() <= max_levels))
    widths = [factor.width(full=False) for factor in factors]
    if sum(widths) > MAX_CONTRASTS:
        raise ValueError(
            f"The background variables make {sum(widths):,} contrasts, {max(widths):,} of them "
            f"from {names[int(np.argmax(widths))]}; the limit is {MAX_CONTRASTS:,}. "
            "Name fewer in variables=, or merge levels."
        )
    counted = weights > 0
    coded = (each.values for factor in factors for each in factor.columns(weights, full=False))
    return [values for values in coded if not is_constant(values[counted].astype(float))]


def _blocks(contrasts: list[np.ndarray], means: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield centred contrasts by persons, a few thousand persons at a time."""
    for rows in row_blocks(len(contrasts[0])):
        block = np.array([each[rows] for each in contrasts], dtype=float)
        block -= means[:, None]
        yield rows, block
