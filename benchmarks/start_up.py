"""Seconds on the clock for new processes: the first fit, later ones, and `--help`.

python benchmarks/start_up.py DATA_FOLDER
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIT = """
import sys, thetatau as tt
data = tt.read_wide(*sys.argv[1:])
tt.plausible_values(tt.fit(tt.models.m2(data), seed=1))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    canada = ["-c", FIT, data / "pisa2018_canada.csv", "y_{item}", "RT_{item}"]
    taipei = ["-c", FIT, data / "timss2019_taipei.csv", "ME{item}", "ME{item}_S"]
    work = {
        "first M2 fit, nothing compiled": canada,
        "the same in a new process": canada,
        "data of another shape": taipei,
        "thetatau --help": ["-m", "thetatau", "--help"],
    }
    with tempfile.TemporaryDirectory() as cache:
        empty = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        for name, arguments in work.items():
            before, start = len(list(Path(cache).rglob("*.nbc"))), time.perf_counter()
            command = [sys.executable, *arguments]
            subprocess.run(command, env=os.environ | empty, check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - start
            compiled = len(list(Path(cache).rglob("*.nbc"))) - before
            print(f"{name}: {seconds:.2f} s, {compiled} functions compiled")


if __name__ == "__main__":
    main()
