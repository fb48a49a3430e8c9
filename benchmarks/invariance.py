"""Time and calibrate the invariance analysis.

python benchmarks/invariance.py speed DATA_FOLDER [--quick]   525 fits, by "ml" and by NUTS
python benchmarks/invariance.py levels                        how often BIC finds the true level
python benchmarks/invariance.py approximate [DATA_FOLDER]     recovery of spreads and deviations
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import thetatau as tt

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import countries

LIMITS = {"ml": 30, "nuts": 600}  # seconds, on two cores


def pisa(folder):
    return tt.read_wide(
        folder / "pisa2015_math.csv",
        scores="score_{item}",
        times="ms_{item}",
        person="student",
        time_unit="ms",
        group="country",
    )


def speed(folder, quick):
    data = pisa(folder)
    if quick:
        data = data.select(persons=np.asarray(data.groups.isin(["AUT", "JPN"])))
    for method, limit in LIMITS.items():
        start = time.perf_counter()
        result = tt.invariance(data, method, seed=1)
        seconds = time.perf_counter() - start
        verdict = "" if quick else f" ({'within' if seconds < limit else 'OVER'} {limit} s)"
        print(f"{method}: {len(result.table) + 3} fits in {seconds:.1f} s{verdict}\n{result}\n")


def levels(replicates):
    rows = {}
    for level, spreads in countries.SPREADS.items():
        drawn = (countries.draw([600] * 10, seed, **spreads) for seed in range(replicates))
        results = [tt.invariance(countries.read(each), cores=1) for each in drawn]
        for family in "m2", "m3":
            chosen = pd.concat([result.fit_table[f"preferred_{family}"] for result in results])
            counts = chosen.str[3:].value_counts().reindex(countries.SPREADS, fill_value=0)
            right = sum(result.preferred[family] == f"{family}_{level}" for result in results)
            rows[family, level] = {**counts, "totals right": f"{right} of {replicates}"}
    print("Countries by true level (rows) and preferred level (columns)")
    print(pd.DataFrame(rows).T.sort_index(level=0, sort_remaining=False).to_string())


def fit_approximately(data, seed):
    pooled = countries.fit("costa_m2", data, anchor=countries.fit("costa_m1", data))
    return countries.fit("costa_m2", data, "nuts", seed, anchor=pooled, invariance="approximate")


def approximate(folder, replicates):
    rows = []
    for case, spread in enumerate([0.2, 0.05, 0.0]):
        for seed in range(100 * case, 100 * case + replicates):
            sizes = [300, 200, 200, 150, 100, 100, 50, 30]
            drawn = countries.draw(sizes, seed, time_intensity=spread, time_sd=spread)
            fit = fit_approximately(countries.read(drawn), seed)
            summary = tt.summary(fit)
            for name, own in tt.deviations(fit).groupby("parameter"):
                truth = drawn.gaps[name].stack()[list(zip(own["group"], own["item"], strict=True))]
                rows.append(
                    {
                        "spread": spread,
                        "parameter": name,
                        **summary.loc[f"{name}_spread", ["estimate", "lower", "upper"]],
                        "coverage": np.mean(
                            (own["lower"] < truth.values) & (own["upper"] > truth.values)
                        ),
                        "flagged": own["flagged"].mean(),
                        "converged": fit.attrs["converged"],
                    }
                )
    print(f"Means over {replicates} data sets")
    print(
        pd.DataFrame(rows).groupby(["spread", "parameter"], sort=False).mean().round(3).to_string()
    )
    if folder:
        start = time.process_time()
        fit = fit_approximately(pisa(folder), 1)
        print(f"\nPISA 2015: {time.process_time() - start:.0f} CPU s, {fit.attrs['problems']}")
        print(tt.summary(fit).filter(like="spread", axis=0).to_string())
        print(tt.deviations(fit).head().to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=["speed", "levels", "approximate"])
    parser.add_argument("folder", nargs="?", type=Path, help="the folder of pisa2015_math.csv")
    parser.add_argument("--quick", action="store_true", help="time two countries only")
    parser.add_argument("--replicates", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.task == "levels":
        levels(arguments.replicates)
    elif arguments.task == "approximate":
        approximate(arguments.folder, arguments.replicates)
    elif arguments.folder is None:
        parser.error("speed needs the folder of pisa2015_math.csv")
    else:
        speed(arguments.folder, arguments.quick)
