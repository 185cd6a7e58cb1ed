"""Columns of dates and times: which they are, and whether they run evenly."""

import logging
import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.columns import holds_text
from nlbp.tables.table import Table, is_missing, words_of

log = logging.getLogger(__name__)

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
_PROBED = 200
_DAY = 86_400.0
#: A step this many times the usual one is a gap. Months differ by a tenth.
_GAP = 1.5
_ROWS_FOR_ORDER = 20


def is_time(table: Table, name: str) -> bool:
    """Dates and times of day, or numbers that are named as a time and never fall."""
    column = table.columns[name]
    if holds_text(table, name):
        texts = column.spellings or column.oddities.values()
        stamps = [bool(STAMP.fullmatch(text)) for text in texts if not is_missing(text)]
        return 2 * sum(stamps) > len(stamps)
    if not _NAME.fullmatch(words_of(name)):
        return False
    numbers = column.numbers()
    steps = np.diff(numbers[~np.isnan(numbers)])
    return bool(len(steps) > 2 and np.mean(steps > 0) > 0.9)


def warn_of_order(table: Table, targets: Collection[str], quantities: bool) -> None:
    """For a table that is not taken as a series. `quantities`: the targets are no classes."""
    if table.block or len(table) < _ROWS_FOR_ORDER:
        return
    clock = _clock(table, targets)
    if clock and np.mean(np.diff(clock[1]) > 0) > 0.9:
        sign = f"{clock[0]!r} rises from row to row"
    elif quantities and all(_is_smooth(table, name) for name in targets):
        # A table that is sorted by its target, or by a swept input, is smooth too.
        if any(_is_sorted(table, name) for name in table.columns):
            return
        sign = "each row's target is close to the last one's"
    else:
        return
    log.warning(
        "%s: the rows look ordered in time (%s). If so, give --series: "
        "rows held out at random would flatter the network",
        *(table.source, sign),
    )


def warn_of_gaps(table: Table, targets: Collection[str]) -> None:
    """For a series, whose windows take the rows to be evenly spaced."""
    if not (clock := _clock(table, targets)):
        return
    name, seconds, rows = clock
    steps = np.diff(seconds)
    usual = np.median(steps)
    for faulty, what in (
        (steps < 0, "steps back in time, so the rows are not in order"),
        ((steps > _GAP * usual) & (usual > 0), "gaps, and windows reach across them"),
    ):
        if faulty.any():
            log.warning(
                "%s: column %r has %s: %s, the first before row %d",
                *(table.source, name, what, f"{faulty.sum():,} in all", rows[faulty.argmax() + 1]),
            )


def _is_smooth(table: Table, name: str) -> bool:
    numbers = table.columns[name].numbers()
    numbers = numbers[np.isfinite(numbers)]
    # For unrelated rows, the steps' variance is twice the values'.
    return len(numbers) >= _ROWS_FOR_ORDER and np.diff(numbers).var() < 0.3 * numbers.var()


def _is_sorted(table: Table, name: str) -> bool:
    steps = np.diff(table.columns[name].numbers())
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()) and (steps != 1).any())


def _clock(
    table: Table, targets: Collection[str]
) -> tuple[str, NDArray[np.float64], NDArray[np.int64]] | None:
    """The finest column of times: its name, its readings, and their rows."""
    clocks = []
    for name in () if table.block else table.columns:
        if name not in targets and is_time(table, name):
            seconds = _seconds(table, name)
            if (known := ~np.isnan(seconds)).sum() > 2:
                clocks.append((name, seconds[known], table.row_numbers[known]))
    return max(clocks, key=lambda clock: np.count_nonzero(np.diff(clock[1])), default=None)


def _seconds(table: Table, name: str) -> NDArray[np.float64]:
    """NaN where a cell is no time. Of the forms that fit, the one that runs most evenly wins."""
    import polars as pl

    column = table.columns[name]
    if not holds_text(table, name):
        return column.numbers()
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
