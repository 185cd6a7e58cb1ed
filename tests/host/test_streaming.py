"""`open_stream`: rows in the user's units, a piece at a time."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nlbp as api
from nlbp.estimators import NlbpRegressor
from nlbp.streaming import benchmark
from nlbp.tables import series as windows
from nlbp.training.rates.choices import rates_of
from nlbp_sim import Patterns
from nlbp_sim.generators import key, xorshift
from nlbp_sim.golden import GoldenModel
from support.cli import nlbp, served
from support.tables import NAMES, joined, motor_rows

RANDOM = np.random.default_rng(0)
TIME = np.arange(600)
#: Two inputs far from zero, and a target that follows their past.
ROWS = np.column_stack([50 + 9 * np.sin(TIME / 5), RANDOM.normal(-3, 0.1, 600)]).round(3)
TARGETS = (1000 + 4 * np.roll(ROWS[:, 0], 1) + 30 * ROWS[:, 1]).round(3)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    def train(rows=None, **options):
        path = tmp_path_factory.mktemp("data") / "table.csv"
        numbers = [["u", "v", "y"], *np.column_stack([ROWS, TARGETS]).tolist()]
        path.write_text(joined(rows or numbers))
        job = {"backend": "fixed", "hidden": 3, "epochs": 1, "target": "last", "store": False}
        return api.train(data=path, **job | options).run

    return train


@pytest.fixture(scope="module")
def series(trained):
    return trained(series=True, window=3)


@pytest.fixture(scope="module")
def forecaster(trained):
    return trained(series=True, window=4, ahead=3, epochs=5)


def shown(run, cuts, **options):
    """The first 60 rows, some not learned from, with new rates at row 25."""
    learns = TIME % 7 > 1
    targets, predictions = np.where(learns, TARGETS, np.nan), []
    with api.open_stream(run, **options) as stream:
        for part in (slice(*ends) for ends in pairwise([0, *sorted([25, *cuts]), 60])):
            predictions += stream.learn(ROWS[part], targets[part], learns[part]).tolist()
            if part.start < part.stop == 25:
                stream.set_rates(0.02)
            stream.counters()
    counters = replace(stream.counters(), cycles=None, squared_error=0, rmse=0)
    return predictions, stream.run().weights_sha256, counters


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 60)),
    st.sampled_from(["fixed", "float"]),
    st.sampled_from(
        [{}, {"delay": (6, 2), "error_levels": 4}, {"momentum": 0.5, "weight_decay": 0.1}]
    ),
)
def test_any_division_gives_the_same_bits(series, cuts, backend, options):
    assert shown(series, cuts, backend=backend, **options) == shown(
        series, [], backend=backend, **options
    )


def test_a_long_piece_is_cut_to_bound_the_memory(series, forecaster, monkeypatch):
    def both():
        forecasts = api.open_stream(forecaster).forecast(np.column_stack([ROWS, TARGETS]))
        return shown(series, []), forecasts.tolist()

    whole = both()
    monkeypatch.setattr(windows, "_PIECE_CELLS", 50)
    assert both() == whole


@pytest.mark.parametrize("engine", ["programmable", "pipeline"])
def test_the_gateware_gives_the_same_bits(series, engine):
    wanted = shown(series, [], engine=engine)
    assert shown(series, [1, 2, 30], backend="rtl", engine=engine) == wanted
    assert (wanted == shown(series, [])) == (engine == "programmable")


def test_a_board_gives_the_same_bits(series):
    with served("--tcp", "0") as port:
        assert shown(series, [9], backend="board", port=port) == shown(series, [])


def test_it_is_the_golden_model_on_a_line_that_starts_at_zero(series):
    with api.open_stream(series, delay=(5, 2)) as stream:
        predictions = stream.learn(ROWS[:40], TARGETS[:40])
    coding, run = series.coding, stream.run()
    scaled = np.column_stack(
        [(ROWS[:40, at] - each.offset) * each.scale for at, each in enumerate(coding.columns)]
    )
    line = np.vstack([np.zeros((2, 2)), scaled]).astype("f")
    targets = ((TARGETS[:40, None] - coding.target.offset) * coding.target.scale).astype("f")
    data = Patterns(6, np.hstack([line[:-2], line[1:-1], line[2:]]), None, targets)
    golden = GoldenModel(run.network, run.rule, run.formats)
    golden.load(series.state)
    learning = golden.quantiser.learning(rates_of(series), 1)
    draws = enumerate(xorshift(key(0, "field"), 40).tolist())
    outputs = np.array([golden.learn(data, row, learning, draw) for row, draw in draws])
    golden.finish()
    assert predictions.tolist() == coding.values(outputs / 4096).tolist()
    assert all(map(np.array_equal, golden.state().weights, run.weights))
    counters = stream.counters()
    assert (counters.rows, counters.learned) == (40, 40)
    assert counters.rmse == pytest.approx(np.sqrt(np.mean((predictions - TARGETS[:40]) ** 2)), 1e-2)


def test_rows_that_teach_nothing_get_what_predict_gives(series):
    wanted = [row["value"] for row in api.predict(series, ROWS)]
    frame = pl.DataFrame({"note": TIME, "v": ROWS[:, 1], "u": ROWS[:, 0]})
    for feed in (
        lambda stream: stream.predict(frame),
        lambda stream: stream.learn(ROWS.tolist(), [None] * 600, False),
        lambda stream: stream.set_rates(0) or stream.learn(ROWS, TARGETS),
    ):
        with api.open_stream(series) as stream:
            assert feed(stream)[2:].tolist() == wanted
        assert stream.run().weights_sha256 == series.weights_sha256


def test_a_forecast_sees_nothing_later_than_its_row(forecaster):
    rows = np.column_stack([ROWS, TARGETS])
    changed = rows + 20 * (TIME >= 400)[:, None]
    with (
        api.open_stream(forecaster, eta=0.05) as whole,
        api.open_stream(forecaster, eta=0.05) as cut,
    ):
        forecasts = whole.forecast(rows)
        others = np.concatenate([cut.forecast(part) for part in np.split(changed, [1, 2, 399])])
    assert np.flatnonzero(forecasts != others)[0] == 400
    assert np.std(forecasts[10:-3] - TARGETS[13:]) < 0.4 * np.std(TARGETS[10:-3] - TARGETS[13:])
    # It learns the pairs that `learn` would be given.
    with api.open_stream(
        replace(forecaster, rule=replace(forecaster.rule, nudge="forward"))
    ) as one:
        one.forecast(rows)
    with api.open_stream(replace(forecaster, rule=one.run().rule)) as other:
        other.learn(rows[:-3], TARGETS[3:])
    assert one.run().weights_sha256 == other.run().weights_sha256
    assert one.counters().learned == 597


@pytest.mark.parametrize("window", [1, 3])
def test_categories_and_classes(trained, window):
    table = [["abcdefghijk"[at % 11], *row[1:]] for at, row in enumerate(motor_rows(90))]
    run = trained([NAMES, *table], **({"series": True, "window": 3} if window > 1 else {}))
    rows, labels = np.array(table)[:, :3], [row[3] for row in table]
    wanted = api.predict(run, rows)
    with api.open_stream(run) as stream:
        assert stream.predict(rows)[window - 1 :].tolist() == [row["label"] for row in wanted]
        scores = stream.predict(rows, scores=True)
        assert scores[-1].tolist() == list(wanted[-1]["scores"].values())
        with pytest.raises(api.NlbpError, match="row 1, column 'state': 'hot' was not in"):
            stream.learn(rows[:2], ["cold", "hot"])
        stream.learn(rows, [None, *labels[1:]], TIME[:90] > 0)
    with api.open_stream(run) as cut:
        for part in np.split(np.tile(rows, (2, 1)), [0, 1, 50]):
            cut.predict(part)
        cut.learn(rows[:7], labels[:7], TIME[:7] > 0)
        cut.learn(rows[7:], labels[7:])
    assert cut.run().weights_sha256 == stream.run().weights_sha256 != run.weights_sha256


def test_an_autoencoder_and_a_saved_run(trained):
    run = trained(target=["u", "v"], inputs=["u", "v"])
    with api.open_stream(run, engine="pipeline") as stream:
        assert np.abs(stream.learn(ROWS, ROWS) - ROWS)[300:, 0].mean() < 1
    saved = api.save_run(stream.run(), "on")
    again = api.load_run("on")
    assert (again.weights_sha256, again.rule) == (saved.weights_sha256, stream.run().rule)
    assert again.rule.delays and api.open_stream("on").run().rule == again.rule
    with pytest.raises(api.NlbpError, match="already holds a run"):
        api.save_run(run, "on")
    np.savetxt("rows.csv", ROWS, delimiter=",", header="u,v", comments="")
    assert len(nlbp("predict", "on", "--input", "rows.csv")["predictions"]) == 600
    assert api.train(from_="on", data="rows.csv", backend="fixed", epochs=1).run.epochs == 2


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        (r"shape \(2,\), and this network takes \(rows, 2\)", lambda s: s.learn(ROWS[0], [1])),
        (r"shape \(2, 3\)", lambda s: s.predict(ROWS[:3].T)),
        ("one length", lambda s: s.predict([[1, 2], [3]])),
        ("2 rows, but 3 targets", lambda s: s.learn(ROWS[:2], TARGETS[:3])),
        ("rows, row 1, column 'v': nan", lambda s: s.predict([[1, 2], [3, np.nan]])),
        ("row 0, column 'u': None", lambda s: s.predict(np.ma.masked_less([[1, 2]], 2))),
        ("targets, row 0, column 'y': inf", lambda s: s.learn(ROWS[:1], [np.inf])),
        ("too large", lambda s: s.learn(ROWS[:1], [1e99])),
        ("must be numbers", lambda s: s.predict([["1", "warm"]])),
        ("complex", lambda s: s.predict([[1j, 2]])),
        ("true or false", lambda s: s.learn(ROWS[:2], TARGETS[:2], [0, 2])),
        ("`learns` has the shape", lambda s: s.learn(ROWS[:2], TARGETS[:2], [True])),
        ("--ahead", lambda s: s.forecast(ROWS)),
        ("finite", lambda s: s.set_rates(np.nan)),
        ("either", lambda s: s.set_rates()),
        ("1 rates were given for 2", lambda s: s.set_rates(layer_eta=[0.1])),
        ("in the core", lambda s: s.set_rates(900)),
    ],
)
def test_a_refused_call_changes_nothing(series, cause, call):
    with api.open_stream(series, delay=(4, 2)) as stream:
        stream.learn(ROWS[:9], TARGETS[:9])
        with pytest.raises(api.NlbpError, match=cause):
            call(stream)
        rest = stream.learn(ROWS[9:], TARGETS[9:])
    assert (rest == api.open_stream(series, delay=(4, 2)).learn(ROWS, TARGETS)[9:]).all()
    with pytest.raises(api.NlbpError, match="closed"):
        stream.predict(ROWS)


def test_what_cannot_be_opened(series):
    for cause, options in {
        "pipeline has no momentum": {"engine": "pipeline", "momentum": 0.5},
        "use --engine pipeline": {"board": "ulx3s-85f", "engine": "programmable", "delay": (2, 1)},
        "whole number": {"delay": "2,1"},
        "back end must be": {"backend": "gpu"},
    }.items():
        with pytest.raises(api.NlbpError, match=cause):
            api.open_stream(series, **options)
    with pytest.raises(api.NlbpError, match="rows of a table"):
        api.open_stream(replace(series, coding=None))


def test_an_interrupted_stream_gives_no_half_learned_weights(series, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("nlbp_sim.compiled.loops.learn", interrupt)
    with pytest.raises(KeyboardInterrupt), api.open_stream(series) as stream:
        stream.learn(ROWS, TARGETS)
    with pytest.raises(api.NlbpError, match="interrupted"):
        stream.run()


def test_the_regressor_takes_several_targets():
    high = ROWS[:, 0] > 50
    for targets in np.column_stack([ROWS.sum(axis=1), ROWS[:, 1]]), np.column_stack([high, ~high]):
        model = NlbpRegressor(8).fit(ROWS, 1.0 * targets).partial_fit(ROWS, 1.0 * targets)
        assert model.predict(ROWS).shape == (600, 2)
        assert model.score(ROWS, targets) > 0.85
    with pytest.raises(ValueError, match="had 2 before"):
        model.partial_fit(ROWS, TARGETS)


def test_the_benchmark_runs(capsys):
    benchmark.main(piece=1000, patterns=2000, rounds=2)
    assert len(capsys.readouterr().out.splitlines()) == 9
