"""Default fits of designs unlike the targets', by every method and through the command line.

    python benchmarks/shapes.py [--only NAME ...] [--methods ml laplace nuts]

Seconds on the clock from the data to ten plausible values, and how many cores were busy. The
command line fits by ML in a new process, from a CSV file to all its tables, without the report.
For groups it runs the whole invariance analysis.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import thetatau as tt

DESIGNS = {
    "small": ("m2", {"persons": 250, "items": 9}),
    "short": ("m2", {"persons": 12_000, "items": 4}),
    "long": ("m1", {"persons": 2500, "items": 120}),
    "booklets": ("m2", {"persons": 4000, "items": 70, "blocks": 7}),
    "bank": ("m1", {"persons": 6000, "items": 300, "missing": 0.9}),
    "partial-credit": ("costa_m2", {"persons": 3000, "items": 40, "categories": 5}),
    "covariates": ("m4", {"persons": 6000, "items": 16, "covariates": 150}),
    "groups": ("costa_m3", {"persons": 12_000, "items": 11, "groups": 30}),
}
METHODS = ("ml", "laplace", "nuts")


def options_for(name, data):
    if data.groups is not None:
        return {"invariance": "weak", "anchor": tt.fit(tt.models.describe(name, data), "ml")}
    return {"covariates": " + ".join(data.persons)} if data.persons.columns.size else {}


def in_python(name, data, options, method):
    cpu, wall = time.process_time(), time.perf_counter()
    fit = tt.fit(getattr(tt.models, name)(data, **options), method, seed=1)
    tt.plausible_values(fit, seed=1)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    verdict = "" if fit.attrs["converged"] else ", warned"
    return f"{method} {wall:.1f} s ({cpu / wall:.1f} cores{verdict})"


def on_the_command_line(name, data, options):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "data.csv"
        data.persons.join([data.scores.add_prefix("y_"), data.times.add_prefix("t_")]).to_csv(file)
        flags = ["--scores", "y_{item}", "--times", "t_{item}", "--method", "ml"]
        if "invariance" in options:
            words = ["invariance", file, *flags, "--group", "group"]
        else:
            words = ["fit", file, *flags, "--model", name, "--no-report"]
            words += [f"--{key}={value}" for key, value in options.items()]
        command = [sys.executable, "-m", "thetatau", *words]
        start = time.perf_counter()
        subprocess.run([*command, "--out", folder], check=True, stdout=subprocess.DEVNULL)
        return f"command line {time.perf_counter() - start:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tt.ConvergenceWarning)
    for name in "m1", "m2":  # loads every kernel
        for method in arguments.methods:
            tt.fit(getattr(tt.models, name)(tt.simulate(name, items=5)), method, draws=10)
    for label in arguments.only:
        name, design = DESIGNS[label]
        data = tt.simulate(name, **design, seed=1)
        options = options_for(name, data)
        results = [in_python(name, data, options, method) for method in arguments.methods]
        results.append(on_the_command_line(name, data, options))
        print(f"{label}, {name}: {'; '.join(results)}", flush=True)


if __name__ == "__main__":
    main()
