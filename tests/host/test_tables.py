"""Tables as people, loggers and libraries save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import nlbp as api
from nlbp.common import text as text_files
from nlbp.tables import read_table, records
from nlbp.tables.cells import to_numbers
from nlbp.tables.numbers import parse_number
from nlbp.tables.reading import Reading
from nlbp.tables.table import spelt
from support.cli import nlbp, refusal, train
from support.tables import NAMES, joined, loaded, motor_rows, saved

ROWS = motor_rows()
BODY, CLEAN = joined(ROWS), joined([NAMES, *ROWS])
fuzz = settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])


def beside(name, cells, rows=ROWS):
    """The table with one more column in front."""
    return joined([[name, *NAMES], *([cell, *row] for cell, row in zip(cells, rows, strict=False))])


def changed(*changes):
    rows = [list(row) for row in ROWS]
    for row, column, cell in changes:
        rows[row][column] = cell
    return rows


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("folder/table.csv", data)
    return packed.getvalue()


def columnar(kind):
    getattr(pl.read_csv(CLEAN.encode()), f"write_{kind}")(file := io.BytesIO())
    return file.getvalue()


STAMPS = [f'"2021-05-01 10:{minute:02}:00"' for minute in range(24)]
R_ROWS = [[f'"{n}"', *row[:3], f'"{row[3]}"'] for n, row in enumerate(ROWS, 1)]
AS_CLEAN = {
    "gzip": (gzip.compress(CLEAN.encode()), ""),
    "bzip2": (bz2.compress(CLEAN.encode()), ""),
    "xz": (lzma.compress(CLEAN.encode()), ""),
    "zip": (zipped(CLEAN), ""),
    "parquet": (columnar("parquet"), ""),
    "arrow": (columnar("ipc"), ""),
    "utf-16": (CLEAN.encode("utf-16"), "UTF-16"),
    "old mac": (CLEAN.replace("\n", "\r"), ""),
    "padded quotes": (joined([[f' "{cell}" ' for cell in row] for row in (NAMES, *ROWS)]), ""),
    "aligned": (joined([[f"{cell:>9}" for cell in row] for row in (NAMES, *ROWS)], ""), ""),
    "spaces and commas": (joined([NAMES, *ROWS], "\t").replace(".", ","), ""),
    "tabs and spaces": (
        joined([NAMES, *ROWS], "  ")
        .replace("  cold", "\tcold")
        .replace("  idle", "\tidle")
        .replace("  warm", "\twarm"),
        "",
    ),
    "R with tabs": (
        joined([NAMES, *([f"m{n}", *row] for n, row in enumerate(ROWS))], "\t"),
        "row numbers",
    ),
    "days": (beside("day", [f"0{1 + n // 9}.05.2021" for n in range(24)]), "'day': it is a date"),
    "numpy": ("# " + joined([NAMES, *ROWS], " "), ""),
    "remarks": ("# bench, 2, of, 3\n" + CLEAN + "# paused, a while\n", ""),
    "units": (joined([NAMES, ["1/s", "N m", "°C", ""], *ROWS]), "row 2 for units"),
    "R": (joined([[f'"{name}"' for name in NAMES], *R_ROWS], " "), "row numbers"),
    "R with commas": (joined([NAMES, *R_ROWS]), "row numbers"),
    "pandas": (beside("", range(24)), "row numbers"),
    "pandas twice": (beside("Unnamed: 0", range(24)), "'Unnamed: 0'"),
    "id": (beside("MotorId", np.random.default_rng(0).permutation(999)), "'MotorId'"),
    "counter": (beside("n", range(1, 25)), "'n': it is a row number"),
    "unix time": (beside("time", range(1_600_000_000, 1_700_000_000, 60)), "'time'"),
    "serial dates": (beside("Date", np.arange(24) % 9 + 45_000.5), "'Date'"),
    "empty column": (beside("note", [""] * 24), "'note': it is empty"),
    "settings": ("Range,1,2,3\nGain,5,5,5\n" + "Mode,fast\n" * 9 + CLEAN, "preamble"),
    "totals": (CLEAN + "Total,1.5,700,\n", "footer"),
    "fence": (f"```csv\n{CLEAN}```\n", "footer"),
    "logger": (
        '"TOA5","Rig","CR6","71","OS.9","a.cr6","33","Min"\n"TIMESTAMP","RECORD",'
        + joined([NAMES, ["TS", "RN", "1/s", "Nm", "C", ""], ["", "", "Avg", "Avg", "Avg", "Smp"]])
        + joined([STAMPS[n], n, *row] for n, row in enumerate(ROWS)),
        "'TIMESTAMP': it is a date",
    ),
}


@pytest.mark.parametrize("target", ["state", "last"])
@pytest.mark.parametrize("kind", AS_CLEAN)
def test_as_clean(kind, target):
    content, warning = AS_CLEAN[kind]
    data, warnings = loaded(content, target=target)
    assert data.digest == loaded(CLEAN)[0].digest
    assert data.coding.input_columns == NAMES[:3]
    assert warning in warnings if warning else not warnings


@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
@pytest.mark.parametrize("above", ["", "My motor\n\n", "# logged\n"])
def test_a_file_with_no_header_keeps_its_first_row(separator, above):
    data, warnings = loaded(above + joined(ROWS, separator), target=4)
    assert data.digest == loaded(CLEAN)[0].digest
    assert "has no header" in warnings
    assert not loaded(above + joined(ROWS, separator), target=4, header="no")[1]


@pytest.mark.parametrize(
    ("content", "target", "rows"),
    [
        (joined(changed((0, 3, "rare"))), "last", 24),
        (joined([*row[:3], n % 2] for n, row in enumerate(ROWS)), "last", 24),
        (joined([n % 5, n % 7, n % 2] for n in range(1, 25)), "last", 24),
        (joined(["ab"[n % 2], "xyz"[n % 3], row[3]] for n, row in enumerate(ROWS)), "last", 24),
        ("u,v,w\n" + joined(["ab"[n % 2], "xyz"[n % 3], "pq"[n % 2]] for n in range(9)), "3", 9),
        ("a,x,w\n" + joined(["ab"[n % 2], "xyz"[n % 3], "pq"[n % 2]] for n in range(9)), "a", 9),
        ("% mine\n@attribute s {a,b,c,d}\n@data\n" + BODY + "%\n", "last", 24),
        (joined((row[:3] for row in ROWS), "\t").replace("\t-", "\t\t-") + "1\t\t2\t3", "last", 25),
        ("0,1,2,3\n" + BODY, "3", 24),
        ("400,450,500,state\n" + BODY, "last", 24),
        ("2018,2019,2020\n" + joined(row[:3] for row in ROWS), "2020", 24),
        ("x^2,b,c,state\n" + BODY, "last", 24),
        (beside("ticket", [f"#{n}" for n in range(24)]), "state", 24),
    ],
    ids=range(13),
)
def test_names_are_told_from_data(content, target, rows):
    assert len(loaded(content, target=target)[0].train) == rows


def test_a_first_row_that_could_be_either_is_asked_about():
    content = "10.1,oops,31.0\n" + joined(row[:3] for row in ROWS)
    with pytest.raises(api.NlbpError, match="--header yes or --header no"):
        loaded(content, target="last")
    assert loaded(content, target="last", header="yes")[0].coding.input_columns == ["10.1", "oops"]
    with pytest.raises(api.NlbpError, match=r"row 1, column 'column2': 'oops' is not a number"):
        loaded(content, target="last", header="no")


@pytest.mark.parametrize("header", [[NAMES], []])
@pytest.mark.parametrize("row", [0, 11, 23])
@pytest.mark.parametrize("cell", ["#DIV/0!", "####", "#NUM!", "ERR", ""])
def test_a_faulty_row_is_never_passed_over(header, row, cell):
    with pytest.raises(api.NlbpError, match=f"row {row + 1 + len(header)}, column"):
        loaded(joined(header + changed((row, 0, cell))), target="last")


@pytest.mark.parametrize(
    ("options", "inputs", "targets"),
    [
        ({"target": "1"}, ["torque", "heat", "state"], ["speed"]),
        ({"ignore": "Heat,1"}, ["torque"], ["state"]),
        ({"inputs": "3,speed"}, ["heat", "speed"], ["state"]),
        ({"target": "2-3"}, ["speed", "state"], ["torque", "heat"]),
        ({"target": ["speed", 3], "ignore": "last"}, ["torque"], ["speed", "heat"]),
    ],
)
def test_columns_are_chosen_by_name_or_number(options, inputs, targets):
    coding = loaded(CLEAN, **options)[0].coding
    assert (coding.input_columns, coding.target_columns) == (inputs, targets)


@pytest.mark.parametrize("name", ["1", "last", "b,c"])
def test_a_name_comes_before_a_number_or_a_list(name):
    assert loaded(f'a,"{name}",b,c\n' + BODY, target=name)[0].coding.target_columns == [name]


def test_what_was_swept_stays_an_input():
    assert loaded(joined([["x", "state"], *enumerate("ab" * 12)]))[0].coding.input_columns == ["x"]
    data, warnings = loaded(beside("hertz", range(100, 2500, 100)))
    assert (data.coding.inputs, "may be an ID" in warnings) == (4, True)
    assert loaded(beside("id", range(24)), inputs="1-4")[0].coding.inputs == 4


@pytest.mark.parametrize("slip", ["idle.", "idel", "ｉｄｌｅ", "Idle"])
def test_a_mistyped_label_is_warned_of(slip):
    assert repr(slip) in loaded(joined([NAMES, *changed((9, 3, slip))]))[1]


def test_a_class_that_is_only_held_out_is_still_a_class():
    content = joined([NAMES, *changed((9, 3, "rare"))])
    found = [loaded(content, test=0.5, seed=seed)[0].coding.labels for seed in range(6)]
    assert set(found) == {("cold", "idle", "rare", "warm")}


class TestEncodings:
    ACCENTED = CLEAN.replace("cold", "gelé")

    @pytest.mark.parametrize(("encoding", "named"), [("cp1252", "1252"), ("utf-16", "UTF-16")])
    @pytest.mark.parametrize("sample", [16, 1 << 20])
    def test_no_flag_is_needed(self, encoding, named, sample, monkeypatch):
        monkeypatch.setattr(text_files, "_SAMPLE_BYTES", 2 * sample)
        data, warnings = loaded(
            self.ACCENTED.replace("gelé", "x").replace("warm", "tiède").encode(encoding)
        )
        assert "tiède" in data.coding.labels
        assert named in warnings

    @settings(fuzz, max_examples=40)
    @given(
        st.text(st.characters(min_codepoint=0xC0, categories=["Ll", "Lo"]), min_size=1, max_size=5)
    )
    @example("敷胞巴脖")
    def test_utf_8_is_never_taken_for_another(self, label):
        data, warnings = loaded(CLEAN.replace("cold", label))
        assert (spelt(label) in data.coding.labels, warnings) == (True, "")

    @pytest.mark.parametrize("sample", [16, 1 << 20])
    @pytest.mark.parametrize("label", ["gelé", "°C", "正常"])
    @pytest.mark.parametrize("line", [1, 26])
    def test_a_damaged_byte_garbles_nothing(self, line, label, sample, monkeypatch):
        monkeypatch.setattr(text_files, "_SAMPLE_BYTES", sample)
        lines = CLEAN.replace("warm", label).encode().splitlines(keepends=True)
        lines.insert(line - 1, b"# \xc3 log\n")
        with pytest.raises(api.NlbpError, match=f"line {line}: the byte 0xc3 .*--encoding utf-8"):
            loaded(b"".join(lines))
        data, warnings = loaded(b"".join(lines), encoding="utf-8")
        assert label in data.coding.labels
        assert f"line {line}: bytes that are not utf-8" in warnings

    @pytest.mark.parametrize("label", ["µA", "Größe", "m² €", "«été»", "ação", "„Spaß“", "ÉTÉ"])
    def test_western_words_pass(self, label):
        assert label in loaded(CLEAN.replace("cold", label).encode("cp1252"))[0].coding.labels

    @pytest.mark.parametrize(("label", "encoding"), [("停止", "shift-jis"), ("отказ", "cp1251")])
    def test_another_script_is_not_taken_for_western(self, label, encoding):
        with pytest.raises(api.NlbpError, match=r"line 2: .*--encoding"):
            loaded(CLEAN.replace("cold", label).encode(encoding))

    def test_the_flag_names_any_other(self):
        content = CLEAN.replace("cold", "停止").encode("shift-jis")
        assert "停止" in loaded(content, encoding="shift-jis")[0].coding.labels
        with pytest.raises(api.NlbpError, match="--encoding cannot be 'klingon'"):
            loaded(content, encoding="klingon")


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz", "zip", "parquet", "arrow"])
def test_a_file_that_was_cut_short_is_named(kind):
    with pytest.raises(api.NlbpError, match=r"table\.csv"):
        loaded(AS_CLEAN[kind][0][:-30])


def test_the_limit_is_on_the_unpacked_size():
    path = Path(saved(gzip.compress(b"1,2\n" * 300_000)))
    with (
        pytest.raises(api.NlbpError, match="limit of 1 MiB"),
        text_files.open_text(path, None, 1 << 20),
    ):
        pytest.fail("the file was opened")


class TestMissing:
    GAPPY = changed((2, 1, ""), (9, 1, "NA"), (9, 2, "?"))
    CONTENT = joined([NAMES, *GAPPY])

    def test_they_are_refused_with_all_that_one_needs(self):
        message = refusal("train", "--data", saved(self.CONTENT), "--target", "state")
        for part in "row 4", "3 values", "2 of 24 rows", "'torque', 'heat'", "--missing drop":
            assert part in message

    @pytest.mark.parametrize("test", [None, 0.25])
    def test_dropping_is_deleting(self, test):
        rest = [row for number, row in enumerate(ROWS) if number not in (2, 9)]
        dropped, warnings = loaded(self.CONTENT, missing="drop", test=test)
        assert dropped.digest == loaded(joined([NAMES, *rest]), test=test)[0].digest
        assert "left out 2 of 24 rows" in warnings

    @pytest.mark.parametrize("count", [12, 3000])
    def test_filling_sees_the_training_rows_alone(self, count):
        rows = [[n / 8, "ab"[n % 3 == 0], "xy"[n % 2]] for n in range(count)]
        header = ["size", "mount", "state"]
        saved(joined([header, ["", "", "x"], [1e6, "b", "y"]]), "test.csv")
        content = joined([header, *rows, ["", "NA", "x"], [5, "b", ""]])
        data, _ = loaded(content, missing="fill", test="test.csv")
        assert data.coding.origin.fills == {"size": (count - 1) / 16, "mount": "a"}
        assert len(data.train) == count + 1
        assert data.train.values[-1].tolist() == data.test.values[0].tolist() == [0, 1, 0]

    def test_a_column_that_is_no_input_may_have_gaps(self):
        assert len(loaded(self.CONTENT, ignore="torque,heat")[0].train) == 24

    def test_predict_takes_the_same_remedies(self):
        train("--data", saved(CLEAN), "--target", "state", "--hidden", 2, "--out", "r")
        job = "predict", "r", "--input", saved(self.CONTENT)
        assert "--missing drop" in refusal(*job)
        assert len(nlbp(*job, "--missing", "fill")["predictions"]) == 24
        found = nlbp(*job, "--missing", "drop")
        assert {row["row"] for row in found["predictions"]} == set(range(2, 26)) - {4, 11}
        assert "left out 2" in found["warnings"][0]


class TestPredict:
    def test_the_output_keeps_the_other_columns_as_they_were(self):
        run = api.train(data=saved(CLEAN.replace("state", "label")), target=4, backend="fixed").run
        ids = ["=1+1", *(f"{n:06}" for n in range(1499))]
        saved(beside("id", ids, motor_rows(1500)).replace("state", "label"))
        nlbp("predict", run.folder, "--input", "table.csv", "--output", "out.csv")
        with Path("out.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        assert [row["id"] for row in rows] == ["'=1+1", *ids[1:]]
        assert np.mean([row["label"] == row["input_label"] for row in rows]) > 0.9
        assert "speed" not in rows[0]

    @pytest.mark.parametrize("named", [True, False])
    def test_columns_with_no_names_go_by_their_order(self, named):
        rows = [[row[3], *row[:3]] for row in ROWS]
        header = [["state", *NAMES[:3]]]
        job = {"target": 1, "backend": "fixed", "hidden": 4, "store": False}
        run = api.train(data=saved(joined(header * named + rows)), **job).run
        wanted = api.predict(run, np.array([row[1:] for row in rows], dtype=float))
        for table in rows, [row[1:] for row in rows], header + rows:
            assert api.predict(run, Path(saved(joined(table)))) == wanted
        with pytest.raises(api.NlbpError, match="has 2 columns"):
            api.predict(run, Path(saved(joined(row[2:] for row in rows))))

    def test_the_decimal_mark(self):
        train("--data", saved(CLEAN), "--target", "state", "--hidden", 2, "--out", "r")
        job = "predict", "r", "--input", saved("speed\ttorque\theat\n10,500\t1\t30\n")
        assert "--decimal" in refusal(*job)
        wanted = api.predict("r", np.array([[10.5, 1, 30]]))
        assert nlbp(*job, "--decimal", ",")["predictions"] == wanted


def test_every_printed_warning_is_in_the_json():
    content = beside("", range(24), changed((9, 3, "idlé"))).encode("cp1252")
    job = "train", "--data", saved(content), "--target", "state", "--backend", "fixed", "--json"
    done = subprocess.run([sys.executable, "-m", "nlbp", *job], capture_output=True, text=True)
    printed = [line[9:] for line in done.stderr.splitlines() if line.startswith("warning: ")]
    assert len(printed) >= 3
    assert printed == json.loads(done.stdout)["warnings"]


@fuzz
@given(
    st.lists(st.tuples(*[st.text('ab ,;"\n\té#', max_size=5)] * 2), min_size=4, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(100, 200),
)
def test_cells_come_back_as_written_wherever_a_block_ends(rows, separator, quoting, block):
    text = io.StringIO()
    rows = [["1", "2", "3"]] * 3 + [[str(n), *row] for n, row in enumerate(rows)]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    path = Path(saved(f"sep={separator}\n{text.getvalue()}"))
    with pytest.MonkeyPatch.context() as patch, text_files.open_text(path, None, 1 << 20) as file:
        patch.setattr(records, "_BLOCK_CHARACTERS", block // 4)
        patch.setattr(records, "_BLOCK_ROWS", 1)
        found = [row for block in records.Records(file, Reading()) for row in block.iter_rows()][1:]
    assert [list(row) for row in found] == [[n, *row] for n, row in enumerate(rows, 2)]


def test_a_quote_within_a_cell_is_text_and_an_open_one_is_named():
    assert '5" pipe' in loaded(CLEAN.replace("cold", '5" pipe'))[0].coding.labels
    with pytest.raises(api.NlbpError, match="row 13: check the quotes"):
        loaded(joined([NAMES, *changed((11, 3, '"idle'))]))
    with pytest.raises(api.NlbpError, match="row 13: 6 cells"):
        loaded(joined([NAMES, *changed((11, 3, "idle,,7"))]))


@fuzz
@given(
    st.lists(st.text("0123456789.,-+e% $(')nif", max_size=7) | st.floats().map(repr), min_size=1),
    st.sampled_from(".,"),
)
def test_the_quick_way_to_numbers_is_the_slow_ways_equal(cells, mark):
    wanted = [parse_number(cell, mark) for cell in cells]
    np.testing.assert_array_equal(to_numbers(pl.Series(cells), mark), wanted)


def test_a_long_table_is_read_alike_in_blocks(monkeypatch):
    numbers = np.random.default_rng(0).normal(size=(5000, 2))
    saved("a,b\n" + joined(numbers.tolist()))
    monkeypatch.setattr(records, "_BLOCK_CHARACTERS", 10_000)
    table = read_table("table.csv")
    assert np.array_equal([table.numbers("a"), table.numbers("b")], numbers.T)
    assert table.row_numbers.tolist() == list(range(2, 5002))
