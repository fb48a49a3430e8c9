"""From a formula to named columns, with nobody dropped.

formulaic parses the formula and supplies its transforms and contrasts. Its own model matrices
either drop incomplete rows or code a missing category as the reference, so we build ours.
"""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .columns import (
    column,
    find_name,
    is_missing,
    level_codes,
    level_name,
    require_all,
    unknown_name,
)

MAX_COLUMNS = 2_000
# A column is aliased when earlier ones leave less than this share of its variance.
ALIAS_TOLERANCE = 1e-10
HANDLES_MISSING = {"fillna", "isna", "notna", "isnull", "notnull", "isnan", "nan_to_num"}


@dataclass(frozen=True)
class Column:
    name: str
    values: np.ndarray
    indicator: bool


@dataclass(frozen=True)
class Numeric:
    """An evaluated numeric factor: one column, or several for a spline or polynomial."""

    name: str
    source: str
    values: pd.DataFrame
    missing: np.ndarray

    def width(self, full: bool) -> int:
        return self.values.shape[1] + int(self.missing.any())

    def columns(self, weights: np.ndarray, full: bool) -> list[Column]:
        seen = weights * ~self.missing
        found = []
        for key, part in self.values.items():
            values = np.where(self.missing, 0.0, part.to_numpy())
            indicator = not self.missing.any() and bool(((values == 0) | (values == 1)).all())
            values[self.missing] = seen @ values / seen.sum() if seen.any() else 0.0
            name = self.name if self.values.shape[1] == 1 else f"{self.name}[{key}]"
            found.append(Column(name, values, indicator))
        if self.missing.any():
            found.append(Column(f"{self.source}[missing]", self.missing, True))
        return found


@dataclass(frozen=True)
class Categorical:
    name: str
    codes: np.ndarray
    levels: list[Any]
    contrasts: Any = None

    @cached_property
    def missing(self) -> np.ndarray:
        return self.codes < 0

    def width(self, full: bool) -> int:
        return len(self.levels) - (not full) + int(self.missing.any())

    def columns(self, weights: np.ndarray, full: bool) -> list[Column]:
        if self.contrasts is not None and not full:
            coding = self.contrasts.get_coding_matrix(self.levels, reduced_rank=True)
            found = [
                Column(
                    f"{self.name}[{level_name(key)}]",
                    np.append(part.to_numpy(float), 0.0)[self.codes],
                    bool(part.isin([0, 1]).all()),
                )
                for key, part in coding.items()
            ]
        else:
            counted = self.codes[(weights > 0) & ~self.missing]
            reference = counted.min() if counted.size and not full else None
            found = [
                Column(f"{self.name}[{level_name(level)}]", self.codes == code, True)
                for code, level in enumerate(self.levels)
                if code != reference
            ]
        if self.missing.any():
            label = "no value" if "missing" in self.levels else "missing"
            found.append(Column(f"{self.name}[{label}]", self.missing, True))
        return found


type Factor = Numeric | Categorical
type Term = tuple[str, ...]


@dataclass(frozen=True)
class Terms:
    """A formula evaluated on a table of persons."""

    terms: list[Term]
    factors: dict[str, Factor]
    variables: frozenset[str]
    intercept: bool = True

    def columns(self, weights: np.ndarray) -> list[Column]:
        """Code every term, missing values as an indicator. The intercept is not included."""
        plans = self._plans()
        widths = [math.prod(factor.width(full) for factor, full in plan) for plan in plans]
        if sum(widths) > MAX_COLUMNS:
            widest = ":".join(self.terms[int(np.argmax(widths))])
            raise ValueError(
                f"The formula makes {sum(widths):,} columns, {max(widths):,} of them from "
                f"{widest}; the limit is {MAX_COLUMNS:,}. Merge levels, or reduce many "
                "variables to principal components with conditioning()."
            )
        found: dict[str, Column] = {}
        for plan in plans:
            for parts in product(*(factor.columns(weights, full) for factor, full in plan)):
                name = ":".join(part.name for part in parts)
                values = parts[0].values
                for part in parts[1:]:
                    values = values * part.values
                # x and log(x) share one indicator of missing x.
                if name in found and np.array_equal(found[name].values, values):
                    continue
                while name in found:
                    name += "'"
                found[name] = Column(name, values, all(part.indicator for part in parts))
        return list(found.values())

    def _plans(self) -> list[list[tuple[Factor, bool]]]:
        """As in R, a factor keeps all its levels unless the term without it is in the model."""
        spanned = {frozenset(term) for term in self.terms}
        if self.intercept:
            spanned.add(frozenset())
        plans = []
        for term in self.terms:
            plans.append(
                [(self.factors[key], frozenset(term) - {key} not in spanned) for key in term]
            )
            if all(isinstance(self.factors[key], Categorical) for key in term):
                spanned.add(frozenset())
        return plans


