"""Whether each item's mean score rises with the rest of the test as the model says."""

from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from .._messages import listing
from . import judging
from .check import Check, deferred_plot
from .item_points import replicated_curves
from .replicates import FEWEST, Options, Settings, Subject, pseudo_inverse

_SMALL_RMSD = 0.05


def item_fit(
    fit: xr.DataTree, *, seed: int | np.random.Generator | None = None, **options: Unpack[Options]
) -> Check:
    """Compare each item's mean score with its prediction, at six levels of the rest score.

    `rmsd` is the root mean square gap as a share of the item's range of scores, and
    `rmsd_expected` its typical size in the replicates. Options: `dependence`.
    """
    settings, subject = Settings(seed, **options), Subject(fit)
    knots, found, persons, weight = replicated_curves(
        subject, settings, lambda sample, _: sample.score[1]
    )
    # The arcsine steadies the variance of a share, and with it the tails of the distance below.
    points = judging.judge(found, persons >= FEWEST, lambda x: np.arcsin(np.sqrt(x.clip(0, 1))))
    z, null_z = _distance(points)
    share = np.where(np.isnan(points.z), np.nan, weight)

    def root_mean_square(values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.nansum(share * values**2, axis=1) / np.nansum(share, axis=1))

    # Only a large distance is misfit, so the flags see the positive part.
    one_sided = {"fit": points._replace(z=np.maximum(z, 0), null_z=np.maximum(null_z, 0))}
    table = pd.DataFrame(
        {
            "n": subject.counts(subject.observed.category >= 0),
            "rmsd": root_mean_square(points.effect),
            "rmsd_expected": root_mean_square(points.se),
            "p": special.ndtr(-z),
            "flagged": judging.family_flags(one_sided, settings.level)["fit"],
        },
        subject.names,
    )
    return Check(
        name="Item fit",
        verdict=_verdict(table),
        table=table,
        advice=_advice(table[table["flagged"]]),
        notes=(*judging.reading_notes(table, "items", settings.level)[1:], *subject.notes),
        plotter=partial(
            deferred_plot, "item_curves", knots=knots, points=points._replace(null_z=np.zeros(0))
        ),
    )


def _distance(points: judging.Judged) -> tuple[np.ndarray, np.ndarray]:
    """The Mahalanobis distance of each item's gaps as a normal deviate: observed, and replicated.

    It discounts the shifts that the uncertainty of the item's own parameters allows.
    """
    null = points.null_z.astype(float).transpose(1, 0, 2)
    count, gaps = null.shape[1], np.nan_to_num(points.z)
    products = null.mT @ null
    inverse = pseudo_inverse(products)
    rank = np.trace(inverse @ products, axis1=1, axis2=2).round()
    rank[rank == 0] = np.nan
    leverage = np.minimum(np.sum(null @ inverse * null, axis=2).T, 1 - 1e-9)

    def deviate(squared: np.ndarray) -> np.ndarray:
        """From Hotelling's distribution."""
        p = special.fdtrc(rank, count - rank, squared * (count - rank) / rank)
        return -special.ndtri(p.clip(1e-300, 1 - 1e-12))

    observed = deviate(np.vecdot(gaps, np.matvec(inverse, gaps)))
    return observed, np.nan_to_num(deviate(leverage / (1 - leverage)))


def _verdict(table: pd.DataFrame) -> str:
    if not table["p"].count():
        return "No items have enough answers to be judged."
    worst = table.loc[table["flagged"], "rmsd"].sort_values(ascending=False)
    named = [f"{name} (RMSD {rmsd:.3f})" for name, rmsd in worst.items()]
    count = f"{len(worst)} of {table['p'].count()} items flagged"
    return f"{count}: {listing(named, 4)}." if named else f"{count}."


def _advice(flagged: pd.DataFrame) -> str:
    if flagged.empty:
        return ""
    small = f"No RMSD reaches {_SMALL_RMSD}, so expect little harm. "
    return (small if flagged["rmsd"].max() < _SMALL_RMSD else "") + (
        "Look at the curves with .plot(). One that flattens at the low end suggests "
        "joint(data, guessing=[...]); one that is shifted, an anchor that does not hold; one that "
        "turns down, a flawed key or an attractive wrong option."
    )
