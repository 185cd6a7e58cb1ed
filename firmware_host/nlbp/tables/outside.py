"""Rows beyond the range that a network takes. Once clipped, they have another row's answer."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.coding import INPUT_RANGE, TableCoding
from nlbp.tables.columns import Scaled
from nlbp.tables.table import DataTable, Mask, listed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)


def clipped_cells(coding: TableCoding, table: DataTable) -> dict[str, Mask]:
    """For each input column that is clipped anywhere, the rows in which it is."""
    found = {}
    for column in coding.columns:
        if isinstance(column, Scaled):
            scaled = column.encode(table)
            if (beyond := (scaled < INPUT_RANGE[0]) | (scaled > INPUT_RANGE[1])).any():
                found[column.name] = beyond
    return found


@dataclass(frozen=True)
class Outside:
    """The predictions that are out of range, and the columns that make them so."""

    coding: TableCoding
    table: DataTable
    #: Each prediction's row: in a series, the last of its window.
    rows: NDArray[np.intp]
    #: For each column at fault, the predictions that it spoils.
    columns: dict[str, Mask]

    @classmethod
    def of(
        cls, coding: TableCoding, table: DataTable, rows: NDArray[np.intp], outputs: NDArray | None
    ) -> Self:
        """Where all inputs are in range, one of the `outputs` may still be held at its limit."""
        window, columns = coding.series.window if coding.series else 1, {}
        for name, beyond in clipped_cells(coding, table).items():
            before = np.concatenate([[0], np.cumsum(beyond)])
            columns[name] = before[rows + 1] > before[rows + 1 - window]
        if outputs is not None and coding.regression:
            sound = ~cls(coding, table, rows, columns).mask
            for name, held in zip(
                coding.target_columns, np.isin(outputs, INPUT_RANGE).T, strict=True
            ):
                columns[name] = columns.get(name, False) | (held & sound)
        return cls(coding, table, rows, {n: mask for n, mask in columns.items() if mask.any()})

    @property
    def mask(self) -> Mask:
        return np.logical_or.reduce([np.zeros(len(self.rows), np.bool_), *self.columns.values()])

    def names(self) -> list[list[str]]:
        """For each prediction, its columns at fault."""
        names: list[list[str]] = [[] for _ in self.rows]
        for name, mask in self.columns.items():
            for place in np.flatnonzero(mask):
                names[place].append(name)
        return names

    def refuse(self) -> None:
        if self.columns:
            raise NlbpError(self._account())

    def warn(self, outcome: str) -> None:
        if self.columns:
            log.warning("%s. %s", self._account(), outcome)

    def _account(self) -> str:
        unit = "windows" if self.coding.series else "rows"
        return (
            f"{self._first_fault()}. In all, {self.mask.sum():,} of {len(self.rows):,} {unit} "
            f"are out of range, in {listed(self.columns)}"
        )

    def _first_fault(self) -> str:
        coding, table, place = self.coding, self.table, self.mask.argmax()
        name = next(name for name, mask in self.columns.items() if mask[place])
        end, window = self.rows[place], coding.series.window if coding.series else 1
        near = table.take(slice(end + 1 - window, end + 1))
        if (beyond := clipped_cells(coding, near).get(name)) is None:
            span = _span(coding.quantities[coding.target_columns.index(name)])
            return (
                f"{table.source}, row {table.row_numbers[end]}: "
                f"its {name!r} lies beyond the {span} that this network can give"
            )
        column = coding.columns[coding.input_columns.index(name)]
        assert isinstance(column, Scaled)
        problem = f"is outside the {_span(column)} that this network takes"
        return str(near.fault(near.find(name), int(beyond.argmax()), problem))


def _span(column: Scaled) -> str:
    low, high = sorted(column.offset + end / column.scale for end in INPUT_RANGE)
    return f"{low:.6g} to {high:.6g}"
