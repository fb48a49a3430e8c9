"""Small generated tables for the readers' tests."""

import numpy as np
import pandas as pd

import thetatau as tt

ITEMS = ["1", "2", "3", "10"]
SCORES = [f"y_{item}" for item in ITEMS]
TIMES = [f"RT_{item}" for item in ITEMS]


def wide_table(n=60, seed=0):
    rng = np.random.default_rng(seed)
    ability = rng.normal(size=(n, 1))
    frame = pd.DataFrame({"ID": rng.permutation(n) + 101})
    frame[SCORES] = (2 * ability + rng.normal(size=(n, len(ITEMS))) > 0).astype(float)
    frame[TIMES] = np.exp(rng.normal(4, 0.5, (n, len(ITEMS)))).round(3)
    frame["country"] = np.resize(["B", "A"], n)
    frame["w"] = rng.uniform(1, 30, n).round(2)
    return frame


def long_table(wide):
    parts = [
        wide[["ID", "country"]].assign(item=item, resp=wide[f"y_{item}"], rt=wide[f"RT_{item}"])
        for item in ITEMS
    ]
    return pd.concat(parts, ignore_index=True).rename(columns={"ID": "id", "country": "cov_land"})


def read(source, **options):
    return tt.read_wide(
        source, **{"scores": "y_{item}", "times": "RT_{item}", "person": "ID", **options}
    )


def assert_cells(data, wide):
    """The data hold the table's own numbers under its own IDs."""
    assert sorted(data.items) == sorted(ITEMS)
    assert sorted(data.persons.index) == sorted(wide["ID"])
    np.testing.assert_array_equal(data.scores.loc[wide["ID"], ITEMS], wide[SCORES])
    np.testing.assert_allclose(data.times.loc[wide["ID"], ITEMS], wide[TIMES], rtol=1e-12)


def said(data):
    """The printed summary, unwrapped."""
    return " ".join(repr(data).split())
