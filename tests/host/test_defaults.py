"""With no rate given, a run learns well, says what it chose, and gives true advice."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nlbp
from nlbp.boards.backends import Hardware
from nlbp.boards.request import EngineRequest
from nlbp.studies.defaults import judge_defaults
from nlbp.studies.suite import JOBS, nettalk_jobs
from nlbp.training.plan import make_plan
from nlbp.training.rates.choices import rates_of
from nlbp_hdl.boards import load_board
from support.cli import nlbp as command
from support.cli import refusal, train


def table(x, y, name="t.npz"):
    np.savez(name, x=x, y=y)
    return "--data", name


def line(rows, noise=0.1, name="t.npz"):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, (rows, 2))
    return table(x, 2 * x[:, 0] + x[:, 1] + random.normal(0, noise, rows), name)


def wave():
    x = np.random.default_rng(0).uniform(-2, 2, (400, 2))
    return table(x, np.sin(2 * x[:, 0]) * x[:, 1])


def default_of(jobs, name):
    (row,) = judge_defaults({name: jobs[name]}, seeds=1, tune=False)
    return row["default"]


@pytest.mark.parametrize(
    ("name", "most"),
    [
        *[(name, 1.1) for name in ("diabetes", "noisy-line", "seasons", "wander")],
        *[("wide-line", 0.5), ("wave", 0.35), ("friedman", 0.55), ("mackey-glass", 0.2)],
        *[("equaliser-pipeline", 0.7), ("tiny-line-pipeline", 1.5)],
    ],
)
def test_a_regression_stands_beside_the_linear_fit(name, most):
    assert default_of(JOBS, name) < most


@pytest.mark.parametrize("name", ["digits", "digits-pipeline", "moons"])
def test_classes_are_learned(name):
    assert default_of(JOBS, name) > 0.95


@pytest.mark.corpus
@pytest.mark.parametrize(("name", "least"), [("nettalk", 0.99), ("nettalk-8-bits", 0.98)])
def test_nettalk_is_learned(corpus_dir, name, least):
    assert default_of(nettalk_jobs(corpus_dir), name) > least


def test_the_command_sets_a_tuned_figure_beside_the_default():
    (row,) = command("defaults", "wave", "--seeds", 1)["jobs"]
    assert row["tuned"] < row["default"] < 1
    assert "there is no job 'wav'" in refusal("defaults", "wav")


def test_the_choice_is_stored_and_as_flags_it_learns_the_same():
    first = train(*wave(), "--out", "a")
    assert first["layer_etas"][0] > first["final_layer_etas"][0] > first["final_layer_etas"][1]
    assert nlbp.load_run("a").rule.lambda_ == first["lambda"]
    assert rates_of(nlbp.load_run("a")) == pytest.approx(first["final_layer_etas"])
    again = train(*wave(), *shlex.split(first["chosen"]))
    assert (again["weights_sha256"], again["chosen"]) == (first["weights_sha256"], "")
    assert train(*wave(), backend="float")["chosen"] == first["chosen"]


def test_each_layers_own_rate_can_fall():
    flags = "--layer-eta", "0.4,0", "--epochs", 3
    result = nlbp.train(
        backend="fixed", data=wave()[1], layer_eta="0.4,0", layer_eta_final="0.1,0", epochs=3
    )
    assert [record.eta for record in result.history] == pytest.approx([0.4, 0.2, 0.1])
    assert "has 1 rates for 2" in refusal("train", *wave(), *flags, "--layer-eta-final", 0.1)
    assert "--layer-eta-final" in refusal("train", *wave(), *flags, "--eta-final", 0.1)


def test_narrow_weights_are_rounded_at_random_where_the_engine_can():
    narrow = "--words", 100, "--weight-bits", 8
    assert train(*narrow, "--epochs", 30)["train_accuracy"] > 0.95
    assert train(*narrow, "--epochs", 0, "--engine", "pipeline")["rounding"] == "nearest"
    assert train("--words", 100, "--epochs", 0)["rounding"] == "nearest"


def test_a_coarse_table_gets_a_larger_nudge():
    coarse = train("--words", 200, "--table-size", 32, "--epochs", 20)
    assert (coarse["lambda"], coarse["train_accuracy"] > 0.96) == (0.5, True)


@settings(max_examples=60)
@given(
    rows=st.sampled_from([3, 20, 300]),
    inputs=st.sampled_from([1, 5, 60]),
    task=st.sampled_from(["regression", "classification"]),
    shape=st.fixed_dictionaries(
        {
            "hidden": st.sampled_from(["0", "1", "40", "8,8,8"]),
            "activation": st.sampled_from(["tanh", "relu", "logistic"]),
            "epochs": st.sampled_from([0, 1, 10, 1_000_000]),
            "weight_bits": st.sampled_from([4, 8, 16, 18]),
            "cost": st.sampled_from(["entropic", "squared"]),
        }
    ),
    rule=st.sampled_from(
        [
            *[{}, {"momentum": 0.99}, {"batch": "all"}, {"batch": 4, "momentum": 0.5}],
            *[{"alpha": 0.5}, {"rule": "backprop"}, {"error_levels": 8}, {"lambda": 4}],
            *[{"lambda": 1 / 64}, {"eta": 0.002}, {"eta": 1}, {"weight_decay": 0.01}],
        ]
    ),
)
def test_the_core_holds_whatever_is_chosen(tmp_path_factory, rows, inputs, task, shape, rule):
    path, x = (
        tmp_path_factory.mktemp("job") / "t.npz",
        np.random.default_rng(0).normal(size=(rows, inputs)),
    )
    np.savez(path, x=x, y=x[:, 0] if task == "regression" else np.arange(rows) % 2)
    job = nlbp.Settings(data=path, task=task, backend="fixed", **shape, **rule)
    assert all(make_plan(job, Hardware()).epoch(1).etas)


def test_delays_suit_a_small_table_and_its_build():
    flags = "--hidden", 8, "--engine", "pipeline", "--board", "ulx3s-85f"
    small = train(*line(24), *flags, "--out", "small")
    assert (small["delays"], small["train_rmse"] < 2) == ([2, 1], True)
    assert not any("--delay" in warning for warning in small["warnings"])
    assert EngineRequest(Path("small")).plan(load_board("ulx3s-85f")).delays == (2, 1)
    assert train(*line(4000), *flags, "--epochs", 1)["delays"][0] > 50


def test_a_stream_with_longer_delays_stays_steady():
    train(*line(500), "--hidden", 8, "--eta", 0.1, "--out", "a")
    x = np.random.default_rng(1).uniform(0, 10, (3000, 2))
    with nlbp.open_stream("a", delay=(100, 40)) as stream:
        errors = np.ravel(stream.learn(x, y := 2 * x[:, 0] + x[:, 1])) - y
    assert np.abs(errors[-500:]).mean() < 0.5


@pytest.mark.parametrize("epochs", [1, 10])
def test_going_on_never_makes_a_trained_network_worse(epochs):
    start = train(*wave(), "--epochs", 300, "--out", "a")
    later = train(*wave(), "--from", "a", "--epochs", epochs)
    assert later["train_rmse"] <= start["train_rmse"]


def test_going_on_improves_a_network_that_has_more_to_learn():
    start = train(*wave(), "--epochs", 3, "--out", "a")
    assert train(*wave(), "--from", "a", "--epochs", 30)["train_rmse"] < start["train_rmse"] / 2


def test_the_start_is_a_candidate_for_the_best():
    start = train(*wave(), "--epochs", 100, "--test", 0.2, "--out", "a")
    later = train(*wave(), "--from", "a", "--test", 0.2, "--patience", 2, "--eta", 2)
    assert (later["weights_sha256"], later["epochs"]) == (start["weights_sha256"], 2)
    assert "at the start" in later["stopped"]


def test_a_network_behind_the_linear_fit_says_why():
    Path("trend.csv").write_text("y\n" + "".join(f"{t / 10 + np.sin(t / 5)}\n" for t in range(600)))
    series = "--data", "trend.csv", "--target", "y", "--series", "--window", 8, "--ahead", 1
    for flags, cause in [
        ((*series, "--test", 0.2), "beyond the training rows' range"),
        ((*line(300, 2), "--eta", 0.001, "--epochs", 1), "has not fitted the training rows"),
        ((*line(300, 0, "exact.npz"), "--hidden", 2, "--eta", 0.1), "almost exactly linear"),
    ]:
        (warning,) = [each for each in train(*flags)["warnings"] if "linear fit" in each]
        assert cause in warning
    assert train(*line(300, 2), "--test", 0.2)["warnings"] == []


def test_advice_is_true():
    def advice(*flags):
        return json.dumps(train(*flags)["warnings"])

    x = np.random.default_rng(0).normal(size=(300, 2))
    classes = table(x, x[:, 0] > 0)
    # Its outputs are tiny, and yet their signs are right.
    timid = *classes, "--hidden", 0, "--init", 0, "--eta", 0.0002, "--epochs", 1
    assert train(*timid)["train_accuracy"] > 0.9
    assert "ignores" not in advice(*timid)
    assert "ignores its inputs" in advice(*classes, "--init", 0, "--eta", 0.01)
    diverged = advice(*line(300), "--eta", 7, "--epochs", 1)
    assert "worse than it began" in diverged
    assert not re.search(r"(fewer|lower --eta or) --epochs", diverged)
