"""A curve for each layer, a softmax and a skip path, from the flags to a run folder."""

from pathlib import Path

import numpy as np
import pytest

import nlbp
from support.cli import refusal, train

ALL_THREE = "--layers", "dense:3,dense:2", "--activation", "LeakyRelu,tanh", "--softmax", "--skip"


def test_layers_mean_what_hidden_means(flowers):
    spelt = train(*flowers, "--layers", "Dense:6, dense:4", "--epochs", 2)
    plain = train(*flowers, "--hidden", "6,4", "--epochs", 2)
    assert spelt["weights_sha256"] == plain["weights_sha256"]
    assert spelt["layers"] == plain["layers"] == ["dense:6", "dense:4"]
    assert "not both" in refusal("train", *flowers, "--layers", "dense:6", "--hidden", 6)
    assert "the kinds are" in refusal("train", *flowers, "--layers", "6")


@pytest.mark.parametrize("backend", ["float", "fixed"])
def test_all_three_learn_and_come_back_from_the_folder(flowers, backend):
    found = train(*flowers, *ALL_THREE, "--epochs", 30, "--out", "r", backend=backend)
    assert (found["engine"], found["train_accuracy"] > 0.95) == ("pipeline", True)
    run = nlbp.load_run("r")
    assert [curve.name for curve in run.network.curves] == ["leaky_relu", "tanh", "softmax"]
    for row in nlbp.predict(run, Path("flowers.csv")):
        assert sum(row["scores"].values()) == pytest.approx(1, abs=0.003)
    again = train(*flowers, *ALL_THREE, "--from", "r", "--epochs", 0, backend=backend)
    assert again["weights_sha256"] == found["weights_sha256"]


def test_the_gateware_learns_all_three_with_no_engine_named(flowers):
    flags = *flowers, *ALL_THREE, "--epochs", 2
    found = train(*flags, "--out", "r", backend="rtl")
    assert (found["weights_sha256"], found["equals_golden_model"]) == (
        train(*flags)["weights_sha256"],
        True,
    )


def test_what_no_engine_runs_is_left_to_the_models(flowers):
    flags = *flowers, "--softmax", "--momentum", 0.5
    assert train(*flags)["delays"] == [0, 0]
    assert "no momentum" in refusal("train", *flags)
    assert "no softmax" in refusal("train", *flowers, "--softmax", "--engine", "programmable")


def test_two_classes_have_scores_that_sum_to_one():
    x = np.random.default_rng(0).normal(size=(80, 2))
    np.savez("t.npz", x=x, y=x[:, 0] > 0)
    result = nlbp.train(data="t.npz", softmax=True, backend="fixed", hidden=4)
    assert result.summary["train_accuracy"] > 0.9
    assert sum(nlbp.predict(result.run, x)[0]["scores"].values()) == pytest.approx(1)
    assert "is classes" in refusal("train", "--softmax", "--words", 5)


def test_a_skip_path_follows_a_trend():
    rows = "".join(f"{t / 10 + np.sin(t / 5)}\n" for t in range(1000))
    Path("trend.csv").write_text("y\n" + rows)
    flags = "--data trend.csv --target y --series --window 8 --ahead 1 --test 0.2 --activation relu"
    plain = train(*flags.split(), "--out", "plain")
    assert train(*flags.split(), "--skip")["test_rmse"] < min(1, plain["test_rmse"])
    added = train(*flags.split(), "--from", "plain", "--skip", "--epochs", 0)
    assert added["test_rmse"] == plain["test_rmse"]


def test_curves_are_counted(flowers):
    assert "2 curves for 1 hidden layer:" in refusal("train", *flowers, "--activation", "relu,tanh")
