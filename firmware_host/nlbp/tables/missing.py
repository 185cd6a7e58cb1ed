"""Missing values: refused with a count, or left out, or filled in."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from nlbp.tables.codes import suspects
from nlbp.tables.columns import holds_text
from nlbp.tables.numbers import parse_number
from nlbp.tables.table import Column, DataTable, listed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

Missing = Literal["drop", "fill"]
#: What stands in for each column's missing cells.
Fills = Mapping[str, float | str]

REMEDY = "Give --missing drop to leave such rows out, or --missing fill to fill them in"
_ROWS_SHOWN = 6


def without_codes(
    table: DataTable, columns: Sequence[str], codes: Sequence[float] | None
) -> DataTable:
    """The table with these codes made missing. With None, one that seems to hold any is refused."""
    names = list(dict.fromkeys(map(table.find, columns)))
    if codes is None:
        if found := suspects(table, names):
            raise _codes_refused(table, names, found)
        return table
    masks = _holding(table, names, codes)
    emptied = {name: _emptied(table.columns[name], mask) for name, mask in masks.items()}
    return replace(table, columns={**table.columns, **emptied}) if emptied else table


def _holding(
    table: DataTable, names: Sequence[str], codes: Sequence[float]
) -> dict[str, np.ndarray]:
    masks = {}
    for name in names if codes else ():
        column = table.columns[name]
        # An array of single precision holds only the number nearest to −999.9.
        with np.errstate(over="ignore"):
            held = np.array(codes, np.float32 if column.cells.dtype == np.float32 else np.float64)
        if (mask := np.isin(column.numbers(), held)).any():
            masks[name] = mask
    return masks


def _emptied(column: Column, rows: np.ndarray) -> Column:
    if column.spellings:
        return _filled(column, rows, "")
    cells = np.where(rows, np.nan, column.numbers())
    return replace(column, cells=cells, absent=column.missing() | rows)


def _codes_refused(table: DataTable, names: Sequence[str], codes: Sequence[float]) -> NlbpError:
    masks = _holding(table, names, codes)
    rows = table.row_numbers[np.logical_or.reduce(list(masks.values()))]
    shown = ", ".join(map(str, rows[:_ROWS_SHOWN])) + " and more" * (len(rows) > _ROWS_SHOWN)
    where = f"row {shown}" if len(rows) == 1 else f"{len(rows):,} rows ({shown})"
    values = [repr(float(code)).removesuffix(".0") for code in codes]
    return NlbpError(
        f"{table.source}: {' and '.join(values)} in {where} of {listed(masks)} "
        f"{'looks like a code' if len(codes) == 1 else 'look like codes'} for no reading. "
        f"If so, give --missing-codes={','.join(values)} with --missing drop or --missing fill. "
        "If not, give --missing-codes none"
    )


def refuse_missing(table: DataTable, names: Sequence[str], remedy: str = REMEDY) -> None:
    if not (masks := _masks(table, names)):
        return
    first = min(masks, key=lambda name: masks[name].argmax())
    rows = faulty_rows(table, list(masks)).sum()
    raise NlbpError(
        f"{table.fault(first, int(masks[first].argmax()), '')}. In all, {_counted(masks)} "
        f"missing, in {rows:,} of {len(table):,} rows, in {listed(masks)}. {remedy}"
    )


def drop_missing(table: DataTable, names: Sequence[str]) -> DataTable:
    if not (masks := _masks(table, names)):
        return table
    faulty = faulty_rows(table, list(masks))
    if faulty.all():
        raise NlbpError(f"{table.source}: every row has a missing value, in {listed(masks)}")
    log.warning(
        "%s: left out %s of %s rows, from row %d on, for missing values in %s",
        *(table.source, f"{faulty.sum():,}", f"{len(table):,}"),
        *(table.row_numbers[faulty.argmax()], listed(masks)),
    )
    return table.take(~faulty)


def usual_values(
    table: DataTable, names: Sequence[str], rows: np.ndarray
) -> dict[str, float | str]:
    """Each column's mean in the marked `rows`, or its commonest category."""
    fills: dict[str, float | str] = {}
    for name in names:
        column = table.columns[name]
        if not (known := rows & ~column.missing()).any():
            raise NlbpError(f"{table.source}, column {name!r}: no training row has a value")
        if holds_text(table, name):
            spellings, _, codes = column.take(np.flatnonzero(known)).distinct()
            fills[name] = min(zip(-np.bincount(codes), spellings, strict=True))[1]
        else:
            fills[name] = float(table.numbers(name, known)[known].mean())
    return fills


def fill_missing(table: DataTable, fills: Fills) -> DataTable:
    fills = {table.find(name): value for name, value in fills.items()}
    masks = _masks(table, list(fills))
    filled = {name: _filled(table.columns[name], masks[name], fills[name]) for name in masks}
    return replace(table, columns={**table.columns, **filled})


def warn_of_filling(table: DataTable, names: Sequence[str]) -> None:
    if masks := _masks(table, names):
        log.warning(
            "%s: %s missing in %s, and filled in from the training rows",
            *(table.source, _counted(masks), listed(masks)),
        )


def faulty_rows(table: DataTable, names: Sequence[str]) -> np.ndarray:
    """Which rows lack a value in any of these columns."""
    return np.logical_or.reduce([np.zeros(len(table), np.bool_), *_masks(table, names).values()])


def _filled(column: Column, missing: np.ndarray, value: float | str) -> Column:
    if isinstance(value, float):
        if not column.spellings:
            cells = np.where(missing, value, column.numbers())
            return replace(column, cells=cells, absent=np.zeros_like(missing))
        spelling, number = repr(value), value
    else:
        spelling, number = value, parse_number(value, ".")
        if not column.spellings:
            spellings, numbers, codes = column.distinct()
            column = Column(codes, tuple(spellings), tuple(numbers))
    if spelling not in column.spellings:
        column = Column(
            column.cells, (*column.spellings, spelling), (*column.spelt_numbers, number)
        )
    code = column.spellings.index(spelling)
    return replace(column, cells=np.where(missing, code, column.cells.astype(np.int32)))


def _masks(table: DataTable, names: Sequence[str]) -> dict[str, np.ndarray]:
    masks = ((name, table.columns[name].missing()) for name in map(table.find, names))
    return {name: mask for name, mask in masks if mask.any()}


def _counted(masks: Mapping[str, np.ndarray]) -> str:
    count = sum(int(mask.sum()) for mask in masks.values())
    return "1 value is" if count == 1 else f"{count:,} values are"
