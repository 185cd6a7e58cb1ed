import csv
from pathlib import Path

from distributed import LocalCluster

import nlbp as api
from nlbp.studies import runner
from support.cli import run, train


def test_a_sweep_survives_a_failed_point_and_resumes(monkeypatch):
    grid = (
        "sweep",
        "eta=0.1,1e-9,0.2",
        "hidden=4,4+3",
        "words=20",
        "epochs=1",
        "--seeds",
        2,
        "--jobs",
        1,
    )
    status, _ = run(*grid)
    assert "4 runs failed" in status
    rows = list(
        csv.DictReader(Path("sweep/summary.csv").read_text(encoding="utf-8-sig").splitlines())
    )
    errors = [
        train("--eta", 0.1, "--hidden", 4, "--words", 20, "--epochs", 1, "--seed", seed)["error"]
        for seed in (0, 1)
    ]
    assert [float(rows[0][f"error_{end}"]) for end in ("low", "high")] == sorted(errors)
    assert "rounds to zero" in Path("sweep/runs.csv").read_text(encoding="utf-8-sig")
    assert Path("sweep/sweep.png").is_file()

    again = []

    def counted(settings, store):
        again.append(settings.eta)
        return api.train(settings, store=store)

    monkeypatch.setattr(runner, "train", counted)
    run(*grid)
    assert again == [1e-9] * 4


def test_a_sweep_of_a_regression_has_its_error_in_the_targets_units(flowers):
    job = {"data": "flowers.csv", "target": "length", "test": 0.2, "hidden": 2, "epochs": 1}
    (row,) = api.sweep({name: [value] for name, value in job.items()}, metric="test_rmse", jobs=1)
    alone = api.train(**job, backend="fixed", store=False).summary
    assert (row["train_rmse"], row["test_rmse"]) == (alone["train_rmse"], alone["test_rmse"])
    assert row["test_rmse"] > 0


def test_a_sweep_on_a_dask_cluster():
    grid = {"eta": [0.1, 0.2], "words": [20], "epochs": [1]}
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None) as cluster:
        remote = api.sweep(grid, "far", scheduler=cluster.scheduler_address)
    assert [row["error"] for row in remote] == [
        row["error"] for row in api.sweep(grid, "near", jobs=2)
    ]
    assert remote[0]["error"] != remote[1]["error"]


def test_reproduce_quickly():
    assert not run("reproduce", "--quick", "--jobs", 1)[0]
    report = Path("reproduction/report.md").read_text(encoding="utf-8")
    assert "failed" not in report
    assert (
        len([*Path("reproduction").glob("*.png")])
        == len([*Path("reproduction").glob("*.csv")])
        == 7
    )
    multipliers = report.partition("multipliers by family")[2]
    assert "| non-linear | 0 |\n| ordinary | 1 |" in multipliers