def evaluate(formula: str | Sequence[str], persons: pd.DataFrame) -> Terms:
    """Evaluate a formula's right-hand side, or a list of column names."""
    if not isinstance(formula, str):
        factors = {str(name): as_factor(str(name), column(persons, name)) for name in formula}
        return Terms([(name,) for name in factors], factors, frozenset(factors))
    terms, factors, intercept = [], {}, False
    variables: set[str] = set()
    for term in _parse(formula):
        parts = [part for part in term.factors if part.eval_method.value != "literal"]
        for part in parts:
            if part.expr in factors:
                continue
            if part.eval_method.value == "lookup":
                factors[part.expr] = as_factor(part.expr, column(persons, part.expr))
                variables.add(part.expr)
            else:
                factors[part.expr] = _evaluate_call(part.expr, persons, variables)
        if parts:
            terms.append(tuple(part.expr for part in parts))
        else:
            intercept = True
    return Terms(terms, factors, frozenset(variables), intercept)


def _parse(formula: str) -> Any:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    example = 'Write the predictors only, as in "C(sex) + books", and odd names in `backticks`.'
    try:
        parsed = Formula(formula.strip().removeprefix("~"), _ordering="none")
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"Cannot read the formula {formula!r}: {reason} {example}") from error
    if not isinstance(parsed, SimpleFormula):
        raise ValueError(f"The formula {formula!r} has several parts. {example}")
    return parsed


@dataclass(frozen=True)
class _Marked:
    """What C() returns, with formulaic's arguments."""

    data: Any
    contrasts: Any = None
    levels: Sequence[Any] | None = None


