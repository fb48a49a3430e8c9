"""A newcomer's mistakes are answered with what to do instead."""

import inspect

import pytest
from data.samples import read, wide_table
from diagnostics.fitting import quick_fit

import thetatau as tt
from thetatau.models import describe


@pytest.fixture(scope="module")
def data():
    return tt.simulate("m1", persons=200, items=5, seed=1)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda d: tt.fit("m2", d), r"such as models.m1\(data\), not a str"),
        (lambda d: tt.fit(describe("m1", d), d), "already holds its data"),
        (lambda d: tt.from_arrays(d.scores, 1000 * d.times), "milliseconds, pass time_unit='ms'"),
        (lambda d: tt.from_arrays(d.times, d.scores), "not swapped"),
        (lambda d: read(wide_table(), scores="RT_{item}", times="y_{item}"), "not swapped"),
        (lambda d: tt.models.m2(d, weights="w"), "weight=, group=, school= and design= to the"),
        (lambda d: tt.summary(describe("m1", d)), "Fit a model first"),
        (lambda d: tt.diagnostics.dependence(d), "Fit a model first"),
        (lambda d: tt.summary("fit.nc"), r"load\(path\)"),
        (lambda d: tt.group_scores(d.scores, "sex"), "takes Responses"),
        (lambda d: tt.survey.mean(d.scores, d.design), "simple random sample"),
        (lambda d: tt.simulate("m2", n=100), "persons="),
        (lambda d: describe("m4", d, covariates=tt.conditioning), r"as in conditioning\(\)"),
    ],
)
def test_the_message_says_what_to_do(mistake, advice, data):
    with pytest.raises(ValueError, match=advice):
        mistake(data)


def test_a_fit_is_not_its_plausible_values(data):
    fit, design = quick_fit("m1", data), tt.survey.strata_and_clusters(data.persons)
    with pytest.raises(ValueError, match=r"plausible_values\(fit\)"):
        tt.survey.mean(fit, design)
    values = tt.plausible_values(fit, seed=1)
    found = tt.survey.mean(values, design)["estimate"].item()
    assert found == pytest.approx(values.to_numpy().mean())


@pytest.mark.parametrize(
    "name",
    [
        *("dependence", "score_pairs", "time_pairs", "covariate_effects"),
        *("overall_fit", "item_fit", "time_residuals"),
    ],
)
def test_a_check_shows_its_options_and_names_a_misspelt_one(name):
    check = getattr(tt.diagnostics, name)
    assert {"replicates", "level", "cores", "progress"} <= set(inspect.signature(check).parameters)
    with pytest.raises(TypeError, match=rf"^{name}\(\) got .* 'replicate'"):
        check(None, replicate=100)
