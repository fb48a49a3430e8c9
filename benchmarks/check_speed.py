"""Time every check on simulated data. `dependence` should take under 10 s at 25,000 × 18.

python benchmarks/check_speed.py [--quick] [--cores N]
"""

import argparse
import time
import tracemalloc

import numpy as np
import pandas as pd

import thetatau as tt

CHECKS = [
    "dependence",
    "score_pairs",
    "time_pairs",
    "covariate_effects",
    "overall_fit",
    "item_fit",
    "time_residuals",
    "person_fit",
]


def fitted(persons):
    table = pd.DataFrame({"x": np.arange(persons) % 2})
    data = tt.simulate("m4", persons=table, items=18, covariates="x", seed=1)
    return tt.fit(tt.models.describe("m4", data, covariates="x"), "ml", seed=1, progress=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1,000 persons, 100 replicates")
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    persons = 1000 if arguments.quick else 25_000
    small, fit = fitted(300), fitted(persons)

    def run(name, fit, replicates=100 if arguments.quick else None):
        options = {"cores": arguments.cores, "progress": False, "replicates": replicates}
        getattr(tt.diagnostics, name)(fit, seed=1, **({} if name == "person_fit" else options))

    print(f"{persons:,} persons × 18 items\n\n| check | seconds | CPU seconds |\n|---|---|---|")
    for name in CHECKS:
        run(name, small, 100)  # loads the compiled code
        wall, cpu = time.perf_counter(), time.process_time()
        run(name, fit)
        print(f"| {name} | {time.perf_counter() - wall:.1f} | {time.process_time() - cpu:.1f} |")
    tracemalloc.start()
    run("dependence", fit)
    print(f"\nPeak memory of dependence: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
