"""Approximate invariance: the spread, the shrinkage and the ranking of deviations."""

import countries
import numpy as np
import pytest
from countries import fit

import thetatau as tt

pytestmark = pytest.mark.filterwarnings("error::thetatau.ConvergenceWarning")
SIZES = [150, 120, 100, 100, 15]


def approximate(drawn):
    data = countries.read(drawn)
    pooled = fit("costa_m2", data)
    return data, pooled, fit("costa_m2", data, "nuts", anchor=pooled, invariance="approximate")


@pytest.fixture(scope="module")
def varied():
    drawn = countries.draw(SIZES, seed=1, items=6, time_intensity=0.2, time_sd=0.25)
    drawn.times.loc[drawn.persons["country"] == "C02", "i5"] = np.nan
    drawn.times.loc[drawn.persons["country"] == "C01", "i3"] *= np.exp(0.9)
    drawn.gaps["time_intensity"].loc["C01", "i3"] += 0.9
    return drawn, *approximate(drawn)


def test_the_spread_is_recovered(varied):
    drawn, *_, fitted = varied
    for name, gaps in drawn.gaps.items():
        row = tt.summary(fitted).loc[f"{name}_spread"]
        assert row["lower"] < np.sqrt(gaps.var().mean()) < row["upper"]


def test_deviations_are_ranked_and_follow_the_truth(varied):
    """Coverage takes many data sets, and none with a planted outlier: see the benchmark."""
    drawn, *_, fitted = varied
    table = tt.deviations(fitted)
    assert table.loc[0, ["parameter", "group", "item", "flagged"]].tolist() == [
        "time_intensity",
        "C01",
        "i3",
        True,
    ]
    assert len(table) == 2 * (5 * 6 - 1)
    for name, rows in table.groupby("parameter"):
        assert rows["deviation"].abs().is_monotonic_decreasing
        gaps = drawn.gaps[name] - drawn.gaps[name].mean()
        if name == "time_intensity":  # what a country's items share cannot be told from its speed
            gaps = gaps.sub(gaps.mean(axis=1), axis=0)
        truth = gaps.stack()[list(zip(rows["group"], rows["item"], strict=True))]
        assert np.corrcoef(rows["deviation"], truth)[0, 1] > 0.8
        np.testing.assert_allclose(rows["upper"] - rows["lower"], 3.92 * rows["se"], rtol=0.1)


def test_the_largest_group_is_the_origin_of_speed(varied):
    note = tt.summary(varied[-1])["note"].filter(like="speed_mean")
    assert list(note.index[note == "fixed"]) == ["speed_mean[C00]"]


def test_without_true_spread_nothing_collapses_and_small_groups_borrow_strength():
    data, pooled, fitted = approximate(countries.draw(SIZES, seed=2, items=6))
    values = tt.estimates(fitted)
    assert 0.005 < values["time_intensity_spread"] < 0.06
    assert not tt.deviations(fitted)["flagged"].any()

    separate = tt.estimates(fit("costa_m2", data, anchor=pooled, invariance="weak"))
    errors = [
        np.log(each["time_sd"].sel(group="C04") / tt.estimates(pooled)["time_sd"]).std()
        for each in (values, separate)
    ]
    assert errors[0] < errors[1] / 3
    with pytest.raises(ValueError, match="invariance='approximate'"):
        tt.deviations(pooled)
