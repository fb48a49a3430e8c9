"""Quick fits for the tests of comparison, plots and the report."""

import warnings

import thetatau as tt


def quick_fit(name, data, method="ml", draws=200, **options):
    chains = 2 if method == "nuts" else 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tt.ConvergenceWarning)  # of too few draws
        model = tt.models.describe(name, data, **options)
        return tt.fit(model, method, draws=draws, chains=chains, cores=1, seed=1)


def with_columns(data, **options):
    """The same answers, with weight=, group=, school= or design=."""
    return tt.from_arrays(data.scores, data.times, persons=data.persons, **options)
