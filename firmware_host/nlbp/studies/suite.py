"""Unlike jobs, on which the default rates are judged."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nlbp.common.extras import require
from nlbp_hdl.formats import Reals

from . import equaliser

#: `train`'s options. It writes any data that they name into a folder.
Job = Callable[[Path], dict[str, Any]]

_PIPELINE = {"engine": "pipeline", "board": "ulx3s-85f"}
_NARROW = {"narrow": True, "delay": (28, 11), "error_levels": (0, 2)}


def _random() -> np.random.Generator:
    return np.random.default_rng(0)


def _table(make: Callable[[], tuple[ArrayLike, ArrayLike]], **options: Any) -> Job:
    def job(folder: Path) -> dict[str, Any]:
        x, y = make()
        np.savez(folder / "table.npz", x=x, y=y)
        return {"data": folder / "table.npz", "test": 0.25, "split": "random"} | options

    return job


def _series(make: Callable[[], Reals], window: int, ahead: int = 1, **options: Any) -> Job:
    def job(folder: Path) -> dict[str, Any]:
        np.savetxt(folder / "series.csv", make(), header="y", comments="")
        series = {"series": True, "window": window, "ahead": ahead, "test": 0.2}
        return {"data": folder / "series.csv", "target": "y"} | series | options

    return job


def _sklearn(name: str, *arguments: Any, **options: Any) -> Callable[[], Any]:
    def make() -> Any:
        require("sklearn", "sklearn")
        from sklearn import datasets

        given = {"return_X_y": True} if name.startswith("load") else {"random_state": 0}
        return getattr(datasets, name)(*arguments, **given, **options)

    return make


def _line(rows: int, inputs: int, noise: float, causes: int = 0) -> Callable[[], Any]:
    """With `causes`, the inputs are noisy mixtures of only so many."""

    def make() -> tuple[Reals, Reals]:
        random = _random()
        x = hidden = random.normal(size=(rows, causes or inputs))
        if causes:
            x = hidden @ random.normal(size=(causes, inputs))
            x += 0.1 * random.normal(size=x.shape)
        y = hidden @ random.normal(size=hidden.shape[1])
        return x, y / y.std() + noise * random.normal(size=rows)

    return make


def _wave() -> tuple[Reals, Reals]:
    x = _random().uniform(-2, 2, (400, 2))
    return x, np.sin(2 * x[:, 0]) * x[:, 1]


def _seasons() -> Reals:
    turns = 2 * np.pi * np.arange(4000)
    return np.sin(turns / 24) + 0.5 * np.sin(turns / 168) + 0.1 * _random().normal(size=4000)


def _wander() -> Reals:
    return np.convolve(_random().normal(size=4200), 0.95 ** np.arange(200), "valid")


def _mackey_glass() -> Reals:
    y = np.full(3100, 1.2)
    for t in range(18, len(y)):
        y[t] = 0.9 * y[t - 1] + 0.2 * y[t - 18] / (1 + y[t - 18] ** 10)
    return y[100:]


def _equaliser(folder: Path) -> dict[str, Any]:
    equaliser.write_csv(folder / "channel.csv", equaliser.transmit(133_340))
    return {
        **{"data": folder / "channel.csv", "target": "symbol", "test": 0.1, "series": True},
        **{"window": equaliser.WINDOW, "ahead": -(equaliser.WINDOW // 2), "epochs": 1},
        **{"hidden": equaliser.HIDDEN, "engine": "pipeline", "cycles": 1},
    }


JOBS: dict[str, Job] = {
    "iris": _table(_sklearn("load_iris")),
    "wine": _table(_sklearn("load_wine")),
    "breast-cancer": _table(_sklearn("load_breast_cancer")),
    "digits": _table(_sklearn("load_digits")),
    "digits-pipeline": _table(_sklearn("load_digits"), **_PIPELINE),
    "moons": _table(_sklearn("make_moons", 1000, noise=0.15)),
    "diabetes": _table(_sklearn("load_diabetes"), task="regression"),
    "friedman": _table(_sklearn("make_friedman1", 3000, noise=1)),
    "wave": _table(_wave),
    "noisy-line": _table(_line(2000, 8, 0.05)),
    "wide-line": _table(_line(400, 300, 0.05, causes=3), hidden=0),
    "tiny-line-pipeline": _table(_line(32, 2, 0.2), hidden=8, **_PIPELINE),
    "seasons": _series(_seasons, 48),
    "wander": _series(_wander, 16),
    "mackey-glass": _series(_mackey_glass, 18, 12),
    "equaliser-pipeline": _equaliser,
    "words": lambda _: {"words": 1000, "test": 0.1},
}


def nettalk_jobs(corpus: Path) -> dict[str, Job]:
    whole = {"data": corpus / "nettalk.data"}
    common = whole | {"words": corpus / "nettalk.list", "epochs": 50}
    return {
        "nettalk": lambda _: common,
        "nettalk-8-bits": lambda _: common | {"weight_bits": 8},
        "nettalk-pipeline": lambda _: common | _PIPELINE,
        "nettalk-narrow": lambda _: common | _NARROW,
        "nettalk-held-out": lambda _: whole | {"test": 2000, "window": 11, "outputs": "one-hot"},
    }


def fashion_job(source: Path) -> Job:
    """From the four IDX files. Their headers have 16 bytes for images, and 8 for labels."""

    def read(name: str, header: int) -> Any:
        return np.frombuffer(gzip.decompress((source / name).read_bytes()), np.uint8, offset=header)

    def job(folder: Path) -> dict[str, Any]:
        for part in "train", "t10k":
            images = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28 * 28)
            np.savez(folder / part, x=images, y=read(f"{part}-labels-idx1-ubyte.gz", 8))
        return {"data": folder / "train.npz", "test": folder / "t10k.npz"}

    return job
