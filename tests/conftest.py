import json
import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")

# The real data are not ours to distribute, so they live outside the project.
SHARED = Path(os.environ.get("THETATAU_TEST_DATA", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def real_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real data sets: set THETATAU_TEST_DATA to their folder")
    return SHARED / "data"


@pytest.fixture(scope="session")
def reference(real_data):
    return json.loads((SHARED / "reference" / "ml.json").read_text())
