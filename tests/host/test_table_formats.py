"""Formats that describe themselves: each is read by its own rules, or named."""

import datetime
import gzip
import json
import pickle
import sys
import tarfile
import wave
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.io import wavfile

import nlbp as api
from nlbp.common.notices import gathered_warnings
from nlbp.tables import read_table
from support.tables import NAMES, cells_of, joined, loaded, motor_rows, saved

X = np.arange(12.0).reshape(4, 3) / 4
Y = np.array([0, 1, 1, 0])


def read(content, **reading):
    return read_table(saved(content), **reading)


def refused(message):
    return pytest.raises(api.NlbpError, match=message)


ARFF = """% Valves, made up
@RELATION valves
@attribute 'flow rate'\tREAL
@attribute seal {'soft, ring', hard}
@attribute note string
@attribute seen date "yyyy-MM-dd"
@attribute state{fine,usé}

@DATA
"""


class TestArff:
    @pytest.mark.parametrize(
        "rows",
        [
            "1.5,hard,'it\\'s 5%',2020-01-02,usé\n% so\n\n0, 'soft, ring' ,?,?,fine % end\n",
            '1.5\thard\t"it\'s 5%"\t2020-01-02\tusé\n0 "soft, ring" ? ? fine,\n',
            "{0 1.5, 1 hard, 2 'it\\'s 5%', 3 2020-01-02, 4 usé}\n{2 ?,3 ?}\n",
        ],
        ids=["commas", "spaces", "sparse"],
    )
    def test_its_rows(self, rows):
        table = read(gzip.compress((ARFF + rows).encode()))
        assert [*table.columns] == ["flow rate", "seal", "note", "seen", "state"]
        assert [*zip(*cells_of(table), strict=True)] == [
            (1.5, "hard", "it's 5%", "2020-01-02", "usé"),
            (0, "soft, ring", None, None, "fine"),
        ]

    def test_a_relational_attribute_is_read_as_its_ts_file(self):
        head = "@relation r\n@attribute bag relational\n@attribute a real\n@attribute b real\n"
        head += "@end bag\n@attribute y {p,q}\n@data\n'1,2\\n3,4',p\n"
        ts = "@problemName r\n@classLabel true p q\n@data\n1,2:3,4:p\n5,6:7,8:q\n"
        assert cells_of(read(head + "'5,6\\n7,8',q\n")) == cells_of(read(ts))
        with refused("line 9: .*relational"):
            read(head + "'5,6',q\n")

    @pytest.mark.parametrize(
        ("row", "message"),
        [
            ("1,hard", "line 10: 2 values, but 5"),
            ("{9 1}", "line 10: '9 1'"),
            ("1,hard,a,?,fine,{5}", "weights"),
            ("", "no rows"),
        ],
    )
    def test_faults(self, row, message):
        with refused(message):
            read(ARFF + row)


TS = "#Made up\n@problemName Bumps\n@timeStamps false\n@classLabel true 1 2\n@data\n"


class TestTs:
    def test_channels_take_turns(self):
        table = read(TS + "1,2,3:4,5,?:1\n")
        assert cells_of(table) == [[1], [4], [2], [5], [3], [None], ["1"]]

    def test_time_stamps_and_a_quantity(self):
        head = "@problemname b\n@timestamps true\n@targetlabel true\n@data\n"
        assert cells_of(read(head + "(2020-01-01 10:00:00,1),(2020-01-01 11:00:00,2):0.5")) == [
            [1],
            [2],
            [0.5],
        ]

    def test_many_numbered_classes_are_classes(self):
        rows = "".join(f"{n},{n % 7}:{n % 150}\n" for n in range(300))
        coding = loaded(TS + rows, target="last")[0].coding
        assert (coding.inputs, len(coding.labels)) == (2, 150)

    def test_unequal_lengths(self):
        with refused("line 7: .*equal length"):
            read(TS + "1,2,3:1\n1,2:2\n")


