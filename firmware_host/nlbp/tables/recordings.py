"""Where one recording of a table ends and the next begins. No window reaches across that."""

import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.missing import refuse_missing
from nlbp.tables.table import DataTable, Mask, numbered, words_of
from nlbp.tables.times import clock_of, is_time
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

_ONE_RECORDING = "If the rows are one recording as they stand, give --group none"

_CALENDAR_NAME = re.compile(
    r"(.* )?(hour|hr|h|minute|min|second|sec|day|weekday|dow|doy|week|month|mnth|quarter|season"
    r"|(hour|day|week)of\w+)( .*)?"
)
_COUNT_NAME = re.compile(r"(.* )?(cycle|step|sample|frame|index|idx|count|counter|row)s?( .*)?")
#: The first and last values of hours, minutes, parts of a day, weekdays, months, weeks and days.
_CALENDARS = (
    *((0, {last}) for last in (6, 11, 23, 47, 59, 95, 143, 287, 1439)),
    *((1, {last}) for last in (7, 12, 24, 48, 96, 1440)),
    *((1, {28, 29, 30, 31}), (1, {52, 53}), (1, {365, 366}), (0, {364, 365})),
)
#: A packet counter of one or two bytes comes round by itself.
_FULL_COUNTERS = {255, 65535}
_LEAST_COUNT = 3

#: Steps of more than so many usual ones are gaps, at the first multiple that few steps pass.
#: Months differ by a tenth, and weekends are part of a market's rhythm.
_GAPS = 1.5, 2.5, 5.0, 10.0
_FEW_GAPS, _RARE = 3, 0.05
#: A pause this long ends a recording, whatever that costs in windows, unless pauses are usual.
_PAUSE, _USUAL = 20.0, 0.2


def group_numbers(table: DataTable, group: str) -> NDArray[np.int64]:
    """Each row's group, numbered in the order of their first rows."""
    sound = ~np.isin(table.row_numbers, list(table.broken))
    if not sound.all():
        # A broken row has no cells. It is missing from the group of the row above.
        return group_numbers(replace(table.take(sound), broken={}), group)[
            np.maximum(np.cumsum(sound) - 1, 0)
        ]
    refuse_missing(table, [group], "Every row needs its --group")
    cells = table.columns[group].cells
    if needs_verbatim(table, group):
        if group not in table.verbatim:
            raise NlbpError(f"{table.source}, column {group!r}: too many names. Number the groups")
        cells = table.verbatim[group].str.strip_chars().rank("dense").to_numpy()
    return numbered(cells)


def needs_verbatim(table: DataTable, group: str) -> bool:
    """Whether a column has so many names that the table keeps them only on request."""
    column = table.columns[group]
    return not column.spellings and bool(np.isnan(column.numbers()).any())


def in_recordings(
    table: DataTable, group: str | None, targets: Collection[str], reach: int, strict: bool = False
) -> DataTable:
    """The rows in time order, with `takes` that number the recordings.

    A pattern spans `reach` rows. If `strict`, a count that starts again needs a `group`.
    """
    if 2 * np.count_nonzero(np.diff(table.takes)) > len(table):
        table = replace(table, takes=np.zeros_like(table.takes))  # the file is double-spaced
    if group:
        table = _by_group(table, group)
    others = {*targets, group or ""}
    clock = clock_of(table, others)
    if clock and _share_of_falls(clock[1], table.takes) > 1 - _USUAL:
        log.warning("%s: its newest row is first, so it is read from the end", table.source)
        table, clock = table.take(slice(None, None, -1)), (clock[0], clock[1][::-1])

    cuts = np.diff(table.takes) != 0
    for name, restarts in _restarts(table, others, cuts):
        if strict and not group:
            raise _several_recordings(table, name, restarts)
        _tell(table, name, "starts again", restarts)
        cuts |= restarts
    if clock:
        cuts |= _breaks_in_time(table, *clock, cuts, reach)
    return replace(table, takes=np.concatenate([[0], np.cumsum(cuts)]))


def _by_group(table: DataTable, group: str) -> DataTable:
    """Sensors that take turns are gathered. A subject who comes back begins a new recording."""
    numbers = group_numbers(table, group)
    if 2 * np.count_nonzero(np.diff(numbers)) >= len(table):
        order = np.argsort(numbers, kind="stable")
        table, numbers = table.take(order), numbers[order]
    cuts = (np.diff(numbers) != 0) | (np.diff(table.takes) != 0)
    return replace(table, takes=np.concatenate([[0], np.cumsum(cuts)]))


