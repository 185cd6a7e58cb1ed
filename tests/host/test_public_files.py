"""Likenesses of public sensor and lab files, and of those that an early release took."""

from pathlib import Path

import numpy as np
import pytest

from nlbp.data.datasets import load_dataset
from nlbp.settings.whole import Settings
from nlbp.tables import read_table
from nlbp.tables.matching import matched
from nlbp_hdl.errors import NlbpError
from nlbp_sim import TANH
from support.tables import cells_of, joined, loaded, saved

X = np.random.default_rng(0).normal(size=(60, 3)).round(3)
SERIES = {"series": True, "window": 4}


def test_a_phones_log_with_closing_semicolons_glued_rows_and_nanoseconds():
    times = 49 * 10**12 + np.cumsum(np.where(np.arange(60) == 10, 10**10, 5 * 10**7))
    lines = [
        f"{row // 30},{'ab'[row // 10 % 2]},{times[row]},{x},{y},{z};"
        for row, (x, y, z) in enumerate(X)
    ]
    lines[40] += lines.pop(41)
    data, _ = loaded("\n".join(lines), target=2, group=1, missing="drop", **SERIES)
    assert data.coding.input_columns == ["column4", "column5", "column6"]
    assert len(data.train) == 7 + 17 + (26 - 4)


@pytest.mark.parametrize("name", ["X", "second", "Source"])
def test_a_scopes_axis_is_no_input_of_a_series_whatever_its_name(name):
    rows = [[name, "CH1", "state"], *([f"{t * 1e-5:.2e}", *X[t, :2]] for t in range(60))]
    assert loaded(joined(rows), **SERIES)[0].coding.input_columns == ["CH1"]
    assert loaded(joined(rows))[0].coding.input_columns == [name, "CH1"]


@pytest.mark.parametrize(("period", "inputs"), [(20, ["drive", "load"]), (60, ["drive"])])
def test_a_sawtooth_is_an_input_and_so_is_a_lone_ramp(period, inputs):
    rows = [[*inputs, "state"], *([t % period / 8, *X[t, : len(inputs)]] for t in range(60))]
    data, warnings = loaded(joined(rows), **SERIES)
    assert (data.coding.input_columns, warnings) == (inputs, "")


@pytest.mark.parametrize(("separator", "end"), [(",", ";"), (" ", ";"), (",", ";;;")])
def test_semicolons_that_only_close_the_rows(separator, end):
    clean = joined([["a", "b", "state"], *X], separator)
    assert loaded(clean.replace("\n", end + "\n"))[0].digest == loaded(clean)[0].digest


def test_a_semicolon_before_a_column_that_is_mostly_empty_parts_cells():
    rows = [["name", "note"], *([f"pump {n}", "" if n else "new"] for n in range(200))]
    assert [*read_table(saved(joined(rows, ";"))).columns] == ["name", "note"]


def test_names_in_single_quotes():
    data, _ = loaded(joined([["'MLII'", "'V5'"], *X[:, :2]]), target="V5")
    assert data.coding.target_columns == ["'V5'"]


@pytest.mark.parametrize(("count", "word"), [(30, "-"), (3000, "-"), (30, "None"), (3000, "ovf")])
def test_a_word_is_missing_among_readings_and_a_category_among_words(count, word):
    rows = [[word if t in (9, count - 2) else t / 8, ("+", word)[t % 2]] for t in range(count)]
    numbers, signs = cells_of(read_table(saved(joined([["level", "sign"], *rows]))))
    assert (numbers.count(None), signs.count(word)) == (2, count // 2)


@pytest.mark.parametrize("form", ["{} °C", "{}mV", "ax:{}", "{})"])
def test_numbers_with_units_are_no_categories(form):
    rows = [["heat", "load", "state"], *([form.format(t % 20 / 2), *X[t, :2]] for t in range(60))]
    with pytest.raises(NlbpError, match="numbers with a unit"):
        loaded(joined(rows))
    with pytest.raises(NlbpError, match="--task classification"):
        loaded(joined(rows), target="heat")
    assert loaded(joined(rows), ignore="heat")[0].coding.input_columns == ["load"]


def test_a_column_of_nothing_but_codes_is_empty():
    rows = [["wind", "sight", "state"], *([x, 99.0, y] for x, y, _ in X)]
    assert loaded(joined(rows), missing_codes="99")[0].coding.input_columns == ["wind"]


def test_a_rare_mark_at_the_end_of_a_scale_is_no_typo():
    marks = [9, *(3 + np.arange(59) % 6)]
    assert loaded(joined([["acid", "state"], *zip(X[:, 0], marks, strict=True)]))[1] == ""


def test_inputs_targets_and_subjects_in_three_files():
    saved(joined(X, " "), "x.txt")
    saved(joined([[1 + row % 3] for row in range(60)]), "y.txt")
    saved(joined([[7 + row // 12] for row in range(60)]), "subject.txt")
    job = Settings(data="x.txt", targets="y.txt", group="subject.txt", inputs="2-last", test=0.2)
    data = load_dataset(job, TANH)
    assert data.coding.input_columns == ["column2", "column3"]
    assert (data.facts["split"], len(data.test)) == ("groups", 12)
    assert load_dataset(job, TANH, data.coding).digest == data.digest
    assert list(matched(read_table("x.txt"), data.coding, False).columns)[-1] == "column3"


def test_a_format_of_tables_is_not_taken_for_a_lexicon():
    saved("@problemName p\n@classLabel true a b\n@data\n1,2:a\n3,5:b\n", "p.ts")
    assert load_dataset(Settings(data="p.ts"), TANH).coding.labels == ("a", "b")
    saved("@relation r\n@attribute x numeric\n@attribute y numeric\n@data\n1,2\n", "r.arff")
    with pytest.raises(NlbpError, match="give --target, with one of 'x', 'y'"):
        load_dataset(Settings(data="r.arff"), TANH)


@pytest.mark.parametrize("places", [[0, 1, 2], [0, 1]], ids=["whole", "with no target"])
def test_an_early_release_left_empty_columns_out(places):
    data, _ = loaded(joined([a, "", b, c] for a, b, c in X), target="last")
    origin = data.coding.origin.model_copy(update={"columns": ("column1", "column3", "column4")})
    early = data.coding.model_copy(update={"origin": origin})
    new = read_table(saved(joined([a, "", *rest] for a, *rest in X[:, places])))
    for coding in data.coding, early:
        patterns = coding.encode(matched(new, coding, False), targets=False)
        assert np.array_equal(patterns.values, data.train.values)


def test_an_early_release_kept_the_quotes_of_arffs_labels():
    rows = joined([x, f"'kind {row % 2}'", y] for row, (x, y, _) in enumerate(X))
    data, _ = loaded(rows, target="last")
    head = "@relation r\n@attribute a real\n@attribute b string\n@attribute c real\n@data\n"
    new = matched(read_table(Path(saved(head + rows, "r.arff"))), data.coding, True)
    assert np.array_equal(data.coding.encode(new).values, data.train.values)
