"""Columns of dates and times: which they are, and what they read."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.columns import holds_text
from nlbp.tables.table import DataTable, is_missing, words_of

_NAME = re.compile(
    r"(.* )?(time|timestamp|datetime|date|elapsed|zeit|datum|seconds|millis)( .*)?"
    r"|ts?( (s|ms|us|µs|ns|sec|min|h))?"
)
_DATE = r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{1,4}|\d{4}-\d\d"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm]|Z|UTC|[-+]\d\d:?\d\d)?"
STAMP = re.compile(rf"({_DATE})([ T,]+{_CLOCK})?|{_CLOCK}")

_DAYS = "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%d-%b-%Y"
_SHORT_DAYS = "%d.%m.%y", "%d/%m/%y", "%m/%d/%y"
_CLOCKS = "", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p"
_PROBED, _LEAST_TICKS = 200, 20
_NEARLY_ALL, _JITTER = 0.9, 0.25
_DAY = 86_400.0
#: In hours, in minutes, as 2300 spells them, and in seconds.
_DAY_LENGTHS = 24, 1440, 2400, _DAY


def is_time(table: DataTable, name: str) -> bool:
    """Dates and times of day, or numbers that are named as a time and never fall."""
    column = table.columns[name]
    if holds_text(table, name):
        texts = column.spellings or column.oddities.values()
        stamps = [bool(STAMP.fullmatch(text)) for text in texts if not is_missing(text)]
        return 2 * sum(stamps) > len(stamps)
    return bool(_NAME.fullmatch(words_of(name))) and len(_rises(column.numbers())) > 2


def ticks(table: DataTable, name: str) -> bool:
    """Whether a column rises in even steps, as a clock does. A sawtooth comes back."""
    steps = _rises(numbers := table.columns[name].numbers())
    return bool(
        len(steps) >= _LEAST_TICKS
        and np.mean(np.abs(steps / np.median(steps) - 1) < _JITTER) > _NEARLY_ALL
        and len(np.unique(numbers)) > _NEARLY_ALL * len(steps)
    )


def _rises(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Its steps, or none unless nearly all of them go up."""
    steps = np.diff(numbers[~np.isnan(numbers)])
    return steps if np.count_nonzero(steps > 0) > _NEARLY_ALL * len(steps) else steps[:0]


def clock_of(table: DataTable, others: Collection[str]) -> tuple[str, NDArray[np.float64]] | None:
    """The finest column of times beside `others`, and its readings. One in order comes first."""
    clocks = []
    for name in () if table.block else table.columns:
        if name not in others and (is_time(table, name) or ticks(table, name)):
            steps = np.diff(seconds := _seconds(table, name))
            rises, falls = int(np.sum(steps > 0)), int(np.sum(steps < 0))
            ordered = min(rises, falls) <= max(rises, falls) / 4
            # Lap times are spelt as times of day are.
            if rises + falls > 1 and (ordered or np.nanmedian(np.abs(steps)) > _DAY / 24):
                clocks.append((ordered, rises + falls, name, seconds))
    return max(clocks, key=lambda clock: clock[:2])[2:] if clocks else None


def _over_midnight(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Numbers that are the time of day, made to rise on from one day to the next."""
    span = np.ptp(times) + np.median(np.diff(times))
    return np.unwrap(times, period=span) if np.isclose(span, _DAY_LENGTHS, 1e-4).any() else times


def _seconds(table: DataTable, name: str) -> NDArray[np.float64]:
    """NaN where a cell is no time. Of the forms that fit, the one that runs most evenly wins."""
    import polars as pl

    column = table.columns[name]
    if not holds_text(table, name):
        return _over_midnight(column.numbers())
    if column.spellings:
        cells = pl.Series(column.spellings)[column.cells]
    elif (verbatim := table.verbatim.get(name)) is not None:
        cells = verbatim.str.strip_chars()
    else:
        return np.full(len(table), np.nan)
    cells = cells.str.replace(r"(\d)[T,] ?(\d\d?:)", "${1} ${2}")
    cells = cells.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d:?\d\d)$", "${1}")
    daily = cells.head(_PROBED).str.contains(r"^\d\d?:").any()
    cells = "2000-01-01 " + cells if daily else cells.str.replace(r"^(\d{4}-\d\d)$", "${1}-01")

    def parsed(texts: pl.Series, form: str) -> NDArray[np.float64]:
        stamps = texts.str.to_datetime(form, time_unit="us", strict=False)
        return stamps.to_physical().cast(pl.Float64).to_numpy() / 1e6

    forms = [day + clock for day in (*_SHORT_DAYS, *_DAYS) for clock in _CLOCKS]
    fitting = [form for form in forms if np.isnan(parsed(cells.head(_PROBED), form)).mean() < 0.5]
    readings = [parsed(cells, form) for form in fitting] or [np.full(len(table), np.nan)]
    best = min(readings, key=lambda s: (np.isnan(s).sum(), np.nansum(np.abs(np.diff(s)))))
    return np.unwrap(best, period=_DAY) if daily and not np.isnan(best).any() else best
