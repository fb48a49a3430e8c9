"""The schoolmates' mean score, which lets plausible values keep the differences between schools."""

import numpy as np
from scipy import sparse

from .cells import Cells

# Residual over person variance of an item's share of full credit: the number of items at which
# a test is about half reliable.
HALF_RELIABLE_ITEMS = 4.0


def proficiency(cells: Cells, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a rough score that is comparable across booklets, and its reliability.

    The share of full credit is fitted as item easiness plus a random person effect, so a hard
    booklet costs nothing, even if abler students were routed to it.
    """
    person, item, score = (
        part[cells.has_score] for part in (cells.person, cells.item, cells.score)
    )
    persons, items = len(weights), int(item.max(initial=0)) + 1
    counted = weights[person] > 0
    low, high = np.full(items, np.iinfo(score.dtype).max, score.dtype), np.zeros(items, score.dtype)
    np.minimum.at(low, item[counted], score[counted])
    np.maximum.at(high, item[counted], score[counted])
    useful = (high > low)[item]
    person, item = person[useful], item[useful]
    credit = (score[useful] - low[item]) / (high - low)[item]

    answered = np.bincount(person, minlength=persons)
    seen = sparse.csr_array(
        (np.ones(len(item)), item, np.r_[0, answered.cumsum()]), (persons, items)
    )
    person_total = np.bincount(person, credit, persons)
    item_total = np.bincount(item, credit * weights[person], items)
    item_weight = np.maximum(seen.T @ weights, np.finfo(float).tiny)
    effect = np.zeros(persons)
    for _ in range(100):
        easiness = (item_total - seen.T @ (weights * effect)) / item_weight
        previous, effect = (
            effect,
            (person_total - seen @ easiness) / (answered + HALF_RELIABLE_ITEMS),
        )
        # The common level is the slowest to converge, and is known to be zero.
        effect -= (answered > 0) * (weights @ effect) / (weights @ (answered > 0) or 1)
        if np.abs(effect - previous).max() < 1e-6:
            break
    reliability = answered / (answered + HALF_RELIABLE_ITEMS)
    return effect / np.where(answered > 0, reliability, 1), reliability


def schoolmates_mean(cells: Cells, schools: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Predict each student's score from the others in the school, in student SDs.

    The student's own answers are left out, or they would count twice. The mean of few
    schoolmates is shrunk as a random school effect would be, so that one slope suits schools
    of every size; with no schoolmates, or no school (code −1), it is the overall mean, 0.
    """
    score, reliability = proficiency(cells, weights)
    weight = weights / weights.mean() * reliability
    if not weight.any():
        return np.zeros(len(score))
    score = score - np.average(score, weights=weight)
    variance = np.average(score**2, weights=weight)
    if variance < 1e-20:
        return np.zeros(len(score))

    def over_schoolmates(values: np.ndarray) -> np.ndarray:
        return np.bincount(schools + 1, values)[schools + 1] - values

    known = (schools >= 0) & (over_schoolmates(1.0 * (weight > 0)) > 0)
    total = np.where(known, over_schoolmates(weight), 1)
    mean = np.where(known, over_schoolmates(weight * score) / total, 0)
    effective_size = total**2 / np.maximum(over_schoolmates(weight**2), 1e-12 * total**2)
    between = (weight * known) @ (score * mean) / (weight @ known or 1)
    intraclass = np.clip(between / variance, 0.02, 0.98)
    shrinkage = intraclass / (intraclass + (1 - intraclass) / effective_size)
    return shrinkage * mean / np.sqrt(variance)