def lvm(*segments, x="One", mark=".", names="X_Value\tpush\tpull\tComment"):
    end = "***End_of_Header***\t\n"
    text = (
        f"LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t{mark}\nX_Columns\t{x}\n{end}"
    )
    text += "***Start_Special***\n1\t2\t3\n***End_Special***\n"
    for rows in segments:
        text += f"\t\nChannels\t2\t\nY_Unit_Label\tN\tV\nX_Dimension\tTime\tTime\n{end}{names}\n"
        text += joined(rows, "\t").replace(".", mark)
    return text


class TestLabview:
    @pytest.mark.parametrize(("separator", "mark"), [("\t", "."), ("\t", ","), (",", ".")])
    def test_segments_are_recordings(self, separator, mark):
        rows = [[0, "1.500", 2], [1, "NaN", 4]]
        table = read(lvm(rows, rows, mark=mark).replace("\t", separator))
        assert cells_of(table) == [[0, 1] * 2, [1.5, None] * 2, [2, 4] * 2]
        assert (table.takes.tolist(), table.select("last")) == ([0, 0, 1, 1], ["pull"])

    @pytest.mark.parametrize(
        ("x", "names", "row"),
        [
            ("No", "X_Value\tpush\tpull\tComment", "\t{0}\t{1}"),
            ("One", "X_Value\tpush\tpull\tComment", "{2}\t{0}\t{1}\tall well"),
            ("Multi", "X_Value\tpush\tX_Value\tpull\tComment", "{2}\t{0}\t{2}\t{1}"),
        ],
    )
    def test_only_channels_are_inputs(self, x, names, row):
        rows = [[row.format(*cells[:2], n / 10)] for n, cells in enumerate(motor_rows())]
        data, _ = loaded(lvm(rows, x=x, names=names), target="pull")
        assert (len(data.train), data.coding.input_columns) == (24, ["push"])

    def test_other_channels_are_refused(self):
        with refused("other channels"):
            read(lvm([[0, 1, 2]]) + "\nX_Value\theat\tComment\n0\t1\n")


