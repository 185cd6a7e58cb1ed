"""How long a large table takes to become patterns, and in how much memory.

python -m nlbp.tables.benchmark [--rows N] [--columns N] [--digits N] [--window N]
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from . import TableCoding, read_table
from .series import Series

_ROWS_AT_ONCE = 50_000


def write_table(path: Path, rows: int, columns: int, digits: int) -> None:
    """Normal numbers with `digits` decimals, and a last column of three labels."""
    import polars as pl

    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, _ROWS_AT_ONCE):
            count = min(_ROWS_AT_ONCE, rows - start)
            cells: dict[str, Any] = {f"x{n}": random.normal(size=count) for n in range(columns - 1)}
            cells["label"] = random.choice(["idle", "loaded", "stalled"], count)
            pl.DataFrame(cells).write_csv(file, include_header=not start, float_precision=digits)


def load(path: Path, window: int | None) -> dict[str, Any]:
    """Reading, scaling and coding."""
    started, used = time.perf_counter(), time.process_time()
    table = read_table(path)
    series = Series(window=window) if window else None
    patterns = TableCoding.fit(table, "label").model_copy(update={"series": series}).encode(table)
    seconds, busy = time.perf_counter() - started, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "patterns": len(patterns),
        "inputs": patterns.inputs,
        "file_gb": round(path.stat().st_size / 1e9, 3),
        "seconds": round(seconds, 2),
        "cpu_seconds": round(busy, 2),
        "peak_gb": round(peak * (1 if sys.platform == "darwin" else 1024) / 1e9, 3),
    }


def main(
    rows: Annotated[int, typer.Option(min=100)] = 1_000_000,
    columns: Annotated[int, typer.Option(min=2)] = 50,
    digits: Annotated[int, typer.Option(min=0, max=17, help="Decimals of each number.")] = 6,
    window: Annotated[int | None, typer.Option(min=1, help="Load it as a series.")] = None,
) -> None:
    """Write a CSV file, and load it in a fresh process, whose peak memory is then the load's."""
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        path = Path(folder) / "table.csv"
        pool.apply(write_table, (path, rows, columns, digits))
        print(json.dumps(pool.apply(load, (path, window))))


if __name__ == "__main__":
    typer.run(main)
