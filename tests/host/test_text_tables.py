"""The separator, the header and the rows of a text file, as instruments and people leave them."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import nlbp as api
from nlbp.tables import read_table, records
from support.tables import NAMES, cells_of, joined, loaded, motor_rows, saved

ROWS = motor_rows()
CLEAN = joined([NAMES, *ROWS])


def read(content, **reading):
    return read_table(saved(content), **reading)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    separator=st.sampled_from([",", ", ", ";", "\t", "|", " ", "   "]),
    comma=st.booleans(),
    above=st.sampled_from(["", "Bench log\n\n", "# rig 2, day; 3\n", "Rate,5\nMode,fast\n\n"]),
    header=st.booleans(),
    order=st.permutations(range(4)),
    gap=st.none() | st.tuples(st.integers(1, 23), st.integers(0, 2)),
    end=st.sampled_from(["\n", "\r\n", "\r\r\n"]),
)
def test_every_dialect_gives_the_same_cells(separator, comma, above, header, order, gap, end):
    rows = [list(row) for row in ROWS]
    if gap:
        rows[gap[0]][gap[1]] = "?"
    wanted = cells_of(read(joined([NAMES, *rows])))
    text = joined(([row[at] for at in order] for row in [NAMES] * header + rows), separator)
    text = text.replace(".", ",") if comma and "," not in separator else text
    table = read((above + text).replace("\n", end))
    assert cells_of(table) == [wanted[at] for at in order]
    assert (table.named, table.takes.max()) == (header, 0)


def test_an_empty_column_keeps_its_number():
    content = joined([row[0], "", row[1], row[2]] for row in ROWS)
    coding = loaded(content, target=3)[0].coding
    assert (coding.input_columns, coding.target_columns) == (["column1", "column4"], ["column3"])
    assert read("a,,b\n1,,2\n3,,4\n").select("3") == ["b"]


def test_a_scopes_settings_and_times_are_no_inputs():
    beside = [["Record Length", 60], ["Source", "CH2"], ["", ""], ["Probe", 1]] + [["", ""]] * 56
    content = joined([*beside[n], "", n / 500, f"  {np.sin(n):.3f}", ""] for n in range(60))
    data, warnings = loaded(content, target=5, series=True, window=4, ahead=1)
    assert (len(data.train), data.coding.input_columns) == (56, ["column5"])
    assert "columns 1 to 4" in warnings


def test_columns_of_one_name_are_told_apart():
    content = "Count,24\n" + joined([["Unit", *NAMES, "Unit"], *(["V", *r, "A"] for r in ROWS)])
    assert loaded(content, inputs="heat")[0].coding.input_columns == ["heat"]
    table = read(content)
    assert table.select("Unit #2") == table.select("6")
    with pytest.raises(api.NlbpError, match="several columns named 'unit'"):
        table.select("unit")


@pytest.mark.parametrize("gap", [3, 20])
def test_spaces_and_then_a_tab(gap):
    rows = [["?" if n == gap else row[0], *row[1:3]] for n, row in enumerate(ROWS)]
    table = read("".join("   ".join(row) + '\t"a big, old pump"\n' for row in rows))
    assert cells_of(table)[1:] == [*cells_of(read(CLEAN))[1:3], ["a big, old pump"] * 24]


@pytest.mark.parametrize(
    ("separator", "broken"),
    [(",", "1,2,3,idle4,5,6,idle"), (" ", "1 2 3 idle4 5 6 idle"), (" ", "1 3 idle")],
)
def test_a_broken_row_is_named_and_can_be_dropped(separator, broken):
    content = joined([NAMES, *ROWS[:9], [broken], *ROWS[9:]], separator)
    with pytest.raises(api.NlbpError, match=r"row 11: \d cells, but .* 4 columns.*--missing drop"):
        loaded(content, ignore="heat")
    assert loaded(content, missing="drop")[0].digest == loaded(CLEAN)[0].digest


@pytest.mark.parametrize("end", ["\n", "\r\r\n"])
@pytest.mark.parametrize("parting", ["\n", "\n\n\n", ",,,\n", "\n# next\n", joined([NAMES])])
def test_blank_lines_part_recordings(parting, end, monkeypatch):
    monkeypatch.setattr(records, "_BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(records, "_BLOCK_ROWS", 1)
    takes = parting.join(joined(ROWS[start : start + 8]) for start in (0, 8, 16))
    table = read((joined([NAMES]) + "\n" + takes + "\n\n").replace("\n", end))
    assert table.takes.tolist() == [0] * 8 + [1] * 8 + [2] * 8
    assert table.take([7, 8]).takes.tolist() == [0, 1]


def test_a_remark_parts_nothing():
    assert not read(joined([NAMES, *ROWS[:9], ["# paused"], *ROWS[9:]])).takes.any()


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("y\n1\n2\n", [1, 2]),
        ("volts\n1,5\n2,25\n", [1.5, 2.25]),
        ("0.5\n0.25\n", [0.5, 0.25]),
        ("a\nb\na\nb\n", ["a", "b", "a", "b"]),
        ("kind\nbig pump\nfan\nbig pump\nbig pump\n", ["big pump", "fan", "big pump", "big pump"]),
        ("kind\nclass 1\nclass 2\nclass 1\n", ["class 1", "class 2", "class 1"]),
    ],
)
def test_one_column_is_a_table(content, cells):
    assert cells_of(read(content)) == [cells]


def test_commas_in_text_do_not_outvote_the_separator():
    table = read("n;note\n" + joined(([n, "one, two, three"] for n in range(9)), ";"))
    assert cells_of(table) == [[*range(9)], ["one, two, three"] * 9]


def test_the_separator_is_asked_for_and_taken():
    either = joined(["a", "b;c"] for _ in range(5))
    with pytest.raises(api.NlbpError, match="give --separator"):
        read(either)
    assert cells_of(read(either, separator=";", header="no"))[0] == ["a,b"] * 5
    assert loaded(CLEAN.replace(",", ":"), separator=":")[0].digest == loaded(CLEAN)[0].digest
    with pytest.raises(api.NlbpError, match="--separator takes"):
        read(CLEAN, separator="wide")


def test_decimal_commas_between_commas_are_refused():
    with pytest.raises(api.NlbpError, match=r"row 2: 7 cells.*--separator"):
        read(CLEAN.replace(".", ","))


@pytest.mark.parametrize("first", ["2018,2019,", "10.1,oops,31"])
def test_a_first_row_that_is_unlike_the_rest_is_asked_about(first):
    with pytest.raises(api.NlbpError, match="--header yes or --header no"):
        read(first + "\n" + joined(row[:3] for row in ROWS))


def test_names_with_spaces_are_not_put_over_the_wrong_columns():
    with pytest.raises(api.NlbpError, match="3 cells, but the header names 4"):
        read("Shaft speed torque heat\n" + joined((row[:3] for row in ROWS), " "), known=["torque"])


def test_an_exponent_has_no_thousands():
    assert cells_of(read("a;b\n1.234e-01;1\n2.500e+00;2\n"))[0] == [0.1234, 2.5]


@pytest.mark.parametrize("above", ["Model,X1\nRate,100\n\n", "# by me, today\n"])
def test_a_title_is_no_row_of_a_table_of_words(above):
    table = read(above + "size,kind\n" + joined(["ab"[n % 2], "xyz"[n % 3]] for n in range(12)))
    assert ([*table.columns], len(table)) == (["size", "kind"], 12)


def test_other_spellings_of_numbers_and_a_terminals_colours():
    table = read("a;b\n－１．５;\x1b[32mok\x1b[0m\n2.25-;ok\n")
    assert cells_of(table) == [[-1.5, -2.25], ["ok", "ok"]]


@pytest.mark.parametrize("first", ["2018,2019,2020", "time,1,2", "mass,450,500"])
def test_numbers_that_are_clearly_no_data_are_names(first):
    table = read(first + "\n" + joined(row[:3] for row in ROWS))
    assert [*table.columns] == first.split(",")


@pytest.mark.parametrize(("gap", "known"), [("\n", []), ("", ["heat"])])
def test_settings_above_rows_that_begin_with_a_name(gap, known):
    rows = joined([f"m{n}", *row[1:3]] for n, row in enumerate(ROWS))
    table = read(f"Model,X1\nRate,100\n{gap}motor,torque,heat\n{rows}", known=known)
    assert ([*table.columns], len(table)) == (["motor", "torque", "heat"], 24)
