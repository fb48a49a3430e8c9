"""One country and one domain out of a generated file the size of PISA's cognitive file.

    python benchmarks/reading.py [--rows 600000] [--cache FOLDER]

Compares `read_pisa` with pyreadstat's bare read of the same columns, and with itself on a tenth
of the rows. Each read runs in a fresh process. The country is the last of 80, which is the
slowest to reach. The files (2 GB) are kept in the cache folder. Then `read_wide` is compared with
pandas' bare read of the same CSV file, of a complete test and of booklets.
"""

import argparse
import multiprocessing
import resource
import struct
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

COLUMNS, COUNTRIES, BLOCK = 2000, 80, 750
ITEMS = {"M": 82, "R": 202, "S": 115}
KEYS = ["CNT", "CNTSTUID", "CNTSCHID", "BOOKID", "W_FSTUWT"]
LABELS = {0: "No credit", 1: "Full credit", 6: "Not Reached", 9: "No Response"}
MARK = "???"
CASE_COUNT_OFFSET = 80  # in the header of a .sav file


def block(rows: int) -> pd.DataFrame:
    """Students who each see a sixth of the items, with five columns to an item."""
    rng = np.random.default_rng(0)
    booklet = np.arange(rows) % 12
    values = [MARK, 1e6 + np.arange(rows), 1e3 + np.arange(rows) // 30, booklet, 12.5]
    columns = dict(zip(KEYS, values, strict=True))
    for domain, count in ITEMS.items():
        for k in range(count):
            unseen = np.where((booklet - k) % 12 < 2, 0, np.nan)
            item = f"C{domain}{k:03}Q01"
            columns[f"{item}S"] = rng.choice(list(LABELS), rows, p=[0.4, 0.5, 0.03, 0.07]) + unseen
            for suffix in ("TT", "F"):
                columns[item + suffix] = rng.lognormal(11, 0.6, rows).round() + unseen
            for suffix in ("A", "V"):
                columns[item + suffix] = rng.integers(1, 9, rows) + unseen
    return pd.DataFrame(columns)


def generate(path: Path, rows: int) -> None:
    """Write one compressed block with pyreadstat, and repeat its records under new IDs."""
    frame = block(BLOCK + 1)
    assert frame.shape[1] == COLUMNS
    scores = [name for name in frame if name.endswith("01S")]
    partial = path.with_suffix(".partial")
    pyreadstat.write_sav(
        frame,
        str(partial),
        row_compress=True,
        variable_value_labels=dict.fromkeys(scores, LABELS),
        missing_ranges={name: [{"lo": 5, "hi": 9}] for name in scores},
    )
    # A record is 8 bytes of compression codes, then CNT and CNTSTUID in 8 bytes each.
    written, mark = partial.read_bytes(), MARK.ljust(8).encode()
    starts = [written.index(mark) - 8]
    for _ in range(BLOCK):
        starts.append(written.index(mark, starts[-1] + 16) - 8)
    header = bytearray(written[: starts[0]])
    struct.pack_into("<i", header, CASE_COUNT_OFFSET, rows)
    with partial.open("wb") as file:
        file.write(header)
        for row in range(rows):
            record = written[starts[row % BLOCK] : starts[row % BLOCK + 1]]
            country = f"C{row * COUNTRIES // rows:02}".ljust(8).encode()
            file.write(record[:8] + country + struct.pack("<d", 1e6 + row) + record[24:])
    partial.rename(path)


def measure(reader: str, path: Path) -> tuple[float, float, int]:
    """CPU seconds, the process's peak memory in GB, and the persons read."""
    import thetatau as tt

    read_pisa, start = tt.read_pisa, time.process_time()
    if reader == "read_pisa":
        persons = read_pisa(path, domain="math", countries=f"C{COUNTRIES - 1}").n_persons
    else:
        wanted = [f"CM{k:03}Q01{suffix}" for k in range(ITEMS["M"]) for suffix in ("S", "TT")]
        persons = len(pyreadstat.read_sav(str(path), usecols=KEYS + wanted, user_missing=True)[0])
    seconds = time.process_time() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, persons


def wide_csv(path: Path, persons: int, blocks: int, items: int) -> None:
    """Each person takes two neighbouring blocks."""
    import thetatau as tt

    rng, shape = np.random.default_rng(0), (persons, items)
    seen = (np.arange(items) * blocks // items - rng.integers(0, blocks, (persons, 1))) % blocks < 2
    scores = pd.DataFrame(rng.integers(0, 2, shape)).where(seen).add_prefix("y_")
    times = pd.DataFrame(rng.lognormal(3.8, 0.6, shape).round(2)).where(seen).add_prefix("t_")
    tt.survey.write_table(scores.join(times).rename_axis("id"), path)
    read_wide, start = tt.read_wide, time.process_time()
    read_wide(path, "y_{item}", "t_{item}", person="id")
    middle = time.process_time()
    pd.read_csv(path)
    print(
        f"CSV, {persons:,} by {items} in {blocks} blocks: read_wide {middle - start:.2f} CPU s, "
        f"pandas {time.process_time() - middle:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=600_000)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "thetatau-sav"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    runs = [("read_pisa", options.rows // 10), ("read_pisa", options.rows), ("bare", options.rows)]
    results = []
    for reader, rows in runs:
        path = options.cache / f"cognitive_{rows}.sav"
        if not path.exists():
            generate(path, rows)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, memory, persons = pool.submit(measure, reader, path).result()
        results.append((seconds, memory))
        print(f"{reader:9} {persons:7,} of {rows:7,} rows: {seconds:5.1f} CPU s, {memory:.2f} GB")
    (tenth, _), (ours, memory), (bare, _) = results
    print(f"peak memory            {memory:5.2f} GB (target: at most 2)")
    print(f"against the bare read  {ours / bare:5.2f} times (target: at most 1.5)")
    print(f"ten times the rows     {ours / tenth:5.2f} times (target: at most 12)")
    wide_csv(options.cache / "complete.csv", options.rows // 6, blocks=2, items=40)
    wide_csv(options.cache / "booklets.csv", options.rows // 5, blocks=10, items=180)


if __name__ == "__main__":
    main()
