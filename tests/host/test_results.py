"""What a run says that it learned: per class, in the targets' units, and beside other runs."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import precision_recall_fscore_support

import nlbp as api
from nlbp.runs import plot
from nlbp.settings.whole import field_name
from nlbp.training.advice.ranges import LayerRanges
from nlbp.training.advice.remedies import Remedies
from support.cli import nlbp, refusal, run, train
from support.tables import joined, saved

STORED = Path(__file__).parent / "stored"
QUICK = {"backend": "fixed", "hidden": 6, "store": False}


def faults(name, count, seed):
    """One row in 25 is a fault, and the faults overlap the rest."""
    random = np.random.default_rng(seed)
    faulty = np.arange(count) % 25 == 0
    x = (random.normal(size=(count, 2)) + 1.3 * faulty[:, None]).round(3)
    y = np.where(faulty, "$fault", "ok$")
    saved(
        joined([["a", "b", "y"], *([*row, label] for row, label in zip(x, y, strict=True))]), name
    )
    return x, y


def test_a_rare_class_is_not_hidden_and_balance_finds_it():
    faults("train.csv", 1000, 0)
    x, y = faults("test.csv", 2000, 1)
    job = "--data", "train.csv", "--test", "test.csv", "--target", "y", "--hidden", 4
    found = train(*job, "--out", "r")
    given = [row["label"] for row in api.predict("r", x)]
    precision, recall, _, count = precision_recall_fscore_support(y, given, zero_division=0)
    assert found["per_class"] == {
        label: {"precision": precision[n], "recall": recall[n], "count": count[n]}
        for n, label in enumerate(["$fault", "ok$"])
    }
    assert found["test_accuracy"] > 0.95 > 0.4 > recall[0]
    assert re.search("commonest class.*--balance", found["warnings"][-1])
    assert Path("r/confusion.png").read_bytes().startswith(b"\x89PNG")

    balanced = train(*job, "--balance")
    assert balanced["per_class"]["$fault"]["recall"] > 0.7
    assert (balanced["patterns"], balanced["warnings"]) == (1000, [])
    assert re.search(
        r"\$fault +\d+\.\d% +\d+\.\d% +80", run("train", *job, "--backend", "float")[1]
    )


def test_balance_is_learned_in_the_gateware_too():
    faults("train.csv", 50, 0)
    job = {"data": "train.csv", "target": "y", "epochs": 2, "balance": True} | QUICK
    gateware = api.train(**job | {"backend": "rtl"}).summary
    assert gateware["equals_golden_model"]
    assert gateware["weights_sha256"] == api.train(**job).summary["weights_sha256"]
    assert "--balance is for" in refusal("train", "--words", 5, "--balance")


def plant(count, seed):
    x = np.random.default_rng(seed).uniform(-2, 2, (count, 2)).round(3)
    return x, np.column_stack([300 + 40 * np.sin(2 * x[:, 0]), x[:, 0] * x[:, 1] / 10])


@pytest.mark.parametrize("targets", [["u"], ["u", "v"]])
def test_rmse_is_in_the_targets_units_beside_a_linear_fit(targets):
    (x, y), (x_test, y_test) = plant(300, 0), plant(100, 1)
    for name, rows in ("train.csv", np.hstack([x, y])), ("test.csv", np.hstack([x_test, y_test])):
        saved(joined([[*"abuv"], *rows.tolist()]), name)
    job = {"data": "train.csv", "test": "test.csv", "inputs": "a,b", "epochs": 60, "hidden": 16}
    found = api.train(**QUICK | job, target=targets)
    y, y_test = y[:, : len(targets)], y_test[:, : len(targets)]
    rows = api.predict(found.run, x_test)
    ours = [[*row["values"].values()] if len(targets) > 1 else [row["value"]] for row in rows]
    linear = LinearRegression().fit(x, y).predict(x_test)
    for key, values in ("test_rmse", ours), ("linear_test_rmse", linear):
        assert found.summary[key] == pytest.approx(np.sqrt(np.mean((values - y_test) ** 2)), 1e-4)
    for each in found.summary["per_target"].values():
        assert each["test_rmse"] < 0.5 * each["linear_test_rmse"]


def test_an_autoencoder_gives_each_rows_reconstruction_error():
    hidden = np.random.default_rng(0).uniform(-1, 1, (300, 1))
    saved(joined([[*"abc"], *(hidden * [1, -20, 300] + [0, 5, 0]).round(3).tolist()]))
    job = "--data", "table.csv", "--target", "1-last", "--hidden", 2, "--epochs", 30
    assert train(*job, "--out", "r")["network"] == "3-2-3"
    rows = saved("a,b,c\n0.5,-5,150\n0.5,15,150\n", "new.csv")
    usual, odd = nlbp("predict", "r", "--input", rows, "--output", "out.csv")["predictions"]
    assert usual["values"] == pytest.approx({"a": 0.5, "b": -5, "c": 150}, rel=0.1)
    assert odd["reconstruction_error"] > 10 * usual["reconstruction_error"]
    assert "reconstruction_error,value_a,value_b" in Path("out.csv").read_text("utf-8")


def test_several_targets_in_an_npz_file_and_in_gateware():
    x, y = plant(20, 0)
    np.savez("plant.npz", x=x, y=y)
    found = api.train(**QUICK | {"data": "plant.npz", "backend": "rtl", "epochs": 1}).summary
    assert (found["network"], found["equals_golden_model"]) == ("2-6-2", True)


@pytest.mark.parametrize(
    "options",
    [{}, {"from_": "flat"}, {"layer_eta": "0.1,0.1", "alpha": 0.5}, {"board": "icebreaker"}],
)
def test_advice_names_only_flags_that_the_command_takes(options):
    job = {"words": 20, "epochs": 3, "backend": "fixed", "hidden": 3, "window": 1}
    api.train(**job, init=0, eta=0.02, out="flat")
    found = api.train(settings := api.Settings(**job | options), store=False)
    signal = found.run.formats.signal
    limited = dict.fromkeys(("h", "ε", "δ", "weights"), (np.array([signal.highest]), signal))
    every_fault = LayerRanges(0, limited, 1.0, 1.0, True).advice(Remedies.of(found.run.settings))
    flags = set(re.findall(r"--([a-z-]+)", " ".join(found.summary["warnings"] + every_fault)))
    assert len(flags) >= 4
    values = {"rounding": "stochastic", "layer-eta": "0.2,0.2", "weight-bits": 12, "hidden": 4}
    for name in flags - {"epochs"}:
        changed = settings.replace(**{field_name(name): values.get(name, 0.5)})
        assert api.train(changed, epochs=0, store=False).summary["epochs"] == 0


def test_runs_are_compared(flowers):
    slow = train(*flowers, "--hidden", 4, "--eta", 0.01, "--test", 0.2, "--out", "$slow$")
    train(*flowers, "--hidden", 4, "--test", 0.2, "--monitor", "off", "--out", "quick")
    found = nlbp("compare", "$slow$", "quick")
    assert [each["settings"] for each in found["runs"]] == [
        {"eta": 0.01, "monitor": "auto"},
        {"eta": None, "monitor": "off"},
    ]
    assert found["runs"][0]["test_accuracy"] == slow["test_accuracy"]
    assert Path(found["plot"]).read_bytes().startswith(b"\x89PNG")
    assert re.search(
        r"--eta.*\n\$slow\$ +0.01 .*\nquick +default", run("compare", "$slow$", "quick")[1]
    )

    Path("quick/result.json").unlink()
    old = shutil.copytree(STORED / "v1", "old")
    found = nlbp("compare", old, "quick")
    assert "balance" not in found["runs"][0]["settings"]
    assert [each["epochs"] for each in found["runs"]] == [2, 10]
    assert "quick has not finished" in found["warnings"][0]
    assert "not a run folder" in refusal("compare", "quick", ".")


def test_axes_have_plain_numbers(monkeypatch):
    def ticks(figure):
        figure.draw_without_rendering()
        labels = [
            axis.get_ticklabels(which="both") for a in figure.axes for axis in (a.xaxis, a.yaxis)
        ]
        return {label.get_text() for group in labels for label in group} - {""}

    monkeypatch.setattr(plot, "png", ticks)
    history = api.train(words=10, epochs=6, **QUICK).history
    for found in plot.learning_curves(history, ""), plot.overlaid_curves({"a": history}):
        assert {"2", "6"} < found
        assert all(re.fullmatch(r"[-−]?[\d.,]+", text) for text in found)
