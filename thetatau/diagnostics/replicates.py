"""The loop that the predictive checks share: draw a data set, reduce it, keep the statistics."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from .._messages import listing, require_count
from ..inference import Fitted
from ..inference.runtime import running
from ..inference.sandwich import sampling_units
from ..likelihood import Observations
from ..simulation.generator import draw_population, draw_responses, population_at
from . import moments

FEWEST = 10  # persons, below which a statistic is too erratic to judge
_JACKKNIFE_GROUPS = 100
_BATCH = 10
_ROUTED_GAP, _ROUTED_Z = 0.15, 5  # in SDs of θ, and in standard errors


class Options(TypedDict, total=False):
    """What every predictive check takes. See `dependence`."""

    replicates: int | None
    level: float
    cores: int | None
    progress: bool | None


class Sample:
    """One data set, observed or replicated, with the columns that statistics are made of."""

    def __init__(self, subject: "Subject", category: np.ndarray, log_time: np.ndarray) -> None:
        self.subject, self.category, self.log_time = subject, category, log_time

    @cached_property
    def points(self) -> np.ndarray:
        """The score as the user coded it, less the item's lowest."""
        return self.subject.points[self.subject.first_category + self.category]

    @cached_property
    def score(self) -> tuple[np.ndarray, np.ndarray]:
        """Centred, and the person's mean on the other items."""
        return self.subject.centre(self.points)

    @cached_property
    def time(self) -> tuple[np.ndarray, np.ndarray]:
        return self.subject.centre(self.log_time)

    def residuals(self, part: str, weights: np.ndarray) -> np.ndarray:
        """Each "score" or "time" less its item's regression on the rest score and rest time."""
        subject, values = self.subject, getattr(self, part)[0]
        columns = (values, values, self.score[1], self.time[1])
        sums = moments.cross_products(columns, subject.person, weights, subject.item, subject.items)
        given = sums[:, [0, 3, 4]]
        slopes = regress(given[:, :, [0, 3, 4]], given[:, :, 1:2])[..., 0]
        return moments.subtract_fit(values, *columns[2:], subject.item, slopes)


# From a data set and the persons' weights to arrays of fixed shapes, by name.
type Statistic = Callable[[Sample, np.ndarray], dict[str, np.ndarray]]


class Replicated(NamedTuple):
    observed: np.ndarray
    replicates: np.ndarray  # along the first axis
    design_se: np.ndarray | None  # of the observed value, where the sample is clustered
    design_df: int


@dataclass(frozen=True, eq=False)
class Settings:
    seed: int | np.random.Generator | None = None
    replicates: int | None = None
    level: float = 0.05
    cores: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if not 0.001 <= self.level < 1:
            raise ValueError(f"level must lie between 0.001 and 1, not {self.level!r}.")
        if self.replicates is not None:
            require_count(f"At level={self.level}, replicates", self.replicates, self.fewest)

    @property
    def fewest(self) -> int:
        """Enough replicates for their extremes to mark off `level`, even when it is split."""
        return max(50, int(np.ceil(5 / self.level)))

    def count(self, work: int) -> int:
        """Small data get more replicates, since they cost little."""
        return self.replicates or max(int(np.clip(3e7 / work, 200, 1000)), self.fewest)


