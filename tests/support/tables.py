"""Small tables that the tests make, and what is read from them."""

from pathlib import Path

import numpy as np

from nlbp.common.notices import gathered_warnings
from nlbp.data.datasets import load_dataset
from nlbp.settings.whole import Settings
from nlbp_sim import TANH

NAMES = ["speed", "torque", "heat", "state"]
STATES = "cold", "idle", "warm"


def motor_rows(count=24, seed=0):
    """Three numbers and a class, sorted by class, as cells of text."""
    random = np.random.default_rng(seed)
    return [
        [
            f"{10 + kind + random.normal(0, 0.2):.2f}",
            f"{random.normal(kind - 1, 0.3):.2f}",
            f"{random.normal(30, 5):.1f}",
            STATES[kind],
        ]
        for kind in (3 * row // count for row in range(count))
    ]


def joined(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def saved(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def loaded(content, **options):
    """The data set that training would get, and its warnings as one text."""
    with gathered_warnings() as warnings:
        settings = Settings(**{"data": saved(content), "target": "state"} | options)
        return load_dataset(settings, TANH), "\n".join(warnings)


def cells_of(table):
    """Each column as a list of numbers, or of text. A missing cell is None."""

    def cells(column):
        spellings, numbers, codes = column.distinct()
        values = [s if np.isnan(n) else n for s, n in zip(spellings, numbers.tolist(), strict=True)]
        return [
            None if gone else values[at] for at, gone in zip(codes, column.missing(), strict=True)
        ]

    return [cells(column) for column in table.columns.values()]
