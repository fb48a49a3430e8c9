import numpy as np
import pytest

import thetatau as tt
from thetatau.inference.mode import find_mode
from thetatau.inference.runtime import running


def booklets():
    categories = [2, 3] * 6
    data = tt.simulate(
        "m5", persons=900, items=12, blocks=6, categories=categories, covariates=1, seed=1
    )
    return tt.models.describe("m5", data, covariates="z1")


def groups():
    data = tt.simulate("costa_m2", persons=900, items=5, groups=3, missing=0.4, seed=1)
    pooled = tt.fit(tt.models.describe("costa_m2", data), "ml")
    return tt.models.describe("costa_m2", data, anchor=pooled, invariance="weak")


@pytest.mark.parametrize("describe", [booklets, groups])
def test_moving_only_those_concerned_gives_the_whole_curvature(describe):
    with running() as runtime:
        mode = find_mode(describe(), runtime, bayesian=False)
    steps = 1e-3 * mode.root.T
    changes = [mode.target(mode.x - step)[1] - mode.target(mode.x + step)[1] for step in steps]
    whitened = np.array(changes) @ mode.root / 2e-3
    np.testing.assert_allclose(whitened, np.eye(len(mode.x)), atol=0.01)
