"""Ways in which real responses depart from every model that can be fitted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._messages import require_choice
from .values import require_between


@dataclass
class Sitting:
    """Every administered cell, in the order of persons and items, for violations to change."""

    persons: int
    person: np.ndarray
    rank: np.ndarray  # of the score in its item, or -1
    top: np.ndarray  # the item's highest rank
    log_time: np.ndarray
    expected: np.ndarray  # the log time's mean, given θ and τ
    time_sd: np.ndarray
    counts: dict[str, np.ndarray] = field(default_factory=dict)  # by person, for the truth

    def count(self, name: str, cells: np.ndarray) -> None:
        self.counts[name] = np.bincount(self.person[cells], minlength=self.persons)


@dataclass(frozen=True)
class SlopeDependence:
    """The slope on θ is a × exp(`strength` × r), with r the standardised residual log time.

    Below 0, slow answers discriminate less (Bolsinova, De Boeck and Tijmstra, 2017).
    """

    strength: float = -0.3

    def __post_init__(self) -> None:
        require_between("strength", self.strength, -3, 3, closed=True)


@dataclass(frozen=True)
class SkewedTimes:
    """The residual log times have this `skewness`, and keep their mean, variance and order."""

    skewness: float = -1.0

    def __post_init__(self) -> None:
        require_between("skewness", self.skewness, -10, 10, closed=True)

    def apply(self, sitting: Sitting, rng: np.random.Generator) -> None:
        if self.skewness:
            # A shifted log-normal, whose skewness is v³ + 3v for a coefficient of variation v.
            variation = 2 * np.sinh(np.arcsinh(self.skewness / 2) / 3)
            shape = np.sign(variation) * np.sqrt(np.log1p(variation**2))
            residual = (sitting.log_time - sitting.expected) / sitting.time_sd
            residual = np.expm1(shape * residual - shape**2 / 2) / variation
            sitting.log_time = sitting.expected + sitting.time_sd * residual


@dataclass(frozen=True)
class ScoreDependentVariance:
    """The residual log time's variance at an item's top score is `ratio` times that at its lowest.

    The geometric mean of the two SDs is `time_sd`.
    """

    ratio: float = 0.5

    def __post_init__(self) -> None:
        require_between("ratio", self.ratio, 0, np.inf)

    def apply(self, sitting: Sitting, rng: np.random.Generator) -> None:
        credit = np.where(sitting.rank >= 0, sitting.rank / np.maximum(sitting.top, 1), 0.5)
        stretch = self.ratio ** ((credit - 0.5) / 2)
        sitting.log_time = sitting.expected + stretch * (sitting.log_time - sitting.expected)


@dataclass(frozen=True)
class RapidGuessing:
    """A `share` of the persons, whatever their θ and τ, guess each answer with probability `rate`.

    A guess takes a median of `seconds`, and earns the top score with probability `chance` and
    otherwise the lowest. The truth counts each person's `rapid_guesses`.
    """

    share: float = 0.1
    rate: float = 0.5
    chance: float = 0.25
    seconds: float = 3.0

    def __post_init__(self) -> None:
        for name in "share", "rate", "chance":
            require_between(name, getattr(self, name), 0, 1, closed=True)
        require_between("seconds", self.seconds, 0, np.inf)

    def apply(self, sitting: Sitting, rng: np.random.Generator) -> None:
        disengaged = (rng.random(sitting.persons) < self.share)[sitting.person]
        guessed = disengaged & (rng.random(len(disengaged)) < self.rate)
        count = np.count_nonzero(guessed)
        sitting.rank[guessed] = sitting.top[guessed] * (rng.random(count) < self.chance)
        sitting.log_time[guessed] = rng.normal(np.log(self.seconds), 0.4, count)
        sitting.count("rapid_guesses", guessed)


@dataclass(frozen=True)
class TimeLimit:
    """Persons work through their items in order, and lose those not finished within the limit.

    The limit is `seconds`, or else the total time that a `share` of the persons exceed. With
    `unreached="wrong"`, lost items get the lowest score instead of none. They never have a time.
    The truth counts each person's `not_reached` items.
    """

    share: float = 0.2
    seconds: float | None = None
    unreached: str = "missing"

    def __post_init__(self) -> None:
        require_between("share", self.share, 0, 1, closed=True)
        if self.seconds is not None:
            require_between("seconds", self.seconds, 0, np.inf)
        require_choice("unreached", self.unreached, ["missing", "wrong"])

    def apply(self, sitting: Sitting, rng: np.random.Generator) -> None:
        seconds = np.nan_to_num(np.exp(sitting.log_time))
        elapsed = np.cumsum(seconds)
        first = np.searchsorted(sitting.person, sitting.person)
        elapsed -= (elapsed - seconds)[first]
        last = np.append(np.diff(sitting.person) > 0, True)
        lost = elapsed > (self.seconds or np.quantile(elapsed[last], 1 - self.share))
        sitting.rank[lost] = 0 if self.unreached == "wrong" else -1
        sitting.log_time[lost] = np.nan
        sitting.count("not_reached", lost)


# In the order in which they act.
KINDS = (SlopeDependence, SkewedTimes, ScoreDependentVariance, RapidGuessing, TimeLimit)

type Violation = SlopeDependence | SkewedTimes | ScoreDependentVariance | RapidGuessing | TimeLimit


def in_order(violations: Any) -> list[Violation]:
    given = list(violations) if isinstance(violations, list | tuple) else [violations]
    given = [violation for violation in given if violation is not None]
    kinds = [type(violation) for violation in given]
    if not set(kinds) <= set(KINDS) or len(set(kinds)) < len(kinds):
        raise ValueError(
            f"violations takes at most one each of {', '.join(f'{k.__name__}()' for k in KINDS)} "
            f"from thetatau.simulation, not {violations!r}."
        )
    return sorted(given, key=lambda violation: KINDS.index(type(violation)))