class Subject:
    """The fit under check: its cells, weights and sampling units."""

    def __init__(self, fit: xr.DataTree, *, within_groups: bool = True) -> None:
        self.fitted = Fitted(fit)
        self.description = description = self.fitted.description
        self.observations = observations = description.observations
        self.names, self.items = description.data.items, description.data.n_items
        # Unsigned, since Numba checks every signed index for wrapping around.
        self.person = observations.person.astype(np.uint32)
        self.item = description.data.cells.item.astype(np.uint32)
        self._centred_by = observations.item.astype(np.uint32) if within_groups else self.item
        weights = description.weights
        self.weights = np.ones(description.data.n_persons) if weights is None else np.array(weights)

        # Every item's scores in one list, each after a NaN for the rank -1.
        start = observations.threshold_start
        steps = np.split(observations.score_step, start[1:-1])
        self.points = np.concatenate([[np.nan, 0.0, *np.cumsum(each)] for each in steps])
        self.first_category = start[observations.item] + 2 * observations.item + 1
        self.observed = Sample(self, observations.category, np.array(observations.log_time))

    def centre(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = self.observations.sizes.items
        return moments.centre(values, self.person, self._centred_by, self.weights, count)

    def counts(self, cells: np.ndarray) -> np.ndarray:
        """By item: how many of these cells belong to persons who have weight."""
        counted = cells & (self.weights > 0)[self.person]
        return np.bincount(self.item[counted], minlength=self.items)

    def require_times(self, check: str) -> None:
        spec = self.description.specification
        if not spec.times:
            raise ValueError(
                f"{check} checks a model of the response times, but {spec.name} has only scores. "
                "Fit one with times, such as m1, m4 or costa_m2."
            )

    @property
    def fit_notes(self) -> list[str]:
        note = "The fit reported convergence problems, which can distort this check."
        return [note] if self.fitted.problems else []

    @property
    def notes(self) -> list[str]:
        notes = self.fit_notes
        if len(routed := self._routed_items()):
            notes.append(
                f"Caution: who took {listing(routed, 4)} depends on ability, as in an adaptive "
                "test. The replicates cannot follow that, so flags may be false, above all those "
                "of item_fit, score_pairs and overall_fit."
            )
        if self._design is not None:
            notes.append("The p-values allow for the sample's clusters.")
        elif self.description.weights is not None:
            notes.append(
                "The p-values allow for the weights, but take the persons as independent. For a "
                "clustered sample, read the data with school= or attach its design."
            )
        return notes

    def _routed_items(self) -> pd.Index:
        """The items whose takers are abler, or less able, than their groups and covariates say."""
        expected, _ = population_at(self.observations, self.fitted.estimate, np.zeros(2))
        gap = self.fitted.group("scores")["theta"].values - expected
        gap -= np.average(gap, weights=self.weights)
        spread = np.sqrt(np.average(gap**2, weights=self.weights))
        total, mass, squares = (
            np.bincount(self.item, values[self.person], self.items)
            for values in (self.weights * gap, self.weights, self.weights**2)
        )
        limit = spread * np.maximum(_ROUTED_GAP * mass, _ROUTED_Z * np.sqrt(squares))
        return self.names[np.abs(total) > limit]

    @cached_property
    def _design(self) -> tuple[Callable[[int], np.ndarray], int, int] | None:
        """Factors on the weights, how many there are, and their degrees of freedom.

        The squared changes that they cause in a statistic add up to its design variance.
        """
        design, clusters = self.description.data.design, sampling_units(self.description)
        if clusters is not None:
            units, unit = np.unique(clusters[self.weights > 0], return_inverse=True)
            if len(units) < 2:
                return None
            # A delete-a-group jackknife. The groups belong to the data, not to a check's seed.
            count, group = min(len(units), _JACKKNIFE_GROUPS), np.zeros(len(clusters), int)
            group[self.weights > 0] = np.random.default_rng(0).permutation(len(units))[unit] % count
            return lambda k: (group != k) * count / (count - 1), count, count - 1
        if design is None:
            return None
        raw = design.weights.to_numpy(float)
        shifts = design.deviations(sparse.diags_array(1 / np.where(raw > 0, raw, np.inf)))
        return lambda k: np.maximum(1 + shifts[k], 0), len(shifts), design.df

    def replicate(
        self,
        statistic: Statistic,
        settings: Settings,
        *,
        at_estimate: bool = False,
        population: tuple[Observations, np.ndarray] | None = None,
    ) -> dict[str, Replicated]:
        """The statistic of the data, and of new persons' answers on the same pattern of cells.

        Each replicate has a draw of the parameters of its own, unless `at_estimate`. The persons
        come from `population`, if one is given, in place of the fit's.
        """
        observations, rng = self.observations, np.random.default_rng(settings.seed)

        def reduce(sample: Sample, weights: np.ndarray) -> dict[str, np.ndarray]:
            with np.errstate(divide="ignore", invalid="ignore"):
                found = statistic(sample, weights)
            return {name: np.where(np.isfinite(x), x, np.nan) for name, x in found.items()}

        observed = reduce(self.observed, self.weights)
        count = settings.count(len(self.item) + 5 * sum(x.size for x in observed.values()))
        if at_estimate:
            flats = np.broadcast_to(self.fitted.estimate, (count, len(self.fitted.estimate)))
        else:
            flats = self.fitted.vectors(np.resize(rng.permutation(self.fitted.draw_count), count))
        stored = {name: np.empty((count, *x.shape), np.float32) for name, x in observed.items()}
        seed = int(rng.integers(2**63))

        def some(indices: range) -> None:
            own = np.random.default_rng([seed, indices[0]])
            for index in indices:
                persons, flat = population or (observations, flats[index])
                traits = draw_population(persons, flat, own)
                drawn = draw_responses(observations, flats[index], *traits, own)
                for name, values in reduce(Sample(self, *drawn), self.weights).items():
                    stored[name][index] = values

        variance, df = {name: np.zeros(x.shape) for name, x in observed.items()}, 0
        with running(settings.cores, settings.progress) as runtime:
            list(runtime.batches("Replicating", some, count, _BATCH))
            if self._design is not None:
                factor, pieces, df = self._design
                for changed in runtime.batches(
                    "Sample design",
                    lambda one: reduce(self.observed, self.weights * factor(one[0])),
                    pieces,
                    1,
                ):
                    for name, values in changed.items():
                        variance[name] += np.nan_to_num(values - observed[name]) ** 2
        return {
            name: Replicated(values, stored[name], np.sqrt(variance[name]) if df else None, df)
            for name, values in observed.items()
        }


def regress(products: np.ndarray, with_outcomes: np.ndarray) -> np.ndarray:
    """Slopes from cross-products. A tiny ridge drops predictors of 0, such as absent times."""
    ridge = 1e-12 * np.trace(products, axis1=1, axis2=2) + 1e-100
    return np.linalg.solve(
        products + ridge[:, None, None] * np.eye(products.shape[1]), with_outcomes
    )


def pseudo_inverse(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(matrices, rcond=1e-10, hermitian=True)