def _restarts(table: DataTable, others: Collection[str], cuts: Mask) -> Iterator[tuple[str, Mask]]:
    """Each column that counts rows and starts again, with the steps at which it does."""
    for name in () if table.block else table.columns:
        if name in others or _CALENDAR_NAME.fullmatch(words_of(name)):
            continue
        numbers = table.columns[name].numbers()
        steps = np.diff(numbers)
        counted = np.count_nonzero(steps == 1)
        if counted < (1 - 1 / _LEAST_COUNT) * len(steps) or np.nanmax(numbers % 1, initial=0):
            continue
        falls, first = steps < 0, np.nanmin(numbers)
        restarts = falls & (numbers[1:] <= first + 1) & ~cuts
        # A triangle wave falls by steps, and a count at once. A count may skip a lost row.
        if not restarts.any() or counted < 0.9 * np.sum(~falls) or np.any(steps[~cuts] == -1):
            continue
        lasts = numbers[:-1][restarts]
        wraps = set(lasts) <= _FULL_COUNTERS and not _marker(table, name, restarts)
        if not wraps and (_COUNT_NAME.fullmatch(words_of(name)) or not _is_calendar(first, lasts)):
            yield name, restarts


def _is_calendar(first: float, lasts: NDArray[np.float64]) -> bool:
    if len(lasts) > 1 and (lasts == 30).all():
        return False  # no two months in a row have 30 days
    return any(
        first == start and np.isin(lasts, list(ends)).mean() > 1 - _USUAL
        for start, ends in _CALENDARS
    )


def _marker(table: DataTable, count: str, restarts: Mask) -> str | None:
    """A column that changes just where the count starts again."""
    for name, column in table.columns.items():
        changes = column.cells[1:] != column.cells[:-1]
        same = np.array_equal(changes & (np.diff(table.takes) == 0), restarts)
        if same and name != count and not is_time(table, name):
            return name
    return None


def _several_recordings(table: DataTable, count: str, restarts: Mask) -> NlbpError:
    remedy = "Name the column that tells them apart with --group, or put blank lines between them"
    if marker := _marker(table, count, restarts):
        remedy = f"Give --group {marker if table.named else marker.removeprefix('column')}"
    return NlbpError(
        f"{table.source}: column {count!r} counts the rows, and starts again in row "
        f"{table.row_numbers[restarts.argmax() + 1]}, so the file holds {restarts.sum() + 1:,} "
        f"recordings. {remedy}. {_ONE_RECORDING}"
    )


def _share_of_falls(seconds: NDArray[np.float64], takes: NDArray[np.int64]) -> float:
    steps = np.diff(seconds)[np.diff(takes) == 0]
    return float(np.sum(steps < 0) / max(np.sum(np.abs(steps) > 0), 1))


def _breaks_in_time(
    table: DataTable, name: str, seconds: NDArray[np.float64], cuts: Mask, reach: int
) -> Mask:
    steps = np.where(cuts, np.nan, np.diff(seconds))
    back = steps < 0
    if back.sum() > max(_USUAL * np.sum(np.abs(steps) > 0), _FEW_GAPS):
        raise NlbpError(
            f"{table.source}: by column {name!r}, the rows are not in time order: it steps back "
            f"{back.sum():,} times, first in row {table.row_numbers[back.argmax() + 1]}. Sort "
            f"them, or tell their recordings apart with --group. {_ONE_RECORDING}"
        )
    _tell(table, name, "steps back", back)
    if not (steps > 0).any():
        return back
    steps = steps / np.median(steps[steps > 0])
    few = min(max(_FEW_GAPS, _RARE * len(steps)), len(steps) / (3 * reach))
    limit = next((limit for limit in _GAPS if np.sum(steps > limit) <= few), _PAUSE)
    gaps = (steps > limit) & (np.mean(steps > limit) <= _USUAL)
    _tell(table, name, "has a gap", gaps)
    if (uneven := (steps > _GAPS[0]) & ~gaps).any():
        log.warning(
            "%s: column %r steps unevenly %s times, first in row %d. That is too often for gaps, "
            "so a window counts rows and not time",
            *(table.source, name, f"{uneven.sum():,}", table.row_numbers[uneven.argmax() + 1]),
        )
    return back | gaps


def _tell(table: DataTable, name: str, what: str, cuts: Mask) -> None:
    if cuts.any():
        log.warning(
            "%s: no window reaches across where column %r %s: %s in all, the first before row %d",
            *(table.source, name, what, f"{cuts.sum():,}", table.row_numbers[cuts.argmax() + 1]),
        )
