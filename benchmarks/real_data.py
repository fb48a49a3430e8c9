"""Default fits of the real data: do they pass their checks, and how long do they take?

python benchmarks/real_data.py DATA_FOLDER [--only NAME ...]
"""

import argparse
import time
from pathlib import Path

import thetatau as tt

SCORED = [str(item) for item in range(1, 171)]
WORK = {
    "pisa2018_canada.csv": (
        {"scores": "y_{item}", "times": "RT_{item}"},
        {"m1": {}, "m2": {}, "costa_m1": {}, "costa_m2": {}, "costa_m3": {}},
    ),
    "timss2019_taipei.csv": (
        {"scores": "ME{item}", "times": "ME{item}_S"},
        {name: {"covariates": "C(BSBG01) + BSBGHER + BSBGSCM"} for name in ("m3", "m4", "m5")},
    ),
    "credential.csv.gz": (
        {"scores": "iraw.{item}", "times": "idur.{item}", "items": SCORED},
        {"m1": {}, "m2": {}},
    ),
    "pisa2015_math.csv": (
        {"scores": "score_{item}", "times": "ms_{item}", "time_unit": "ms"},
        {"m2": {}, "costa_m3": {}},
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORK, default=WORK)
    arguments = parser.parse_args()
    for file in arguments.only:
        columns, models = WORK[file]
        data = tt.read_wide(arguments.data / file, **columns)
        for name, options in models.items():
            model, start = getattr(tt.models, name)(data, **options), time.perf_counter()
            fit = tt.fit(model, seed=1)
            seconds, table = time.perf_counter() - start, tt.summary(fit)
            print(
                f"{file} {name}: {seconds:.0f} s, converged: {bool(fit.attrs['converged'])}, "
                f"{fit['posterior'].sizes['draw']} draws a chain, "
                f"{float(fit['sample_stats']['n_steps'].mean()):.1f} gradients a draw, R-hat "
                f"{table['r_hat'].max():.3f}, ESS {table['ess_bulk'].min():.0f} (bulk), "
                f"{table['ess_tail'].min():.0f} (tail)",
                flush=True,
            )
            if name == "m1":
                rho, maximum = table.loc["rho"], tt.estimates(tt.fit(model, "ml"))["rho"].item()
                print(f"  ρ {rho['estimate']:.4f} (SD {rho['se']:.4f}); by ml {maximum:.4f}")


if __name__ == "__main__":
    main()
