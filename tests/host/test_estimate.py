"""nlbp estimate, against the simulated boards."""

from pathlib import Path

import numpy as np
import pytest

import nlbp as package
from nlbp.boards import backends
from nlbp.boards.backends import Hardware
from nlbp.boards.driver.feeds import inputs_of
from nlbp.boards.link.hosts import TICK, Host
from nlbp.studies import estimate
from nlbp.studies.jobs import job_settings, on_board
from nlbp.studies.timed_board import TimedUsb, simulate
from nlbp.training.loop import Loop
from nlbp.training.plan import make_plan
from nlbp_hdl.boards import board_names, load_board
from support.cli import nlbp, refusal, run, train

TABLE = {"data": "table.csv", "target": "last", "hidden": 8}
SERIES = TABLE | {"series": True, "window": 3, "ahead": 1}


@pytest.fixture(autouse=True)
def table(own_folder):
    values = np.random.default_rng(0).normal(size=(600, 5)).round(3)
    np.savetxt("table.csv", values, "%g", ",", header="a,b,c,d,y", comments="")


def check(plan, board):
    schedule = [plan.epoch(number + 1) for number in range(plan.schedule.epochs)]
    cycles, seconds = simulate(plan, schedule, board, 3_000_000)
    figures = estimate.rehearse(plan, board, 3_000_000)
    print(cycles, seconds, figures)
    assert figures["cycles_per_pattern"] == pytest.approx(cycles, rel=0.1)
    assert figures["seconds"] == pytest.approx(seconds, rel=0.1)
    assert figures["core_seconds"] + figures["link_seconds"] == pytest.approx(figures["seconds"])


@pytest.mark.parametrize(
    ("name", "link", "job"),
    [
        ("ulx3s-85f", "uart", TABLE | {"epochs": 40}),
        ("ulx3s-85f", "uart", SERIES | {"epochs": 20}),
        ("ulx3s-85f", "uart", TABLE | {"epochs": 5, "weight_decay": 0.001}),
        ("ulx3s-85f", "usb", {"words": 20, "epochs": 8}),
        ("ecpix5-85f", "usb", {"words": 20, "epochs": 8}),
        ("ecpix5-85f", "usb", {"words": 100, "epochs": 30, "hidden": 4, "window": 3}),
        pytest.param(
            "ulx3s-85f",
            "uart",
            TABLE | {"engine": "pipeline", "epochs": 100},
            marks=pytest.mark.long,
        ),
        ("ecpix5-85f", "usb", TABLE | {"engine": "pipeline", "epochs": 100}),
    ],
)
def test_the_times_are_within_a_tenth_of_the_simulated_ones(name, link, job):
    check(*with_small_engine(name, link, job))


def with_small_engine(name, link, job):
    """The engines of the virtual board compile sooner than the boards' own."""
    hardware = Hardware.of(settings := job_settings(None, None, **job))
    plan, board = make_plan(settings, hardware), load_board(name).with_link(link)
    engine = hardware.config(plan.run, inputs_of(plan.lessons))
    board = board.with_pipeline(engine) if "engine" in job else board
    changes = {"buffer_bytes": 4096} | ({} if "engine" in job else {"core": engine})
    return plan, board.model_copy(update=changes)


