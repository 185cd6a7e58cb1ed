"""Several recordings in one file are not one series."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlbp.data.datasets import load_dataset
from nlbp.settings.whole import Settings
from nlbp.tables import read_table, table_from_arrays
from nlbp.tables.series import Series
from nlbp_hdl.errors import NlbpError
from nlbp_sim import TANH
from support.tables import joined, loaded

FORECAST = {"target": "y", "series": True, "window": 4, "ahead": 1}


def beside(**columns):
    """y says which row it is in."""
    rows = zip(*columns.values(), strict=True)
    return joined([[*columns, "y"], *([*row, place + 0.5] for place, row in enumerate(rows))])


def targets_of(data, part):
    return np.floor(data.coding.values(part.targets)).astype(int).tolist()


@settings(max_examples=30, derandomize=True)
@given(
    st.lists(st.integers(1, 12), max_size=4),
    st.integers(1, 4),
    st.integers(-5, 3),
    st.integers(1, 5),
)
def test_windows_lie_within_a_recording_and_a_stride_apart(lengths, window, ahead, stride):
    lengths = [*lengths, 9]
    takes = np.arange(len(lengths)).repeat(lengths)
    table = replace(table_from_arrays(takes), takes=takes)
    wanted = [
        start + row
        for start, length in zip(np.cumsum([0, *lengths]), lengths, strict=False)
        for row in range(max(window - 1, -ahead), length - max(ahead, 0), stride)
    ]
    series = Series(window=window, ahead=ahead, stride=stride, parted=True)
    assert series.ends(table, True).tolist() == wanted


def test_blank_lines_part_recordings():
    content = (
        beside(u=np.sin(range(60))).replace(",19.5\n", ",19.5\n\n").replace(",39.5\n", ",39.5\n\n")
    )
    assert len(loaded(content, **FORECAST)[0].train) == 48
    assert len(loaded(content, **FORECAST, group="none")[0].train) == 56


@pytest.mark.parametrize("lengths", [(20, 20, 20), (17, 31, 24), (24, 24, 24)])
def test_a_count_that_starts_again_needs_a_group(lengths):
    content = beside(unit=np.repeat([7, 3, 5], lengths), cycle=np.r_[*map(range, lengths)] + 1)
    with pytest.raises(NlbpError, match=f"again in row {lengths[0] + 2}.* 3 rec.*--group unit"):
        loaded(content, **FORECAST)
    data, _ = loaded(content, **FORECAST, group="unit", test=0.3)
    assert (len(data.train) + len(data.test), data.coding.input_columns) == (
        sum(lengths) - 12,
        ["cycle", "y"],
    )
    assert len(data.test) + 4 in lengths
    assert len(data.coding.windows(read_table("table.csv"))[1]) == sum(lengths) - 9


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("hour", np.arange(5, 100) % 24),
        ("stunde", np.arange(5, 100) % 24),
        ("time", np.arange(5, 100) % 24),
        ("time", np.arange(5, 100) % 48 / 2),
        ("weekday", np.arange(50) % 5),
        ("tag", [(date(2021, 1, 9) + timedelta(day)).day for day in range(150)]),
        ("packet", np.arange(700) % 256),
        ("triangle", np.abs(np.arange(90) % 30 - 15)),
    ],
)
def test_a_calendar_is_no_count(name, values):
    assert len(loaded(beside(**{name: values}), **FORECAST)[0].train) == len(values) - 4


def test_sensors_that_take_turns_are_gathered():
    data, _ = loaded(beside(sensor=["a", "b"] * 7), **FORECAST, group="sensor")
    assert targets_of(data, data.train) == [8, 10, 12, 9, 11, 13]


def days(numbers):
    return [date(2021, 1, 4) + timedelta(int(day)) for day in numbers]


def test_gaps_and_steps_back_part_recordings_and_weekends_do_not():
    for numbers in np.r_[0:30, 31:61], np.r_[0:30, 300:330], np.r_[0:30, 0:30]:
        data, _ = loaded(beside(date=days(numbers)), **FORECAST)
        assert targets_of(data, data.train) == [*range(4, 30), *range(34, 60)]
    weekdays = [day for day in range(84) if day % 7 < 5]
    assert len(loaded(beside(date=days(weekdays)), **FORECAST)[0].train) == 56


def test_rows_are_put_in_time_order_or_refused():
    data, _ = loaded(beside(date=days(range(30))[::-1]), **FORECAST, test=3)
    assert targets_of(data, data.test) == [2, 1, 0]
    shuffled = beside(date=days(np.random.default_rng(0).permutation(30)))
    with pytest.raises(NlbpError, match="not in time order"):
        loaded(shuffled, **FORECAST)


def test_an_early_releases_series_stays_whole_where_it_resumes():
    content = beside(cycle=np.r_[0:30, 0:30], date=days(np.r_[0:40, 90:110]))
    data, _ = loaded(content, **FORECAST, group="none")
    stored = data.coding.model_copy(update={"series": Series(window=4, ahead=1)})
    resumed = Settings(data="table.csv", **FORECAST, split="random", missing_codes="none")
    found = load_dataset(resumed, TANH, stored)
    assert (found.digest, found.coding, len(found.train)) == (data.digest, stored, 56)
    assert load_dataset(Settings(data="table.csv"), TANH, stored).digest == data.digest
