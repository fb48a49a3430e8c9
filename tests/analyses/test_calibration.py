import itertools

import numpy as np
import pytest
from scipy import stats

import thetatau as tt
from thetatau.analyses.studies import rank_bands

SMALL = {"persons": 60, "items": 3, "bins": 10, "workers": 1}
SHORT = {"chains": 1, "draws": 100, "tune": 75}


def test_p_values_and_bands_equal_those_of_counting_every_outcome():
    size, bins = 6, 4
    outcomes = np.array(list(itertools.product(range(bins), repeat=size)))
    counts = (outcomes[:, :, None] < np.arange(1, bins)).sum(axis=1)
    binomial = stats.binom(size, np.arange(1, bins) / bins)
    tail = np.minimum(binomial.cdf(counts), binomial.sf(counts - 1)).min(axis=1).round(12)
    exact = stats.rankdata(tail, "max") / len(tail)
    for at in range(0, len(outcomes), 97):
        assert rank_bands.p_value(outcomes[at], bins) == pytest.approx(exact[at])
    lower, upper = rank_bands.band(size, bins, 0.1)
    np.testing.assert_array_equal(((counts < lower) | (counts > upper)).any(axis=1), exact <= 0.1)


def test_every_model_is_calibrated():
    """Few replications catch only gross faults; benchmarks/calibration.py has the power."""
    found = tt.calibration_study(replications=6, method=SHORT, **SMALL)
    assert found.passed and "passed" in repr(found)
    assert list(found.summary()["fits"]) == [6] * 7
    assert found.summary()["failed"].sum() == 0
    tested = found.table.groupby("model")["parameter"].agg(set)
    assert {"theta", "tau", "residual_correlation", "coefficient", "log_likelihood"} < tested["m5"]
    assert "cross_loading" in tested["costa_m3"]
    assert sum(axis.get_visible() for axis in found.plot("m3").axes) == len(tested["m3"])


def test_the_same_check_tells_the_right_likelihood_from_a_wrong_one():
    def with_logit_link(data):
        return tt.models.describe("joint", data, link="logit", priors=tt.priors.defaults("probit"))

    settings = SMALL | {"replications": 30, "method": SHORT}
    assert tt.calibration_study("m1", **settings).passed
    wrong = tt.calibration_study("m1", fitted=with_logit_link, **settings)
    assert not wrong.passed and "FAILED" in repr(wrong)
    flagged = set(wrong.table.query("flagged")["parameter"])
    assert flagged and not flagged & {"time_sd", "time_intensity"}


def test_only_posteriors_can_be_calibrated():
    with pytest.raises(ValueError, match="one that has a posterior"):
        tt.calibration_study("m1", method="ml")