def workbook(**sheets):
    with xlsxwriter.Workbook("book.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return Path("book.xlsx").read_bytes()


class TestWorkbooks:
    ROWS = tuple([*map(float, row[:3]), row[3]] for row in motor_rows())

    def test_a_sheet_is_read_as_its_csv(self):
        rows = [
            [],
            [None, "Bench"],
            *([None, *row] for row in (NAMES, *self.ROWS)),
            [None, "Sum", 9],
        ]
        content = workbook(Data=rows, Empty=[])
        assert loaded(content)[0].digest == loaded(joined([NAMES, *self.ROWS]))[0].digest
        table = read(content)
        assert (table.select("2"), table.row_numbers[0]) == (["speed"], 4)

    def test_kinds_of_cells(self):
        day = datetime.date(2020, 1, 2)
        table = read(workbook(S=[["a", "b", "c", "d"], [1.234, "1,5", True, day]]))
        assert cells_of(table) == [[1.234], [1.5], ["TRUE"], ["2020-01-02"]]

    def test_one_of_several_sheets_must_be_named(self):
        content = workbook(Notes=[["a"], [1]], Data=[NAMES, *self.ROWS])
        with refused("'Notes', 'Data': give --sheet"):
            read(content)
        assert len(read(content, sheet="data")) == len(read(content, sheet="2")) == 24
        with refused("no sheet 'Date'"):
            read(content, sheet="Date")

    def test_notes_beside_the_table_need_no_flag(self):
        content = workbook(Notes=[["Read me"], ["Measured on", "Monday"]], Data=[NAMES, *self.ROWS])
        assert len(read(content)) == 24
        content = workbook(Gains=[["a"], [1]], Data=[NAMES, *self.ROWS])
        assert "sheet 'Data'" in loaded(content)[1]

    def test_a_missing_extra_is_named(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "python_calamine", None)
        with refused(r"nlbp\[formats\]"):
            read(workbook(S=[[1]]))


class TestArrays:
    @pytest.mark.parametrize(
        ("array", "cells"),
        [
            (X, X.T.tolist()),
            (np.asfortranarray(X).astype(">f4"), X.T.tolist()),
            (Y, [[0, 1, 1, 0]]),
            (np.array(["a", "b"]), [["a", "b"]]),
            (np.array([1 + 2j, 3 + 4j]), [[1, 3], [2, 4]]),
            (np.array([(1, "a")], dtype=[("n", "i4"), ("kind", "U1")]), [[1], ["a"]]),
        ],
        ids=["matrix", "foreign order", "vector", "labels", "complex", "fields"],
    )
    def test_a_bare_array(self, array, cells):
        np.save("a.npy", array)
        assert cells_of(read_table("a.npy")) == cells

    def test_objects_are_never_unpickled(self):
        np.save("a.npy", np.array([{}, {}]))
        with refused("a.npy is not a NumPy file of numbers"):
            read_table("a.npy")

    @pytest.mark.parametrize(
        ("variables", "options"),
        [
            ({"X": X, "y": Y, "fs": 50, "note": "mine"}, {}),
            ({"X": X, "y": Y}, {"format": "4"}),
            ({"X": scipy.sparse.csc_matrix(X), "y": Y[:, None]}, {"do_compression": True}),
            ({"bench": {"readings": X, "labels": Y}}, {}),
            ({"X": X.T, "y": Y}, {}),
        ],
        ids=["plain", "version 4", "sparse", "struct", "a column a pattern"],
    )
    def test_matlab(self, variables, options):
        scipy.io.savemat("a.mat", variables, **options)
        assert cells_of(read_table("a.mat")) == [*X.T.tolist(), Y.tolist()]

    def test_matlab_7_3(self):
        with h5py.File("a.mat", "w", userblock_size=512) as file:
            for name, array in ("X", X), ("y", Y[:, None] / 1):
                file.create_dataset(name, data=array.T).attrs["MATLAB_class"] = np.bytes_("double")
        with Path("a.mat").open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
        assert cells_of(read_table("a.mat")) == [*X.T.tolist(), Y.tolist()]

    def test_a_cell_array_of_labels(self):
        scipy.io.savemat("a.mat", {"X": X, "y": np.array(["no", "yes"], dtype=object)[Y]})
        assert cells_of(read_table("a.mat"))[-1] == ["no", "yes", "yes", "no"]

    def test_one_of_several_matrices_must_be_named(self):
        scipy.io.savemat("a.mat", {"first": X, "second": 2 * X})
        with refused("--sheet"):
            read_table("a.mat")
        assert cells_of(read_table("a.mat", sheet="second")) == (2 * X).T.tolist()


SAMPLES = np.array([[-1, 0.5], [0, -0.25], [0.75, 0.125]])


def pcm(width):
    codes = (SAMPLES * 2 ** (8 * width - 1)).astype("<i8") + 128 * (width == 1)
    with wave.open("a.wav", "wb") as file:
        file.setparams((2, width, 8000, 0, "NONE", ""))
        file.writeframes(codes.reshape(-1, 1).view(np.uint8)[:, :width].tobytes())
    return Path("a.wav").read_bytes()


def sigmf(datatype, data, starts=(0,), channels=1):
    meta = {"core:datatype": datatype, "core:version": "1.2.0", "core:num_channels": channels}
    captures = [{"core:sample_start": start} for start in starts]
    saved(json.dumps({"global": meta, "captures": captures, "annotations": []}), "a.sigmf-meta")
    return saved(data.tobytes(), "a.sigmf-data")


class TestRecordings:
    @pytest.mark.parametrize("width", [1, 2, 3, 4])
    def test_whole_numbers_have_one_scale(self, width):
        assert cells_of(read(pcm(width))) == SAMPLES.T.tolist()

    def test_floats_and_one_channel(self):
        wavfile.write("a.wav", 8000, SAMPLES[:, 0].astype(np.float32))
        assert cells_of(read_table("a.wav")) == [[-1, 0, 0.75]]

    def test_a_recording_that_was_cut_short_says_so(self):
        with gathered_warnings() as warnings:
            assert len(read(pcm(2)[:-4])) == 2
        assert "table.csv" in warnings[0]

    @pytest.mark.parametrize(
        ("datatype", "data"),
        [
            ("cf32_le", SAMPLES.astype("<f4")),
            ("ci16_be", (SAMPLES * 32768).astype(">i2")),
            ("cu8", (SAMPLES * 128 + 128).astype("u1")),
        ],
    )
    def test_complex_sigmf(self, datatype, data):
        sigmf(datatype, data, starts=(0, 2))
        with tarfile.open("b.sigmf", "w") as archive:
            for name in "a.sigmf-meta", "a.sigmf-data":
                archive.add(name, f"a/{name}")
        for name in "a.sigmf-meta", "a.sigmf-data", "b.sigmf":
            table = read_table(name)
            assert ([*table.columns], cells_of(table)) == (["i", "q"], SAMPLES.T.tolist())
            assert table.takes.tolist() == [0, 0, 1]

    @pytest.mark.parametrize(
        ("datatype", "names"), [("rf32_le", "channel1 channel2"), ("cf32_le", "i1 q1 i2 q2")]
    )
    def test_two_channels_of_sigmf(self, datatype, names):
        table = read_table(sigmf(datatype, X.astype("<f4"), starts=(), channels=2))
        assert [*table.columns] == names.split()
        assert cells_of(table) == X.reshape(-1, len(table.columns)).T.tolist()

    def test_samples_need_their_description(self):
        with refused("needs b.sigmf-meta"):
            read_table(saved(bytes(8), "b.sigmf-data"))


OTHERS = {
    "JSON": '{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n',
    "XML": '<?xml version="1.0"?>\n<a>1,2</a>\n',
    "PDF": b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n1 0 obj\n",
    "LIBSVM": "+1 1:0.5 3:0.25\n-1 2:1 3:0.5\n",
    "Touchstone": "! mine\n# GHz S MA R 50\n1 0.5 20\n",
    "tsf": "@relation r\n@attribute name string\n@frequency daily\n@data\nT1:1,2\n",
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "TDMS": b"TDSm\x0e" + bytes(99),
    "pickle": pickle.dumps([1.0, 2.0]),
    "SQLite": b"SQLite format 3\0" + bytes(99),
    "Portable Network Graphics": b"\x89PNG\r\n\x1a\n" + bytes(99),
}


@pytest.mark.parametrize("name", OTHERS)
def test_any_other_format_is_named(name):
    with refused(f"does not read as a table: .*{name}"):
        read(OTHERS[name])


@pytest.mark.parametrize("first", ["[1],[2]", "1 10:30 11:45", "@time,volts"])
def test_a_table_is_not_taken_for_another_format(first):
    rest = "2 10:31 11:46\n" if " " in first else "1,2\n"
    assert len(read(f"{first}\n{rest * 3}", header="yes")) == 3


def mat():
    scipy.io.savemat("a.mat", {"X": X, "y": Y}, do_compression=True)
    return Path("a.mat").read_bytes()


def npy():
    np.save("a.npy", X)
    return Path("a.npy").read_bytes()


WHOLE = {
    "arff": lambda: (ARFF + "1,hard,'a b',?,fine\n{0 2, 4 usé}\n").encode(),
    "ts": lambda: (TS + "1,2:3,4:1\n5,6:7,8:2\n").encode(),
    "lvm": lambda: lvm([[0, 1, 2]], [[0, 3, 4]]).encode(),
    "xlsx": lambda: workbook(S=[["a"], [1]]),
    "wav": lambda: pcm(3),
    "mat": mat,
    "npy": npy,
}


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.floats(0, 1), st.integers(1, 9) | st.just(9999), st.sampled_from([b"", b",", b"\n", b"\1"])
)
@pytest.mark.parametrize("kind", WHOLE)
def test_a_damaged_file_gives_a_table_or_a_message(kind, share, lost, filling):
    whole = WHOLE[kind]()
    at = int(share * len(whole))
    try:
        assert len(read(whole[:at] + filling + whole[at + lost :])) > 0
    except api.NlbpError as error:
        assert "table.csv" in str(error)
