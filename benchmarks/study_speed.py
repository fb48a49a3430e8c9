"""Time a study of 1,000 "ml" fits at 1,000 persons by 20 items, from the call to its summary.

    python benchmarks/study_speed.py [--quick] [--workers N]

The time includes starting the workers, drawing the data and writing the results, but not
compiling the kernels, which happens once per installation. The exit status is 1 over a limit.
"""

import argparse
import resource
import sys
import time

import thetatau as tt

LIMITS = {"m1": 120, "m5": 360}  # seconds for 1,000 fits
LINKS = {"m1": "rho", "m5": "speed_effect"}


def run(model, replications, workers):
    design = {"persons": 1000, "items": 20}
    if model == "m5":
        design["covariates"] = "female + ses + C(books) + immigrant"
    found = tt.study(
        design, generators=model, models=model, replications=replications, workers=workers
    )
    return found.summary(["discrimination", LINKS[model]])


def cpu_seconds():
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(part.ru_utime + part.ru_stime for part in usage)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="40 fits, and no verdict")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    replications, over = 40 if arguments.quick else 1000, False
    for model, limit in LIMITS.items():
        run(model, 1, 1)
        started, cpu = time.perf_counter(), cpu_seconds()
        summary = run(model, replications, arguments.workers)
        seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu
        print(
            f"\n{model}: {replications:,} fits in {seconds:.1f} s, {cpu / replications:.3f} CPU s "
            f"each (limit: {limit} s for 1,000)"
        )
        shown = ["parameter", "failed", "unconverged", "bias", "bias_mcse", "coverage"]
        print(summary[[*shown, "coverage_mcse"]].round(4).to_string(index=False))
        over |= seconds > limit
    return int(over and not arguments.quick)


if __name__ == "__main__":
    sys.exit(main())
