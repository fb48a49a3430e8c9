"""The rotation of a model in which every time loads on θ as well as on τ.

Adding any multiple of θ to τ leaves such a model's likelihood as it is. The rotation picks the
unit-variance combination that explains most of the variance of the log times (after Bolsinova and
Tijmstra, 2018), read as the leading eigenvector of the standardised loadings' cross-product.
"""

from typing import NamedTuple

import numpy as np

from ..likelihood import unpack
from ..likelihood.layout import CROSS_LOADING, INTENSITY, SPEED_LOADING
from .description import Description

REPORTED = ("rho", "time_discrimination", "cross_loading")


class Rotation(NamedTuple):
    """By draw and group, and the last three by item. The new τ is (τ + shear θ − origin) / unit."""

    shear: np.ndarray
    origin: np.ndarray
    unit: np.ndarray
    rho: np.ndarray
    time_intensity: np.ndarray
    time_discrimination: np.ndarray
    cross_loading: np.ndarray


def is_rotatable(description: Description) -> bool:
    """Whether every timed item has a cross-loading, and none a residual correlation."""
    blocks = description.blocks
    if "cross_loading" not in blocks or "residual_correlation" in blocks:
        return False
    return bool((blocks["cross_loading"].present | (description.coverage.times == 0)).all())


def rotate(description: Description, flats: np.ndarray) -> Rotation:
    """Rotate the kernels' vectors, given in rows. What a group has no times for is NaN."""
    place = unpack(np.arange(flats.shape[1]), description.observations.sizes)
    intensity, loading, cross = (
        flats[:, place.items[row].reshape(description.item_sets, -1)]
        for row in (INTENSITY, SPEED_LOADING, CROSS_LOADING)
    )
    mean, speed_mean, effect, residual, speed_variance = (flats[:, at] for at in place.population)

    # The moments of θ and τ over everyone, whatever their covariates. Those allow one group only.
    direct, on_speed = (flats[:, at] for at in place.coefficients)
    on_ability = direct + effect[:, :1] * on_speed

    def explained(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first @ description.covariance * second).sum(axis=1, keepdims=True)

    sd = np.sqrt(residual + effect**2 * speed_variance + explained(on_ability, on_ability))
    shared = (effect * speed_variance + explained(on_ability, on_speed)) / sd
    own = np.sqrt(np.maximum(speed_variance + explained(on_speed, on_speed) - shared**2, 0))

    # How much faster each item gets per SD of θ, and per SD of the rest of τ.
    first = loading * shared[..., None] - cross * sd[..., None]
    second = loading * own[..., None]
    angle = np.arctan2(2 * (first * second).sum(axis=-1), (second**2 - first**2).sum(axis=-1)) / 2
    angle = np.where(description.coverage.times.any(axis=1), angle, np.nan)
    rho, unit = np.sin(angle), own / np.cos(angle)
    shear = (unit * rho - shared) / sd
    origin = speed_mean + shear * mean

    blocks = description.blocks
    loading = np.where(blocks["time_discrimination"].present, loading, np.nan)
    intensity = np.where(blocks["time_intensity"].present, intensity, np.nan)
    return Rotation(
        shear,
        origin,
        unit,
        rho,
        intensity - origin[..., None] * loading,
        unit[..., None] * loading,
        cross + shear[..., None] * loading,
    )


def labelled(description: Description, values: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """A part of a rotation with its dimensions, and without that of groups that are pooled."""
    dims = ("group", "item")[: values.ndim - 1]
    return (dims[1:], values[:, 0]) if description.groups is None else (dims, values)
