"""A real cluster of two worker processes on the loopback interface, and real SIGKILLs."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

distributed = pytest.importorskip("distributed")

# While the file `hold` exists, workers stop inside their next task once four have finished.
SOURCE = """
import os, time
from pathlib import Path
import thetatau as tt

def first_value(fit, seed):
    folder = Path(FOLDER)
    while (folder / "hold").exists() and len(list(folder.glob("study/results/*.parquet"))) >= 4:
        (folder / f"busy-{os.getpid()}").touch()
        time.sleep(0.02)
    return tt.plausible_values(fit, 1, seed=seed).iloc[0, 0]

def run(**where):
    return tt.study({"persons": [150, 200], "items": 4}, generators="m1", models=["m1", "m3"],
                    statistics=first_value, replications=8, **where)
"""


def source(folder):
    return f"FOLDER = {str(folder)!r}\n{SOURCE}"


def runner(folder):
    namespace = {"__name__": "__main__"}
    exec(source(folder), namespace)
    return namespace["run"]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, cluster.get_client() as found:
        yield found


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return runner(tmp_path_factory.mktemp("plain"))(workers=1)


def held_worker(folder, alive):
    """The process ID of a worker that is in the middle of a task."""
    deadline = time.monotonic() + 300
    while not (busy := list(folder.glob("busy-*"))):
        assert alive() and time.monotonic() < deadline
        time.sleep(0.02)
    assert 4 <= len(list(folder.glob("study/results/*.parquet"))) < 16
    return int(busy[0].name.removeprefix("busy-"))


def assert_equal(found, expected):
    pd.testing.assert_frame_equal(found.results, expected.results, check_exact=True)
    pd.testing.assert_frame_equal(*(s.fits.drop(columns="seconds") for s in (found, expected)))


def test_killing_the_driver_loses_nothing(client, uninterrupted, tmp_path):
    (tmp_path / "hold").touch()
    call = f"run(client=Client({client.scheduler.address!r}), path=FOLDER + '/study')"
    script = f"{source(tmp_path)}\nfrom distributed import Client\n{call}"
    with subprocess.Popen([sys.executable, "-c", script]) as driver:
        try:
            held_worker(tmp_path, lambda: driver.poll() is None)
        finally:
            driver.kill()
    (tmp_path / "hold").unlink()
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("study/results/*.parquet")}
    assert_equal(runner(tmp_path)(client=client, path=tmp_path / "study"), uninterrupted)
    assert kept == {file: file.stat().st_mtime_ns for file in kept}


def test_killing_a_worker_loses_nothing(client, uninterrupted, tmp_path):
    (tmp_path / "hold").touch()
    workers = set(client.run(os.getpid).values())
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(runner(tmp_path), client=client, path=tmp_path / "study")
        try:
            victim = held_worker(tmp_path, lambda: not running.done())
            assert victim in workers
            os.kill(victim, signal.SIGKILL)
        finally:
            (tmp_path / "hold").unlink()
        assert_equal(running.result(), uninterrupted)
    assert victim not in client.run(os.getpid).values()
