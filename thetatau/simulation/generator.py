"""Persons, times and scores from the kernels' parameter vector, on a given pattern of cells."""

from typing import Any

import numpy as np
from scipy import special

from ..likelihood import Observations, unpack
from ..likelihood.layout import (
    CROSS_LOADING,
    DEPENDENCE,
    GUESS,
    INTENSITY,
    PARTIAL_CREDIT,
    PROBIT,
    SLOPE,
    SPEED_LOADING,
    TIME_SD,
)


def draw_population(
    observations: Observations, flat: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """New θ and τ for everyone, given only their groups and covariates."""
    parameters = unpack(flat, observations.sizes)
    mean, speed_mean, effect, residual, speed_variance = parameters.population[
        :, observations.group
    ]
    on_ability, on_speed = parameters.coefficients @ observations.covariates.T
    noise = rng.standard_normal((2, len(mean)))
    faster = on_speed + np.sqrt(speed_variance) * noise[0]
    return mean + on_ability + effect * faster + np.sqrt(residual) * noise[1], speed_mean + faster


def expected_log_time(
    observations: Observations, flat: np.ndarray, theta: Any, tau: Any
) -> np.ndarray:
    """By cell."""
    items, item, person = (
        unpack(flat, observations.sizes).items,
        observations.item,
        observations.person,
    )
    shift = items[CROSS_LOADING, item] * theta[person] - items[SPEED_LOADING, item] * tau[person]
    return items[INTENSITY, item] + shift


def draw_responses(
    observations: Observations, flat: np.ndarray, theta: Any, tau: Any, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """New score ranks and log times by cell, missing where the observed ones are."""
    parameters, item = unpack(flat, observations.sizes), observations.item
    items, start, kind = parameters.items, observations.threshold_start, observations.kind[item]
    residual, own = rng.standard_normal((2, len(item)))
    log_time = expected_log_time(observations, flat, theta, tau) + items[TIME_SD, item] * residual
    eta, pi = items[SLOPE, item] * theta[observations.person], items[DEPENDENCE, item]
    noise = pi * residual + np.sqrt(1 - pi**2) * own
    if (kind != PROBIT).any():
        noise = np.where(kind == PROBIT, noise, rng.logistic(size=len(item)))

    # Graded: count the thresholds passed. Partial credit: the highest logit plus Gumbel noise.
    counts, category = np.diff(start)[item], np.zeros(len(item), np.int64)
    stepwise = np.flatnonzero(kind == PARTIAL_CREDIT)
    logit, best, rank = np.zeros(len(stepwise)), rng.gumbel(size=len(stepwise)), category[stepwise]
    for step in range(counts.max()):
        exists = step < counts
        position = np.where(exists, start[item] + step, 0)
        b = parameters.thresholds[position]
        category += exists & (eta + noise + b > 0)
        logit += eta[stepwise] * observations.score_step[position[stepwise]] + b[stepwise]
        contender = np.where(exists[stepwise], logit + rng.gumbel(size=len(stepwise)), -np.inf)
        rank, best = np.where(contender > best, step + 1, rank), np.maximum(contender, best)
    category[stepwise] = rank
    if items[GUESS].any():
        category[rng.random(len(item)) < items[GUESS, item]] = 1
    return (
        np.where(observations.category >= 0, category, -1),
        np.where(np.isnan(observations.log_time), np.nan, log_time),
    )


def draw_latent_responses(
    observations: Observations, flat: np.ndarray, theta: Any, tau: Any, rng: np.random.Generator
) -> np.ndarray:
    """x* for each scored cell of graded items, given its observed score and time."""
    parameters, scored = unpack(flat, observations.sizes), observations.category >= 0
    items, start = parameters.items, observations.threshold_start
    item, category = observations.item[scored], observations.category[scored]
    late = (observations.log_time - expected_log_time(observations, flat, theta, tau))[scored]
    pi = np.where(np.isnan(late), 0.0, items[DEPENDENCE, item])
    mean = items[SLOPE, item] * theta[observations.person[scored]]
    mean, sd = mean + pi * np.nan_to_num(late) / items[TIME_SD, item], np.sqrt(1 - pi**2)

    above, cuts = start[item] + category, np.append(-parameters.thresholds, 0.0)
    lower = (np.where(category > 0, cuts[above - 1], -np.inf) - mean) / sd
    upper = (np.where(above < start[item + 1], cuts[above], np.inf) - mean) / sd
    # Inverting the distribution function in the left tail, on the log scale, loses no digits.
    side = np.where(lower > -upper, -1.0, 1.0)
    probit = observations.kind[0] == PROBIT
    log_cdf = special.log_ndtr if probit else special.log_expit
    low, high = np.sort(log_cdf(side * np.stack([lower, upper])), axis=0)
    log_share = high + np.log1p(rng.random(len(item)) * np.expm1(low - high))
    quantile = special.ndtri_exp(log_share) if probit else log_share - np.log(-np.expm1(log_share))
    return mean + sd * side * quantile
