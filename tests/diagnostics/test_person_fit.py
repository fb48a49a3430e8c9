import numpy as np
import pytest
from scipy import stats
from violations import fit_ml, generate

import thetatau as tt
from thetatau.diagnostics import person_fit


@pytest.mark.parametrize(("kind", "sign"), [("guesser", -1), ("knower", 1)])
def test_most_aberrant_persons_are_found(kind, sign):
    data = generate(1, [kind], persons=2000, items=30)
    table, aberrant = person_fit(fit_ml(data)).table, data.persons["aberrant"] == kind
    assert table["flagged"][aberrant].mean() > 0.5 and table["flagged"][~aberrant].mean() < 0.01
    assert np.sign(table["fast_gain"][aberrant].median()) == sign


def test_time_distance_is_that_of_the_marginal_normal():
    data = generate(2, persons=300, items=12, booklets=True)
    fit = fit_ml(data, "costa_m3")
    found = {name: values.values for name, values in tt.estimates(fit).items()}
    loadings = np.column_stack([found["time_discrimination"], found["cross_loading"]])
    covariance = loadings @ loadings.T + np.diag(found["time_sd"] ** 2)
    expected = []
    for row in np.log(data.times).to_numpy() - found["time_intensity"]:
        seen = ~np.isnan(row)
        distance = row[seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], row[seen])
        expected.append(stats.chi2.sf(distance, seen.sum()))
    np.testing.assert_allclose(person_fit(fit).table["time_p"], expected, atol=1e-8)


def test_score_statistic_is_snijders():
    data = tt.simulate("costa_m1", persons=300, items=15, seed=1)
    fit = fit_ml(data, "costa_m1")
    a, b = (tt.estimates(fit)[name].values.ravel() for name in ("discrimination", "intercept"))
    logit = np.outer(tt.scores(fit)["theta"], a) + b
    p = stats.logistic.cdf(logit)
    pq = p * (1 - p)
    weight = logit - a * ((pq * logit) @ a / (pq @ a**2))[:, None]
    lz = ((data.scores - p) * weight).sum(axis=1) / np.sqrt((pq * weight**2).sum(axis=1))
    np.testing.assert_allclose(person_fit(fit).table["score_z"], -lz, atol=2e-3)


def test_false_alarms_keep_their_level_with_dependence_and_partial_credit():
    data = tt.simulate(
        "m2", persons=5000, items=24, categories=[2, 3] * 12, residual_correlation=0.5, seed=1
    )
    rates = person_fit(fit_ml(data, "m2"), level=0.05).table.filter(like="_flagged").mean()
    assert rates.between(0.035, 0.06).all()


def test_persons_without_answers_or_times_keep_their_rows():
    data = generate(3, persons=200)
    scores, times = data.scores, data.times
    scores.iloc[0], times.iloc[:2] = np.nan, np.nan
    table = person_fit(fit_ml(tt.from_arrays(scores, times))).table
    assert table.index.equals(data.persons.index)
    assert table.iloc[0].filter(regex="_p$").isna().all() and not table["flagged"].iloc[0]
    assert table["joint_p"].iloc[1] == pytest.approx(table["score_p"].iloc[1])
