"""Weighted linear regression of plausible values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from .columns import find_name
from .design import Design
from .domains import VANISHED, Domain, Grouping, domains, grouping
from .formulas import evaluate, independent_columns, is_constant, stack
from .plausible import Values, by_person
from .pooling import Row, pooled

# Replicates times terms squared: the cross-products that are held at once.
MAX_CELLS = 100_000_000


def regression(
    values: Values,
    formula: str | Sequence[str],
    design: Design,
    by: Grouping = None,
    *,
    missing: str = "omit",
) -> pd.DataFrame:
    """Regress the values on a formula over the design's columns, such as "C(sex) + books".

    Persons who lack a predictor are left out and counted in `n_missing`; `missing="indicator"`
    keeps them, with a term of their own. A term that is constant or collinear is NaN.
    """
    if missing not in ("omit", "indicator"):
        raise ValueError(f'missing is "omit" or "indicator", not {missing!r}.')
    keys, persons = grouping(design, by), design.persons
    draws = by_person(values, persons)
    present = ~np.isnan(draws[:, 0])
    formula = _predictors(formula, values, persons)
    terms = evaluate(formula, persons[present])
    incomplete = np.any([factor.missing for factor in terms.factors.values()], axis=0)
    if missing == "omit" and incomplete.any():
        present[present] = ~incomplete
        terms = evaluate(formula, persons[present]) if present.any() else terms
    groups = domains(design, keys, present)
    columns = terms.columns(design.weights.to_numpy()[present]) if present.any() else []
    names = ["Intercept"] * terms.intercept + [each.name for each in columns]
    if not names:
        raise ValueError(f"The formula {formula!r} has no terms.")
    predictors, position = stack(columns, present.sum()), present.cumsum() - 1

    rows = []
    for domain in groups:
        x, y = predictors[position[domain.rows]], draws[domain.rows]
        rows += [
            Row((*domain.label, name), estimates, variances, len(y), domain.n_missing)
            for name, estimates, variances in zip(
                names, *_coefficients(domain, x, y, terms.intercept), strict=True
            )
        ]
    return pooled(rows, [*(key.name for key in keys), "term"], design.df, test=True)


def _predictors(
    formula: str | Sequence[str], values: Values, persons: pd.DataFrame
) -> str | Sequence[str]:
    """Allow "score ~ x", where the left side only stands for the values."""
    if not isinstance(formula, str):
        return formula
    left, tilde, right = formula.partition("~")
    if not tilde or not left.strip().isidentifier():
        return formula
    named = isinstance(values, str) and values == left.strip()
    if find_name(persons, left.strip()) is not None and not named:
        raise ValueError(
            f"The outcome is the first argument, not {left.strip()}. Write the predictors only: "
            f"{right.strip()!r}."
        )
    return right


def _coefficients(
    domain: Domain, x: np.ndarray, y: np.ndarray, intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return terms by plausible values: the coefficients, and their sampling variances."""
    estimates = np.full((x.shape[1] + intercept, y.shape[1]), np.nan)
    variances, weights = estimates.copy(), domain.weights
    if not weights.any():
        return estimates, variances
    lonely = [False] * intercept + [domain.in_one_cluster(each != 0) for each in x.T]
    uncentre = np.eye(len(estimates))
    if intercept:
        uncentre[0, 1:] = -weights @ x / weights.sum()
        x = np.column_stack([np.ones(len(x)), (x + uncentre[0, 1:]) * ~is_constant(x[weights > 0])])
    cross_product = x.T @ (x * weights[:, None])
    keep = independent_columns(cross_product)
    if not keep.any():
        return estimates, variances
    # In coordinates z with z′Wz = I, every replicate's system is well conditioned.
    factor = np.linalg.cholesky(cross_product[np.ix_(keep, keep)])
    whiten = solve_triangular(factor, np.eye(len(factor)), lower=True).T
    z, to_terms = x[:, keep] @ whiten, uncentre[np.ix_(keep, keep)] @ whiten
    fitted = z.T @ (y * weights[:, None])
    residuals = y - z @ fitted
    changes = np.stack(
        [domain.scheme.shifts(each[:, None] * residuals, weights) for each in z.T], 1
    )
    changes = to_terms @ changes if domain.linearised else _refit(domain, z, changes, to_terms)
    estimates[keep], variances[keep] = to_terms @ fitted, domain.variance(changes)
    variances[np.array(lonely)] = np.nan
    return estimates, variances


def _refit(domain: Domain, z: np.ndarray, scores: np.ndarray, to_terms: np.ndarray) -> np.ndarray:
    """Solve each replicate exactly. A term that a replicate cannot estimate becomes NaN."""
    replicates, size = len(scores), z.shape[1]
    if replicates * size**2 > MAX_CELLS:
        raise ValueError(
            f"{size:,} terms are too many for {replicates:,} replicates; the limit is "
            f"{int((MAX_CELLS / replicates) ** 0.5):,}. Use fewer, or strata_and_clusters."
        )
    systems = np.tile(np.eye(size), (replicates, 1, 1))
    for row in range(size):
        products = z[:, : row + 1] * z[:, row, None]
        systems[:, row, : row + 1] += domain.scheme.shifts(products, domain.weights)
    eigenvalues, vectors = np.linalg.eigh(systems, UPLO="L")
    lost = eigenvalues < VANISHED
    loadings = to_terms @ vectors
    changes = loadings @ (vectors.mT @ scores / np.where(lost, np.inf, eigenvalues)[:, :, None])
    undetermined = (loadings**2 * lost[:, None, :]).sum(axis=2) > 1e-12 * (to_terms**2).sum(axis=1)
    changes[undetermined] = np.nan
    return changes
