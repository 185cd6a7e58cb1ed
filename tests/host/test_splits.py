"""Held-out figures that are true: of repeats, of drift, and of what a parent has learned."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from sklearn import datasets

import nlbp as api
from nlbp.common.notices import gathered_warnings
from nlbp.data.datasets import load_dataset
from nlbp.data.words.lexicon import embedded_lexicon, write_lexicon
from nlbp.runs.files import load_run
from nlbp.runs.run import Run
from nlbp.settings.whole import Settings
from nlbp.tables import table_from_arrays
from nlbp.tables.fingerprints import row_prints, word_prints
from nlbp.training.lineage import after_import, load_after
from nlbp_hdl.errors import NlbpError
from nlbp_sim import TANH, Network
from nlbp_sim.backend import State
from nlbp_sim.generators import key, shuffle
from support.tables import joined, loaded, saved

QUICK = {"backend": "fixed", "hidden": 2, "epochs": 1, "eta": 0.05}


def table(x, y):
    x = np.reshape(x, (len(y), -1))
    names = [*(f"x{place}" for place in range(x.shape[1])), "state"]
    return joined([names, *([*row, label] for row, label in zip(x.tolist(), y, strict=True))])


def noise(count=100, columns=3, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(count, columns)).round(4), random.choice(["p", "q"], count)


def rows_of(patterns):
    return {row.tobytes() for row in patterns.dense()}


def child_of(parent, **options):
    """`parent` is a data set that was learned, or a run."""
    if not isinstance(parent, Run):
        parent = Run(Network((1, 1)), parent.coding, State([]), learned=parent.learned)
    with gathered_warnings() as warnings:
        data = load_after(parent, Settings(**options, from_="parent"))
    return data, "\n".join(warnings)


def test_prints_never_change():
    assert word_prints(["abc"]).tolist() == [0xEACF018FBF1678BA]
    cells = table_from_arrays(np.array([["1.50", "Idle"], ["-0", "idle."], ["0", "idle"]]))
    first, second, third = row_prints(cells, ["x0", "x1"]).tolist()
    assert (first, second) == (0xE72044003E863822, third)


def test_random_is_the_seeds_plain_choice_and_so_is_auto_where_nothing_leaks():
    x, y = noise()
    held = np.sort(shuffle(key(3, "split"), 100)[:20])
    for split in "auto", "random":
        data, warnings = loaded(table(x, y), test=0.2, seed=3, split=split)
        column = data.coding.columns[0]
        assert np.allclose(
            data.test.values[:, 0] / column.scale + column.offset, x[held, 0], 0, 1e-5
        )
        assert (warnings, data.facts["split"], data.facts["target"]) == ("", "random", "state")


@pytest.mark.parametrize("order", ["shuffled", "side by side", "pasted"])
@pytest.mark.parametrize("kind", ["one reading", "readings", "many bits"])
def test_copies_stay_on_one_side(kind, order):
    x, y = noise(columns={"one reading": 1, "readings": 3, "many bits": 30}[kind])
    x = (x > 0) * 1 if kind == "many bits" else x
    again = {
        "shuffled": np.random.default_rng(0).permutation(400) % 100,
        "side by side": np.arange(400) // 4,
        "pasted": np.arange(400) % 100,
    }[order]
    data, _ = loaded(table(x[again], y[again]), test=0.3)
    assert (len(data.test), data.facts["split"]) == (120, "random")
    assert not rows_of(data.train) & rows_of(data.test)
    plain, _ = loaded(table(x[again], y[again]), test=0.3, split="random")
    assert rows_of(plain.train) & rows_of(plain.test)


def test_a_sample_that_was_measured_again_stays_on_one_side():
    (x, _), again = noise(columns=4), np.random.default_rng(0).permutation(400)
    data, _ = loaded(table(x[again % 100, :3], x[again % 100, 3] + again / 1e4), test=0.3)
    assert (len(data.test), rows_of(data.train) & rows_of(data.test)) == (120, set())


def test_a_few_measurements_that_are_copied_are_no_truth_table():
    x, y = noise(20)
    data, _ = loaded(table(np.tile(x, (4, 1)), np.tile(y, 4)), test=0.25)
    assert not rows_of(data.train) & rows_of(data.test)


def natural_tables():
    random = np.random.default_rng(0)
    bits = np.tile(list(product((0, 1), repeat=2)), (10, 1))
    yield table(bits, bits.sum(axis=1) % 2)
    levels = random.integers(0, 3, (600, 5))
    yield table(np.array(list("abc"))[levels], levels[:, 0] > 0)
    yield table(np.eye(4, dtype=int)[random.integers(0, 4, (900, 3))], random.choice([0, 1], 900))


@pytest.mark.parametrize("content", [*natural_tables()], ids=["xor", "categories", "one-hot"])
def test_repeats_that_are_a_tables_nature_are_split_as_any_rows(content):
    data, warnings = loaded(content, test=0.25)
    assert (data.digest, warnings) == (loaded(content, test=0.25, split="random")[0].digest, "")
    child, _ = child_of(data, data="table.csv", test=0.5, seed=1)
    assert len(child.test) == len(data.test)
    lines = content.splitlines(keepends=True)
    assert len(loaded(content, test=saved("".join(lines[:21]), "other.csv"))[0].test) == 20
    assert loaded(content, test="table.csv")[0].test is None


def test_a_state_of_rest_is_on_both_sides():
    x, y = noise(200)
    x[::2], y[::2] = 0, "p"
    data, _ = loaded(table(x, y), test=0.3)
    assert (len(data.test), len(rows_of(data.train) & rows_of(data.test))) == (60, 1)


def test_rows_of_a_test_file_that_train_are_not_scored():
    x, y = noise()
    other = saved(table(x[50:][::-1], y[50:][::-1]), "other.csv")
    data, warnings = loaded(table(x[:70], y[:70]), test=other)
    assert (len(data.test), "20 of the 50 rows" in warnings) == (30, True)
    assert len(loaded(table(x[:70], y[:70]), test=other, split="random")[0].test) == 50
    data, warnings = loaded(table(x, y), test=other)
    assert (data.test, data.facts["split"], "no held-out figure" in warnings) == (None, None, True)


@pytest.mark.parametrize("split", ["auto", "random"])
def test_no_descendant_holds_out_what_was_learned(split):
    x, y = noise(200)
    data, _ = loaded(table(x[:100], y[:100]), test=0.3)
    learned = rows_of(data.train)
    for seed, count in (1, 100), (2, 160), (3, 200):
        order = np.random.default_rng(seed).permutation(count)
        name = saved(table(x[order], y[order]), f"{seed}.csv")
        data, _ = child_of(data, data=name, test=0.25, seed=seed, split=split)
        assert not learned & rows_of(data.test)
        assert len(data.test) == count // 4
        learned |= rows_of(data.train)
    fresh = saved(table(*noise(30, seed=1)), "fresh.csv")
    last, _ = child_of(data, data=fresh, test="3.csv", split=split)
    assert len(last.test) == 200 - len(learned)


def test_a_parent_that_learned_every_row_leaves_no_figure():
    data, warnings = child_of(loaded(table(*noise()))[0], data="table.csv", test=0.2)
    assert (len(data.train), data.test, "no held-out figure" in warnings) == (100, None, True)


def test_a_series_never_scores_a_window_that_was_learned():
    x, _ = noise(columns=2)
    content, job = table(x[:, 0], x[:, 1]), {"series": True, "window": 4}
    parent, _ = loaded(content, **job, stride=3, test=10)
    child, _ = child_of(parent, data="table.csv", test=30, stride=1)
    assert (len(child.train), len(child.test)) == (87, 10)
    other = saved(table(x[41:, 0], x[41:, 1]), "other.csv")
    assert len(loaded(table(x[:60, 0], x[:60, 1]), **job, test=other)[0].test) == 40
    pasted = np.vstack([x, x[:20]])
    assert len(loaded(table(*pasted.T), **job, test=30)[0].test) == 13


@pytest.mark.parametrize("periods", [3, 12])
def test_a_periodic_signal_is_scored(periods):
    wave = np.tile(np.sin(np.arange(40) * np.pi / 20).round(4), periods)
    data, _ = loaded(table(np.roll(wave, 3), wave), series=True, window=4, test=20)
    assert len(data.test) == 20


def test_words_that_were_learned_are_not_scored():
    words = embedded_lexicon()[:120]
    write_lexicon("first.data", words[:80])
    write_lexicon("all.data", words[::-1])
    parent = load_dataset(Settings(data="first.data", test=20), TANH)
    unknown = [entry for entry in words[::-1] if entry not in parent.entries]
    child, _ = child_of(parent, data="all.data", test=0.7, seed=1)
    assert set(words) - set(child.entries) == set(unknown)
    letters = sum(len(entry.word) for entry in words[80:])
    assert len(load_dataset(Settings(data="first.data", test="all.data"), TANH).test) == letters
    rest, _ = child_of(parent, data="all.data", words=40, test="rest")
    assert len(rest.test) == sum(len(entry.word) for entry in unknown) - letters


def test_what_an_early_release_learned_is_worked_out_or_else_not_guessed():
    x, y = noise()
    job = QUICK | {"data": saved(table(x, y)), "target": "state", "test": 0.3, "split": "random"}
    api.train(**job, out="first")
    first = replace(load_run("first"), learned=None)
    learned = rows_of(loaded(table(x, y), test=0.3)[0].train)
    Path("table.csv").rename("renamed.csv")
    data, _ = child_of(first, data="renamed.csv", test=0.3, seed=1)
    assert rows_of(data.train) == learned

    saved(table(x[::-1], y[::-1]))
    data, warnings = child_of(first, data="table.csv", test=0.3)
    assert (data.test, data.learned, "no held-out figure" in warnings) == (None, None, True)
    assert len(child_of(first, data="table.csv", test=0.3, split="random")[0].test) == 30


def test_an_imported_networks_rows_stay_unknown():
    data = after_import(loaded(table(*noise()), test=0.2)[0])
    assert "ONNX" in child_of(data, data="table.csv", test=0.2)[1]


def test_so_do_those_of_a_stream_or_a_chip():
    job = {"data": saved(table(*noise())), "target": "state", "test": 0.2}
    api.train(**QUICK, **job, out="first")
    assert child_of(load_run("first"), **job)[1] == ""
    api.save_run(load_run("first"), "adapted")
    data, warnings = child_of(load_run("adapted"), **job)
    assert (len(data.test), "a stream or a chip" in warnings) == (20, True)


def walks(count=600, columns=4):
    return np.cumsum(np.random.default_rng(0).normal(size=(count, columns)), axis=0).round(3)


@pytest.mark.parametrize("target", ["blocks", "walk", "countdown", "one block each"])
def test_rows_that_drift_are_held_out_in_stretches(target):
    x = walks()
    y = {
        "blocks": np.repeat(["ok", "bad"] * 15, 20),
        "walk": walks(columns=5)[:, 4],
        "countdown": np.arange(600)[::-1] / 7,
        "one block each": np.repeat(["a", "b", "c"], 200),
    }[target]
    data, warnings = loaded(table(x, y), test=0.2)
    assert (data.facts["split"], "in stretches" in warnings) == ("stretches", True)
    held = (
        np.flatnonzero(np.arange(600) % 100 // 20 == 2)
        if target == "one block each"
        else np.r_[480:600]
    )
    column = data.coding.columns[0]
    assert np.allclose(data.test.values[:, 0] / column.scale + column.offset, x[held, 0], 0, 1e-3)


def sorted_tables():
    for name in "iris", "wine", "breast_cancer", "digits", "diabetes":
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        for by, order in ("itself", slice(None)), ("target", np.argsort(y, kind="stable")):
            yield pytest.param(x[order], y[order], id=f"{name} by {by}")
        order = np.lexsort((x[:, 2], y) if name != "diabetes" else (x[:, 2],))
        yield pytest.param(x[order], y[order], id=f"{name} by an input")
    sweep = np.linspace(-3, 3, 200)
    yield pytest.param(sweep, np.sin(sweep), id="a sweep")
    grid = np.array(list(product(sweep[::10], sweep[::8])))
    yield pytest.param(grid, np.sin(grid).prod(axis=1), id="a grid")


@pytest.mark.parametrize(("x", "y"), [*sorted_tables()])
def test_a_table_that_is_only_sorted_is_split_at_random(x, y):
    data, warnings = loaded(table(x, y), test=0.2)
    assert (data.facts["split"], warnings) == ("random", "")
    assert np.abs(data.test.values).max() < 7.9


def test_subjects_are_held_out_whole():
    x, y = noise()
    subjects = np.arange(100) % 10
    content = table(np.column_stack([subjects, subjects + x[:, 0] / 100]), y)

    def subjects_of(data, part):
        (column,) = data.coding.columns
        return set(np.round(part.values[:, 0] / column.scale + column.offset).tolist())

    data, _ = loaded(content, group="x0", test=0.3)
    held = subjects_of(data, data.test)
    assert (len(held), held & subjects_of(data, data.train)) == (3, set())
    child, _ = child_of(data, data="table.csv", test=0.2, seed=5)
    assert (child.facts["split"], subjects_of(child, child.test) < held) == ("groups", True)


def test_groups_may_have_more_names_than_a_category():
    x, y = noise(2400, 1)
    content = table([[f"unit {row // 2}", x[row, 0]] for row in range(2400)], y)
    assert len(loaded(content, group=1, series=True, window=2)[0].train) == 1200


def test_targets_come_from_a_second_file():
    x, _ = noise(columns=4)
    saved(joined([["i", "q"], *x[:, :2].tolist()]), "in.csv")
    saved(joined([["i", "q"], *x[:, 2:].tolist()]), "out.csv")
    whole, _ = loaded(joined([list("abcd"), *x.tolist()]), target="c,d", test=0.2)
    job = {"data": "in.csv", "targets": "out.csv"}
    data = load_dataset(Settings(**job, test=0.2), TANH)
    assert (data.digest, data.facts["target"]) == (whole.digest, "target_i,target_q")
    assert child_of(data, **job, test=0.2)[0].digest == whole.digest
    assert load_dataset(Settings(**job, target=2), TANH).coding.input_columns == ["i", "q"]

    np.savetxt("in2.csv", x[:9, :2] + 1, "%.4f", ",", header="i,q", comments="")
    np.savetxt("out2.csv", x[:9, 2:], "%.4f", ",", header="i,q", comments="")
    both = Settings(**job, test="in2.csv", test_targets="out2.csv")
    assert len(load_dataset(both, TANH).test) == 9
    with pytest.raises(NlbpError, match=r"100 rows and out2\.csv has 9"):
        load_dataset(Settings(data="in.csv", targets="out2.csv"), TANH)
