"""Convolutions, from the flags to a run folder."""

from pathlib import Path

import numpy as np
import pytest

import nlbp
from support.cli import refusal, train

BUMPS = "--data", "bumps.npz", "--test", 0.25, "--activation", "relu", "--softmax"


@pytest.fixture(autouse=True)
def bumps():
    """A rising or a falling ramp, anywhere along a noisy row."""
    random = np.random.default_rng(0)
    y, t = random.integers(2, size=600), np.arange(36) - random.integers(2, 26, (600, 1))
    ramps = np.where(y[:, None], t, 7 - t) * (t >= 0) * (t < 8)
    np.savez("bumps.npz", x=ramps + random.normal(size=t.shape), y=y)


@pytest.mark.parametrize("backend", ["float", "fixed"])
def test_it_learns_along_a_row_and_comes_back_from_the_folder(backend):
    layers = "--layers", "conv:6:5:pad=2,maxpool:3,conv:4:3,avgpool:2"
    found = train(*BUMPS, *layers, "--out", "r", backend=backend)
    assert found["test_accuracy"] > 0.95
    assert found["layers"] == ["conv:6:5:pad=2,maxpool:3", "conv:4:3,avgpool:2"]
    assert nlbp.load_run("r").network.shape == (36, 1)
    again = train(*BUMPS, *layers, "--from", "r", "--epochs", 0, backend=backend)
    assert again["weights_sha256"] == found["weights_sha256"]
    assert len(nlbp.profile("r")["layers"]) == 3


@pytest.mark.parametrize(
    ("flag", "shape"),
    [("36", (36, 1)), ("4,9", (4, 9, 1)), ("12,1,3", (12, 3)), ("3,4,3", (3, 4, 3))],
)
def test_a_shape_has_one_meaning(flag, shape):
    train(*BUMPS, "--layers", "conv:2:3", "--shape", flag, "--epochs", 1, "--out", "r")
    assert nlbp.load_run("r").network.shape == shape


def test_a_series_has_its_columns_as_channels():
    rows = "".join(f"{np.sin(t / 3)},{np.cos(t / 7)}\n" for t in range(900))
    Path("waves.csv").write_text("a,b\n" + rows)
    flags = "--data waves.csv --target a --series --window 10 --ahead 1 --test 0.2 --out r"
    assert train(*flags.split(), "--layers", "conv:4:3")["test_rmse"] < 0.05
    assert nlbp.load_run("r").network.shape == (10, 2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--layers conv:2:3 --shape 35", "36"),
        ("--layers conv:2:5 --shape 12,3", "larger than its input, which is 12 × 3"),
        ("--layers conv:2:3 --recurrent", "cannot be recurrent"),
        ("--layers conv:2:3 --engine programmable", "conv"),
        ("--layers conv:2:3,maxpool:2 --delay 3,2,1", "2 layers of weights"),
    ],
)
def test_what_does_not_fit_is_refused(flags, cause):
    assert cause in refusal("train", "--data", "bumps.npz", *flags.split())


def test_a_kernels_default_rate_follows_its_delay():
    flags = *BUMPS, "--layers", "conv:6:5,maxpool:4", "--epochs", 3
    soon, late = (train(*flags, "--delay", f"{delay},1") for delay in (2, 64))
    assert late["layer_etas"][0] < soon["layer_etas"][0] / 4
    assert late["lambda"] == soon["lambda"] == 0.5