def test_a_users_run_waits_for_the_board_twice(monkeypatch):
    """For its identity, and for the reports with the weights. The benchmark's run does the same."""
    job = TABLE | {"engine": "pipeline", "epochs": 100}
    plan, board = with_small_engine("ecpix5-85f", "usb", job)
    line, run_loop, until = TimedUsb(board, Host.of(board, 0)), Loop.run, {}
    monkeypatch.setattr(backends, "SerialLine", lambda *_: line)
    monkeypatch.setattr(
        Loop, "run", lambda *given: (run_loop(*given), until.update(ticks=line.ticks))[0]
    )
    learned = package.train(**job, backend="board", port="usb", store=False).summary
    assert learned["equals_golden_model"]
    seconds = simulate(plan, [plan.epoch(number + 1) for number in range(100)], board, 0)[1]
    assert until["ticks"] == round(seconds / TICK) == 7


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("name", "link", "job"),
    [
        ("icebreaker", "uart", {"words": 10, "epochs": 20, "hidden": 16}),
        ("icebreaker", "uart", TABLE | {"epochs": 4}),
        ("icebreaker", "uart", SERIES | {"epochs": 1}),
        long("ecpix5-85f", "uart", TABLE | {"epochs": 20, "batch": 8, "momentum": 0.5}),
        long("ecpix5-85f", "usb", {"engine": "pipeline", "words": 1000, "epochs": 50}),
        long("ulx3s-85f", "usb", {"engine": "pipeline", "words": 1000, "epochs": 50}),
        long("ulx3s-12f", "uart", {"engine": "pipeline", "words": 200, "epochs": 2}),
    ],
)
def test_a_boards_own_engine_is_estimated_as_well(name, link, job):
    check(*on_board(job_settings(None, None, board=name, **job), link))


def test_the_timed_host_is_slower_than_usb_allows():
    for name, most in ("ecpix5-85f", 35e6), ("ulx3s-85f", 0.9e6):
        assert Host.of(load_board(name).with_link("usb"), 3_000_000).bytes_per_second <= most


def test_every_board_is_judged_from_flags_or_from_a_run():
    flags = "--words", 20, "--epochs", 3, "--momentum", 0.5
    boards = nlbp("estimate", *flags)["boards"]
    assert list(boards) == board_names()
    assert [name for name in boards if boards[name]["fits"]] == ["ecpix5-85f", "ulx3s-85f"]
    assert "without momentum" in boards["icebreaker"]["reason"]
    assert boards["icebreaker"]["seconds"] is boards["ulx3s-85f"]["reason"] is None

    folder = train(*flags, "--board", "ulx3s-85f")["out"]
    assert nlbp("estimate", folder)["boards"] == boards
    longer = nlbp("estimate", folder, "--epochs", 30, "--board", "ulx3s-85f")["boards"]
    assert list(longer) == ["ulx3s-85f"]
    assert longer["ulx3s-85f"]["core_seconds"] == pytest.approx(
        10 * boards["ulx3s-85f"]["core_seconds"]
    )


@pytest.mark.parametrize(
    ("rate", "flags", "verdict"),
    [
        (1e9, (), "The CPU is the better choice"),
        (10, (), "ulx3s-85f is the better choice"),
        (10, ("--link", "usb"), "ecpix5-85f is the better choice"),
        (10, ("--weight-bits", 9), "No board takes this job"),
    ],
)
def test_it_says_which_is_the_better_choice(rate, flags, verdict, monkeypatch):
    monkeypatch.setattr(estimate, "_cpu_rate", lambda plan: rate)
    status, output = run("estimate", "--words", 100, *flags)
    assert not status
    assert output.splitlines()[-1].startswith(verdict)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--link", "wifi"), "uart or usb, not 'wifi'"),
        (("--board", "arty"), "there is no board 'arty'"),
        (("--epochs", 0), "nothing to estimate"),
        (("--baud", "fast"), "--baud cannot be 'fast'"),
        (("nowhere",), "not a run folder"),
    ],
)
def test_a_faulty_request_is_named(flags, message):
    assert message in refusal("estimate", "--words", 5, *flags)


def test_fixed_reports_the_cycles_of_a_named_board():
    job = "--words", 3, "--epochs", 1
    assert train(*job)["cycles_per_pattern"] is None
    assert train(*job, "--board", "icebreaker")["cycles_per_pattern"] == 2071
    piped = train("--words", 200, "--epochs", 1, "--board", "ulx3s-85f", "--engine", "pipeline")
    assert 16 < piped["cycles_per_pattern"] < 16.2
