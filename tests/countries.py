"""Data from several countries, drawn by the papers' equations without thetatau's simulator."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import thetatau as tt

# How much each level's time parameters vary between countries.
SPREADS = {
    "full": {},
    "strong": {"time_sd": 0.25},
    "weak": {"time_sd": 0.25, "time_intensity": 0.2},
    "struct": {"time_sd": 0.25, "time_intensity": 0.2, "time_discrimination": 0.4},
}


def draw(sizes, seed, items=10, time_intensity=0.0, time_sd=0.0, time_discrimination=0.0):
    """Scores, times and persons in shuffled order, and the true deviations by country and item.

    The first two items have partial credit. The last three arguments are SDs between countries.
    """
    rng, shape = np.random.default_rng(seed), (len(sizes), items)
    names = [f"C{k:02}" for k in range(len(sizes))]
    labels = [f"i{k}" for k in range(1, items + 1)]
    country = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    first, second = rng.standard_normal((2, len(country)))
    theta = rng.normal(0, 0.35, len(sizes))[country] + 0.93 * first
    tau = rng.normal(0, 0.3, len(sizes))[country] - 0.45 * first + 0.85 * second

    latent = rng.uniform(0.9, 2.0, items) * theta[:, None] + rng.normal(0.2, 0.7, items)
    latent += rng.logistic(size=latent.shape)
    scores = (latent > 0) * 1.0 + ((latent > 1.2) & (np.arange(items) < 2))
    gaps = {
        "time_intensity": rng.normal(0, time_intensity, shape),
        "time_sd": rng.normal(0, time_sd, shape),
    }
    beta = rng.normal(4.2, 0.3, items) + gaps["time_intensity"]
    alpha = rng.uniform(0.35, 0.6, items) * np.exp(gaps["time_sd"])
    gamma = rng.uniform(0.25, 0.45, items) * np.exp(rng.normal(0, time_discrimination, shape))
    noise = alpha[country] * rng.standard_normal(scores.shape)
    times = np.exp(beta[country] - gamma[country] * tau[:, None] + noise)
    return SimpleNamespace(
        scores=pd.DataFrame(scores, columns=labels),
        times=pd.DataFrame(times, columns=labels),
        persons=pd.DataFrame({"country": np.array(names)[country]}),
        gaps={name: pd.DataFrame(values, names, labels) for name, values in gaps.items()},
    )


def read(drawn, **options):
    return tt.from_arrays(
        drawn.scores, drawn.times, persons=drawn.persons, group="country", **options
    )


def ragged(seed=3):
    """Weighted countries: C01 lacks an item and a category, and C02 the times of another item."""
    drawn = draw([260, 200, 180], seed, items=6, **SPREADS["weak"])
    rng, country = np.random.default_rng(seed), drawn.persons["country"]
    for table in drawn.scores, drawn.times:
        table[rng.random(table.shape) < 0.05] = np.nan
        table.loc[country == "C01", "i4"] = np.nan
    drawn.scores.loc[(country == "C01") & (drawn.scores["i1"] == 1), "i1"] = 0
    drawn.times.loc[country == "C02", "i5"] = np.nan
    drawn.persons["w"] = rng.uniform(0.5, 2, len(country)) * np.where(country == "C00", 1e4, 1)
    drawn.persons.loc[:2, "w"] = 0.0
    return drawn


def fit(name, data, method="ml", seed=1, **options):
    return tt.fit(tt.models.describe(name, data, **options), method, seed=seed, cores=1)


def only(data, group):
    return data.select(persons=np.asarray(data.groups == group))
