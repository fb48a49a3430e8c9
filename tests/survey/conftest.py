from pathlib import Path

import pandas as pd
import pytest

from thetatau import survey

BUILDERS = {
    "zones": lambda persons: survey.jackknife_zones(persons, "w", "zone", "half"),
    "fay": lambda persons: survey.replicate_weights(persons, "w", "fay", 0.25),
    "strata": lambda persons: survey.strata_and_clusters(persons, "w", "stratum", "school"),
    "lonely": lambda persons: survey.strata_and_clusters(
        persons, "w", "lonely", "school", lonely="center"
    ),
    "weights": lambda persons: survey.strata_and_clusters(persons, "w"),
}


@pytest.fixture
def persons():
    return pd.read_csv(Path(__file__).with_name("sample.csv"), index_col="id")


@pytest.fixture
def values(persons):
    return persons[["PV1", "PV2", "PV3"]]


@pytest.fixture(params=BUILDERS)
def kind(request):
    return request.param


@pytest.fixture
def build(kind):
    return BUILDERS[kind]


@pytest.fixture
def design(build, persons):
    return build(persons)


@pytest.fixture
def zones(persons):
    return BUILDERS["zones"](persons)
