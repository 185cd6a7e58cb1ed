"""Cells that are not what they seem: codes for no reading, lone outliers, and slips in labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlbp.tables import table_from_arrays
from nlbp.tables.codes import suspects
from nlbp.tables.matching import matched
from nlbp.tables.missing import without_codes
from nlbp.tables.outliers import outliers
from nlbp_hdl.errors import NlbpError
from support.tables import joined, loaded, saved

RANDOM = np.random.default_rng(0)
LEVEL = RANDOM.uniform(0, 10, 300).round(3)
TAIL = RANDOM.lognormal(0, 2, 300).round(3)
GAINS = np.where(RANDOM.random(300) < 0.1, RANDOM.integers(100, 30_000, 300), 0)


def table(x, y):
    return joined([["x", "state"], *zip(x.tolist(), y.tolist(), strict=True)])


def having(numbers, *values):
    changed = numbers.astype(float)
    changed[17 : 17 + len(values)] = values
    return changed


@pytest.mark.parametrize(
    ("numbers", "values"),
    [
        *((LEVEL, [code]) for code in (-200, -999, -9999, 9999, 999.9, -999.25, 9.9e37, -32768)),
        (LEVEL - 5, [-99]),
        (LEVEL, [-9999, -8888, 65535]),
        (LEVEL * 150, [-200] * 3),
        (TAIL, [-999]),
        (TAIL, [1e20]),
        (LEVEL > 5, [-9999]),
        (LEVEL.astype(np.float32), [float(np.float32(-9999.9))]),
    ],
)
def test_a_code_is_found(numbers, values):
    assert suspects(table_from_arrays(having(numbers, *values)), ["x0"]) == sorted(set(values))


@pytest.mark.parametrize(
    "numbers",
    [
        having(GAINS, 99_999, 99_999),
        having(LEVEL * 9.5, 99),
        having(LEVEL * 70 - 190, -200),
        having(LEVEL, -1, -1, -1),
        np.arange(-1000, 100, 100).repeat(3),
        np.tile([-200, 0, 200], 9),
        np.tile([0, 65535], 9),
        np.array([5, 50, 5000, -999]),
        TAIL * 1e30,
        np.tile([0, 1e15, 1e18, 1e20], 9),
    ],
)
def test_a_reading_is_no_code(numbers):
    assert suspects(table_from_arrays(numbers), ["x0"]) == []


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("where", ["x", "state"])
def test_a_code_is_refused_until_it_is_settled(where, rows):
    clean = np.concatenate([LEVEL + step / 7777 for step in range(rows)])
    columns = {"x": clean, "state": 2 * clean}
    content = table(*(columns | {where: having(columns[where], -9999)}).values())
    with pytest.raises(NlbpError, match=f"-9999 in row 19 of '{where}'.*--missing-codes=-9999"):
        loaded(content)
    with pytest.raises(NlbpError, match=r"row 19.*missing value"):
        loaded(content, missing_codes=-9999)
    data, _ = loaded(content, missing_codes="-9999", missing="drop")
    rest = np.delete(clean, 17)
    assert (data.digest, data.coding.missing_codes) == (
        loaded(table(rest, 2 * rest))[0].digest,
        (-9999,),
    )
    assert loaded(content, missing_codes="none")[0].coding.missing_codes == ()


def test_a_code_is_matched_in_single_precision_too():
    cells = table_from_arrays(np.array([1, -999.9], np.float32))
    assert without_codes(cells, ["x0"], [-999.9]).columns["x0"].missing().tolist() == [False, True]


@pytest.mark.parametrize("values", [[5000], [-123], [5000, 5001, -777.7]])
def test_no_lone_outlier_sets_a_scale(values):
    clean = loaded(table(LEVEL, LEVEL))[0].coding
    far = having(LEVEL, *values)
    data, warnings = loaded(table(far, far), missing_codes="none")
    assert data.coding.columns[0].scale == pytest.approx(clean.columns[0].scale, 0.02)
    assert data.coding.target.scale == pytest.approx(clean.target.scale, 0.02)
    assert (len(data.train), "row 19" in warnings) == (300 - len(values), True)


@pytest.mark.parametrize("numbers", [TAIL, GAINS, LEVEL > 9.95, RANDOM.standard_t(3, 300)])
def test_no_row_of_a_long_tail_is_clipped_whichever_are_held_out(numbers):
    for seed in range(4):
        data, warnings = loaded(table(numbers * 1, LEVEL), test=0.5, seed=seed)
        assert (np.abs(data.test.values).max() < 7.9, warnings) == (True, "")


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=40))
def test_outliers_are_few_and_outermost(values):
    numbers = np.array(values)
    far = outliers(numbers)
    assert far.sum() <= 2
    assert ((numbers[far] < numbers[~far].min()) | (numbers[far] > numbers[~far].max())).all()


@pytest.mark.parametrize(
    "slip", ["Not ok", "not ok.", "notok", "not  ok", "ｎｏｔ ｏｋ", "NOT OK。"]
)
def test_a_slip_is_the_common_label(slip):
    def rows(labels):
        return joined([["x", "kind", "state"], *zip(LEVEL, labels, labels, strict=False)])

    labels = ["fine", "not ok"] * 10
    clean, _ = loaded(rows(labels))
    data, warnings = loaded(rows([*labels[:-1], slip]))
    assert data.digest == clean.digest
    assert all(f"{name!r}: took {slip!r} for 'not ok'" in warnings for name in ("kind", "state"))
    other = saved(joined([["x", "kind", "state"], [1.5, slip, slip]]), "other.csv")
    data, warnings = loaded(rows(labels), test=other)
    assert (data.test.targets.tolist(), "other.csv, column 'kind'" in warnings) == ([[1]], True)
    new = table_from_arrays(np.array([["1.5", slip]]), names=["x", "kind"])
    patterns = clean.coding.encode(matched(new, clean.coding, False), targets=False)
    assert np.array_equal(patterns.dense(), data.test.dense())


def test_common_labels_that_differ_in_case_stay_apart():
    labels = np.array(["AA"] * 60 + ["Aa"] * 30 + ["aa"] * 4 + ["Aa."])
    assert loaded(table(LEVEL[:95], labels))[0].coding.labels == ("AA", "Aa", "aa")


def test_serial_numbers_do_not_give_sorted_classes_away():
    def inputs(first):
        rows = ([LEVEL[row], first + row, "ab"[row // 30]] for row in range(60))
        return loaded(joined([["x", "tag", "state"], *rows]))[0].coding.input_columns

    assert (inputs(1), inputs(4711), inputs(20)) == (["x"], ["x"], ["x", "tag"])