def _evaluate_call(expression: str, persons: pd.DataFrame, variables: set[str]) -> Factor:
    """Evaluate a transform on the persons who have all its inputs, adding those to `variables`."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.code import sanitize_variable_names
    from formulaic.utils.stateful_transforms import stateful_eval

    functions = {**TRANSFORMS, "C": _Marked, "abs": abs, "sqrt": np.sqrt, "pd": pd}
    functions |= {kind.__name__: kind for kind in (int, float, str, bool)}
    aliases: dict[str, str] = {}
    code = sanitize_variable_names(expression, {}, aliases)
    tree = ast.parse(code, mode="eval").body
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    inputs = {}
    for node in nodes:
        if isinstance(node, ast.Name) and node not in called:
            name = aliases.get(node.id, node.id)
            if node.id not in functions or name in persons.columns:
                if find_name(persons, name) is None:
                    raise unknown_name(persons, name)
                inputs[node.id] = column(persons, name).reset_index(drop=True)
                variables.add(name)

    complete = np.ones(len(persons), bool)
    if not HANDLES_MISSING & {node.attr for node in nodes if isinstance(node, ast.Attribute)}:
        for values in inputs.values():
            complete &= ~is_missing(values)
    rows = np.flatnonzero(complete)
    scope = functions | {name: values[complete] for name, values in inputs.items()}
    try:
        with np.errstate(all="ignore"):
            result = stateful_eval(code, scope, None, {}, None)
        data = result.data if isinstance(result, _Marked) else result
        data = getattr(data, "__wrapped__", data)
        table = pd.DataFrame(data).set_axis(rows)
    except Exception as error:
        raise ValueError(f"Cannot evaluate {expression} in the formula: {error}") from error
    table = table.reindex(range(len(persons))).set_axis(persons.index)

    if isinstance(result, _Marked):
        assert isinstance(tree, ast.Call)
        inner = ast.unparse(tree.args[0]) if tree.args else expression
        return _categorical(aliases.get(inner, inner), table.iloc[:, 0], result)
    if table.shape[1] == 1 and pd.api.types.infer_dtype(table.iloc[:, 0]) == "boolean":
        table = table.astype(float)
    if not pd.api.types.is_numeric_dtype(table.iloc[:, 0]):
        return _categorical(expression, table.iloc[:, 0])
    sources = [aliases.get(name, name) for name in inputs]
    return _numeric(expression, sources[0] if len(sources) == 1 else expression, table, ~complete)


def as_factor(name: str, values: pd.Series, categorical: bool = False) -> Factor:
    """Take numbers as numbers, and text or a pandas Categorical as levels."""
    if values.dtype == object:
        values = values.infer_objects()
    if not categorical and pd.api.types.is_numeric_dtype(values):
        return _numeric(name, name, values.to_frame(), is_missing(values))
    if not categorical and not isinstance(values.dtype, pd.CategoricalDtype):
        _refuse_numbers_as_text(name, values)
    return _categorical(name, values)


def _refuse_numbers_as_text(name: str, values: pd.Series) -> None:
    texts = pd.Series(values.dropna().unique()).astype(str)
    numeric = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").notna()
    if numeric.sum() > 20 and numeric.mean() > 0.5:
        example = texts[numeric.idxmin()]
        raise ValueError(
            f"{name} holds {numeric.sum()} different numbers stored as text (one value is "
            f"{example!r}). Convert it with pandas.to_numeric, or write C({name}) if they are "
            "categories."
        )


def _numeric(name: str, source: str, table: pd.DataFrame, missing: np.ndarray) -> Numeric:
    values = table.to_numpy(float, na_value=np.nan)
    require_all(
        np.isfinite(values).all(axis=1) | missing,
        table.index,
        f"{name} is infinite or undefined",
        "Change the transform, or set those values to NaN.",
    )
    return Numeric(name, source, pd.DataFrame(values, columns=table.columns), missing)


def _categorical(name: str, values: pd.Series, marked: _Marked | None = None) -> Categorical:
    codes, levels = level_codes(values)
    if len(levels) > max(50, len(values) / 2):
        raise ValueError(
            f"{name} has {len(levels):,} levels for {len(values):,} persons, so it looks like an "
            "ID or a continuous measure. Leave it out, or use it as a number."
        )
    if marked is None:
        return Categorical(name, codes, levels)
    if marked.levels is not None:
        order = pd.Index(marked.levels).get_indexer(levels)
        if (order < 0).any():
            raise ValueError(f"levels= of C({name}) leaves out {levels[order.argmin()]!r}; add it.")
        codes, levels = np.append(order, -1)[codes], list(marked.levels)
    contrasts = marked.contrasts() if isinstance(marked.contrasts, type) else marked.contrasts
    if contrasts is not None and not hasattr(contrasts, "get_coding_matrix"):
        raise ValueError(
            f"The second argument of C({name}) must be a contrast, such as "
            f"contr.treatment({contrasts!r}) to choose the reference level."
        )
    return Categorical(name, codes, levels, contrasts)


def row_blocks(persons: int) -> Iterator[slice]:
    """A few thousand persons at a time, so that temporary arrays stay small."""
    return (slice(start, start + 2048) for start in range(0, persons, 2048))


def stack(columns: Sequence[Column], persons: int) -> np.ndarray:
    values = np.empty((persons, len(columns)))
    for rows in row_blocks(persons):
        values[rows] = np.transpose([each.values[rows] for each in columns])
    return values


def is_constant(values: np.ndarray) -> np.ndarray:
    """Mark the columns that vary by no more than rounding."""
    low, high = values.min(axis=0), values.max(axis=0)
    return high - low <= 1e-13 * np.maximum(np.abs(low), np.abs(high))


def independent_columns(cross_product: np.ndarray) -> np.ndarray:
    """Mark the columns of X, given X′X, that are no combination of earlier ones.

    A Cholesky factorisation that skips aliased columns. Pivoting would be quicker, but would
    give up the formula's order.
    """
    size = len(cross_product)
    keep = np.zeros(size, bool)
    factor = np.zeros((size, size))
    for position in range(size):
        known = factor[position:, :position] @ factor[position, :position]
        left = cross_product[position:, position] - known
        if left[0] > ALIAS_TOLERANCE * cross_product[position, position]:
            factor[position:, position] = left / np.sqrt(left[0])
            keep[position] = True
    return keep
