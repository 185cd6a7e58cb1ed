"""Which of a table's columns are inputs."""

import logging
import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from nlbp.tables.columns import holds_text, is_identifier
from nlbp.tables.series import Series
from nlbp.tables.table import FEW_NUMBERS, DataTable, words_of
from nlbp.tables.times import is_time, ticks
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

#: Matched against a name's words, in lower case.
_ID_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|index|idx|no|nr)|id .*|unnamed \d.*|level 0|index level \d+"
    r"|(row|record|rec|serial|sample|case|obs|observation|line|seq|patient|sample code)"
    r" ?(id|no|nr|num|number|name|names)?|number|nummer|key|"
)

#: As `20.5°C`, `20 mV`, `ax:0.5`, `(0.5` and `0x1F` are.
_DRESSED = re.compile(r"(\w+ ?[:=] ?|[(\[])?[-+]?\d+[.,]\d+\D{0,6}|[-+]?\d+ \D{1,5}|0x[\dA-Fa-f]+")

#: With fewer rows, a column may count up by chance.
_ROWS_FOR_COUNTER = 10
#: A real ID may repeat a little, as when a patient is seen twice.
_DISTINCT_IDS = 0.9
_LONG_NUMBER = 1e5
_FIRST_SERIAL = 1000
#: Seconds since 1970, from 1973 on.
_CLOCK_READING = 1e8
#: A spreadsheet counts days from 1900, and this is one in 1954.
_SERIAL_DAY = 20_000
_DATE_NAMES = "date", "datum", "datetime", "date time", "timestamp", "time stamp"


def choose_inputs(
    table: DataTable, targets: Sequence[str], ignored: Collection[str], series: Series | None
) -> list[str]:
    """The other columns that can be learned from. A warning names each of the rest."""
    others = {*targets, *ignored, *table.not_inputs}
    names = [name for name in table.columns if name not in others]
    if table.block:
        return names
    reasons = {name: reason for name in names if (reason := _no_input(table, name, bool(series)))}
    clocks = [name for name in names if series and name not in reasons and ticks(table, name)]
    # A ramp with nothing beside it is what was driven.
    if series and (series.ahead > 0 or len(clocks) + len(reasons) < len(names)):
        reasons |= dict.fromkeys(clocks, "it rises in even steps, as a time does")
    if not series and _blocks(table, targets[0]) - 1 < len(table) / _ROWS_FOR_COUNTER:
        serials = (name for name in names if name not in reasons and _is_serial(table, name))
        reasons |= dict.fromkeys(serials, "it numbers rows that are sorted by class")
    if len(reasons) == len(names) and not series:
        # A lone column that counts up is what was swept.
        reasons = {
            name: reason
            for name, reason in reasons.items()
            if _is_named_id(name) or name in table.row_names or not _is_whole(table, name)
        }
    for name in names:
        if name in reasons:
            usable = np.isfinite(table.columns[name].numbers()).all()
            remedy = "; --inputs can take it in" if usable else ""
            log.warning("%s: left out column %r: %s%s", table.source, name, reasons[name], remedy)
        elif name == names[0] and len(names) > 1 and _may_be_id(table, name):
            log.warning(
                "%s: column %r is an input, though it may be an ID: if so, give --ignore",
                *(table.source, name),
            )
    return [name for name in names if name not in reasons]


def _no_input(table: DataTable, name: str, series: bool) -> str | None:
    column = table.columns[name]
    if name in table.row_names:
        # pandas and R save row numbers so. In a sorted table they would give the target away.
        return "it has no name in the header, as a column of row numbers has none"
    if column.missing().all():
        return "it is empty"
    if holds_text(table, name):
        unique = len(column.spellings) == len(table) > 2
        # Hours of the day come back, as categories do.
        logged = series or _blocks(table, name) < math.inf or is_identifier(table, name)
        if logged and is_time(table, name):
            return "it is a date or a time"
        refuse_dressed_numbers(table, name, "--ignore to leave them out")
        if unique and _is_named_id(name):
            return "it is an ID"
        return "it is neither numbers nor a few categories" if is_identifier(table, name) else None
    timed = is_time(table, name) or (not table.named and not series and ticks(table, name))
    if timed and (series or np.nanmin(column.numbers()) > _CLOCK_READING):
        return "it is a time"
    if words_of(name) in _DATE_NAMES and np.nanmin(column.numbers()) > _SERIAL_DAY:
        return "it is a date"
    named = _is_named_id(name)
    if (named or name == next(iter(table.columns))) and _is_whole(table, name):
        values = np.unique(column.numbers())
        if named and len(table) > 2 and len(values) >= _DISTINCT_IDS * len(table):
            return "it is an ID or a row number"
        counts = len(values) == len(table) == values[-1] - values[0] + 1
        if counts and len(table) >= _ROWS_FOR_COUNTER and (values[0] in (0, 1) or not table.named):
            return "it is a row number"
        if not table.named and _may_be_id(table, name) and np.median(values) > _LONG_NUMBER:
            return "it is an ID"
    return None


def refuse_dressed_numbers(table: DataTable, name: str, remedy: str) -> None:
    """Readings such as `20.5 °C` would pass for categories, or for an ID."""
    column = table.columns[name]
    texts = set(column.spellings or column.oddities.values()) if holds_text(table, name) else ()
    found = sorted(filter(_DRESSED.fullmatch, texts))
    if len(found) > max(FEW_NUMBERS, len(texts) / 2):
        raise NlbpError(
            f"{table.source}, column {name!r}: cells such as {found[0]!r} are numbers with a unit "
            f"or other marks. Save them as plain numbers, or give {remedy}"
        )


def _blocks(table: DataTable, name: str) -> float:
    """How many values a column has, if none comes back once it has passed. Otherwise infinity."""
    cells = table.columns[name].cells
    blocks = 1 + int(np.count_nonzero(cells[1:] != cells[:-1]))
    return blocks if blocks <= len(np.unique(cells)) else math.inf


def _is_serial(table: DataTable, name: str) -> bool:
    """Whether a column counts up as serial numbers do. A sweep from 20 to 80 does not."""
    numbers = table.columns[name].numbers()
    steps = np.diff(numbers)
    if len(table) < 2 * _ROWS_FOR_COUNTER or not (steps > 0).all() or not _is_whole(table, name):
        return False
    if (steps == 1).all():
        return bool(numbers[0] in (0, 1) or numbers[0] > _FIRST_SERIAL)
    return bool(np.mean(steps == 1) > 0.3)


def _may_be_id(table: DataTable, name: str) -> bool:
    if len(table) < 2 * _ROWS_FOR_COUNTER or not _is_whole(table, name):
        return False
    numbers = table.columns[name].numbers()
    distinct = len(np.unique(numbers)) >= _DISTINCT_IDS * len(table)
    return distinct and bool((np.diff(numbers) > 0).all() or np.median(numbers) > _LONG_NUMBER)


def _is_whole(table: DataTable, name: str) -> bool:
    numbers = table.columns[name].numbers()
    return bool(np.isfinite(numbers).all() and (numbers == np.round(numbers)).all())


def _is_named_id(name: str) -> bool:
    # A name of no letters or digits is `#` or the like.
    return bool(_ID_NAME.fullmatch(words_of(name))) and (bool(words_of(name)) or "#" in name)
