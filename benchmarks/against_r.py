"""Maximum likelihood and plausible values at 25,000 × 18, beside lavaan, mirt and TAM.

    python benchmarks/against_r.py [--rscript PATH]

Seconds on the clock, with data in memory. Ours include building the model, standard errors and
scores, and are the median of three calls after one that loads the compiled kernels.
"""

import argparse
import json
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np

import thetatau as tt


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    rscript = parser.parse_args().rscript
    data = {name: tt.simulate(name, persons=25_000, items=18, seed=1) for name in ("m1", "m2")}
    with tempfile.TemporaryDirectory() as folder:
        for name, each in data.items():
            table = each.scores.astype(int).add_prefix("y").join(np.log(each.times).add_prefix("t"))
            table.to_csv(Path(folder) / f"{name}.csv", index=False)
        command = [rscript, Path(__file__).with_suffix(".R"), folder]
        theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    calibration = tt.fit(tt.models.costa_m1(data["m1"]), "ml")
    work = {
        "m1": ("lavaan", lambda: tt.fit(tt.models.m1(data["m1"]), "ml")),
        "m2": ("lavaan", lambda: tt.fit(tt.models.m2(data["m2"]), "ml")),
        "costa_m1": ("mirt", lambda: tt.fit(tt.models.costa_m1(data["m1"]), "ml")),
        "plausible_values": ("TAM", lambda: tt.plausible_values(calibration, 10)),
    }
    for name, (peer, call) in work.items():
        ours = np.median(timeit.repeat(call, number=1, repeat=4)[1:])
        print(f"{name}: {ours:.3f} s; {peer} {theirs[name]:.1f} s ({theirs[name] / ours:.1f}×)")


if __name__ == "__main__":
    main()
