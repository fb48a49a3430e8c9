"""Effective draws per CPU second of the default `fit`, beside other samplers in the same run.

    python benchmarks/sampling.py SHARED [--only NAME ...] [--cmdstan FOLDER]

SHARED holds `data/` and `textbook.py`, a plain PyMC model with explicit θ and τ. The figure is
the smallest bulk ESS over item and population parameters. Ours is divided by the time of the
whole call, from building the model to the persons' draws; the others' by sampling time alone.
"""

import argparse
import json
import resource
import runpy
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import thetatau as tt

WORK = ("simulated-m1", "simulated-m2", "canada-m1", "canada-m2", "credential-m1")


def load(name, shared, textbook):
    if name.startswith("simulated"):
        return textbook["simulate"](5000, 18, name.endswith("m2"))
    if name.startswith("canada"):
        data = tt.read_wide(shared / "data/pisa2018_canada.csv", "y_{item}", "RT_{item}")
    else:
        items = [str(item) for item in range(1, 171)]
        path = shared / "data/credential.csv.gz"
        data = tt.read_wide(path, "iraw.{item}", "idur.{item}", items=items)
    complete = data.times.notna().all(axis=1)  # the other samplers take no missing cells
    return data.scores[complete].to_numpy(int), data.times[complete].to_numpy()


def ours(scores, seconds, factory):
    data = tt.from_arrays(scores, seconds)
    with warnings.catch_warnings(action="ignore"):
        tt.fit(factory(data.select(persons=np.arange(len(scores)) < 100)), draws=10, tune=10)
    cpu, wall = time.process_time(), time.perf_counter()
    fit = tt.fit(factory(data), seed=1)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return tt.summary(fit)["ess_bulk"].min() / cpu, wall, fit


def stan(scores, seconds, dependence, cmdstan, folder):
    program = folder / "explicit"
    if not program.exists():
        shutil.copy(Path(__file__).with_name("explicit.stan"), folder)
        subprocess.run(["make", "-C", cmdstan, program], check=True, capture_output=True)
    sizes = dict(zip(("persons", "items"), scores.shape, strict=True))
    arrays = {"sign": (2 * scores - 1).tolist(), "log_time": np.log(seconds).tolist()}
    (folder / "data.json").write_text(json.dumps(sizes | arrays | {"dependence": int(dependence)}))
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    settings = "sample num_warmup=400 random seed=1 data file=data.json output file=draws.csv"
    subprocess.run([program, *settings.split()], cwd=folder, check=True, capture_output=True)
    cpu = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    draws = pd.read_csv(folder / "draws.csv", comment="#").filter(regex=r"^(?!theta|tau|.*__$)")
    return array_stats.ess(draws.to_numpy().T[:, None]).min() / cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--cmdstan", type=Path, help="adds Stan, on the Canadian data")
    arguments = parser.parse_args()
    textbook = runpy.run_path(str(arguments.shared / "textbook.py"))
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only:
            scores, seconds = load(name, arguments.shared, textbook)
            dependence = name.endswith("m2")
            peers = {"plain PyMC": textbook["ess_per_second"](scores, seconds, dependence)}
            if arguments.cmdstan and name.startswith("canada"):
                peers["Stan"] = stan(scores, seconds, dependence, arguments.cmdstan, Path(folder))
            rate, wall, fit = ours(scores, seconds, tt.models.m2 if dependence else tt.models.m1)
            ratios = "; ".join(f"{key} {ess:.3g} ({rate / ess:.0f}×)" for key, ess in peers.items())
            print(
                f"{name} {scores.shape}: thetatau {rate:.0f} ESS/s ({wall:.1f} s on the clock, "
                f"converged: {bool(fit.attrs['converged'])}); {ratios}",
                flush=True,
            )


if __name__ == "__main__":
    main()
