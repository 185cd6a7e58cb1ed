"""A table's rows and columns as a run's settings choose them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbp.tables import Table, TableCoding, Task, read_table
from nlbp.tables.arrays import Part
from nlbp.tables.coding import Origin
from nlbp.tables.matching import matched
from nlbp.tables.missing import (
    drop_missing,
    fill_missing,
    refuse_missing,
    usual_values,
    warn_of_filling,
)
from nlbp.tables.roles import choose_inputs
from nlbp.tables.series import MAX_WINDOW, Series, Windows, usable_ends
from nlbp.tables.table import listed
from nlbp.tables.times import warn_of_gaps, warn_of_order
from nlbp_hdl.errors import NlbpError
from nlbp_sim.curves import Curve
from nlbp_sim.generators import key, shuffle
from nlbp_sim.patterns import Patterns

from .data_settings import DataSettings
from .reading_settings import ReadingSettings


def held_out(
    settings: DataSettings, count: int, what: str, last: bool = False
) -> NDArray[np.bool_]:
    """Which of `count` things --test holds out: a random choice, or the `last`."""
    held = np.zeros(count, dtype=np.bool_)
    if isinstance(settings.test, int | float):
        size = settings.test if isinstance(settings.test, int) else round(settings.test * count)
        if not 0 < size < count:
            raise NlbpError(f"--test {settings.test} holds out {size:,} of only {count:,} {what}")
        held[slice(-size, None) if last else shuffle(key(settings.seed, "split"), count)[:size]] = 1
    return held


@dataclass(frozen=True)
class Rows:
    """The table of --data, with its missing values dealt with."""

    settings: DataSettings
    table: Table
    #: The same before any filling. A series keeps such rows, and leaves out windows instead.
    faulty: Table
    held: NDArray[np.bool_]
    inputs: list[str]
    targets: list[str]
    series: Series | None
    fills: dict[str, float | str]

    def fit(self, curve: Curve, task: Task | None = None, classes: Any = None) -> TableCoding:
        """Classes' targets span `curve`."""
        coding = TableCoding.fit(
            self.table.take(~self.held) if self.held.any() else self.table,
            self.targets,
            low=curve.low,
            high=curve.high,
            task=self.settings.task or task,
            classes=classes,
            inputs=self.inputs,
            vocabulary=self.table,
        )
        if not self.series:
            warn_of_order(self.table, self.targets, coding.regression)
        fills = {name: self.fills[name] for name in coding.input_columns}
        origin = Origin(columns=tuple(self.table.columns), named=self.table.named, fills=fills)
        return coding.model_copy(update={"series": self.series, "origin": origin})

    def encode(self, coding: TableCoding) -> tuple[Patterns, Patterns | None]:
        """The training patterns, and the held-out ones."""
        train, test = self._split(coding)
        if isinstance(self.settings.test, Path):
            known = coding.input_columns + coding.target_columns
            table = matched(_read(self.settings, self.settings.test, "test", known), coding, True)
            other = _prepared(self.settings, table, coding, self.fills)
            test, _ = other._split(coding)
        return train, test

    def _split(self, coding: TableCoding) -> tuple[Patterns, Patterns | None]:
        table, held, series = self.table, self.held, self.series
        if series is None and held.any():
            return coding.encode_rows(table.take(~held)), coding.encode_rows(table.take(held))
        rows = coding.encode_rows(table)
        if series is None:
            return rows, None
        dropped = self.inputs * (self.settings.missing == "drop")
        ends = usable_ends(series, self.faulty, dropped, self.targets)
        # A held-out window may look back into the training rows, but none of those looks ahead.
        late = held[ends + max(series.ahead, 0)]
        if late.all() or (held.any() and not late.any()):
            raise NlbpError(
                f"{table.source}: --test {self.settings.test} leaves no whole window to "
                + ("train on" if late.all() else "test on")
            )
        test = Windows.over(rows, series, ends[late]) if late.any() else None
        return Windows.over(rows, series, ends[~late]), test


def read_rows(settings: DataSettings, coding: TableCoding | None = None) -> Rows:
    """With the `coding` of an earlier run, the columns are that run's."""
    if settings.data is None:
        raise NlbpError("name the table with --data")
    if settings.test == "rest":
        raise NlbpError("--test rest is for words; for a table give a share or a file")
    known = [name for flag in ("target", "ignore", "inputs") for name in _names(settings, flag)]
    if coding:
        known += coding.input_columns + coding.target_columns
        table = matched(_read(settings, settings.data, "train", known), coding, True)
        _check_agrees(settings, table, coding)
        return _prepared(settings, table, coding, None)

    table = _read(settings, settings.data, "train", known)
    series = _series(settings)
    targets = table.select("y" if settings.target is None else settings.target)
    ignored = set(table.select(settings.ignore) if settings.ignore else ())
    if settings.inputs:
        inputs = table.select(settings.inputs)
    else:
        own_past = series is not None and series.ahead > 0
        inputs = choose_inputs(table, {*targets, *ignored}, series is not None)
        if own_past or (len(targets) > 1 and not inputs):
            wanted = {*inputs, *targets}
            inputs = [name for name in table.columns if name in wanted]
    if not (inputs := [name for name in inputs if name not in ignored]):
        raise NlbpError(
            f"{table.source} has no input column beside {listed(targets)}"
            + ": to predict it from its own past, give --ahead 1" * (series is not None)
        )
    return _settled(settings, table, inputs, targets, series, None)


def _prepared(
    settings: DataSettings, table: Table, coding: TableCoding, fills: dict[str, float | str] | None
) -> Rows:
    inputs = [table.find(name) for name in coding.input_columns]
    targets = [table.find(name) for name in coding.target_columns]
    return _settled(settings, table, inputs, targets, coding.series, fills)


def _settled(
    settings: DataSettings,
    table: Table,
    inputs: list[str],
    targets: list[str],
    series: Series | None,
    fills: dict[str, float | str] | None,
) -> Rows:
    """`fills` are given for a file of held-out rows, and otherwise found here."""
    used = list(dict.fromkeys(inputs + targets))
    if settings.missing is None:
        refuse_missing(table, used)
    elif series is None:
        # A made-up target would teach the network something that was never measured.
        table = drop_missing(table, used if settings.missing == "drop" else targets)
    if series:
        warn_of_gaps(table, targets)
    held = held_out(settings, len(table), "rows", last=series is not None)
    if fills is None:
        fills = usual_values(table, used if series else inputs, ~held)
    whole = fill_missing(table, fills) if settings.missing else table
    if settings.missing == "fill":
        warn_of_filling(table, inputs)
    return Rows(settings, whole, table, held, inputs, targets, series, fills)


def _read(settings: DataSettings, path: Path, part: Part, known: Sequence[str]) -> Table:
    return read_table(path, part=part, known=known, **dict(settings.only(ReadingSettings)))


def _names(settings: DataSettings, flag: str) -> list[str]:
    """What a flag's text could mean as names."""
    choice = getattr(settings, flag) or ()
    names = [choice, *choice.split(",")] if isinstance(choice, str) else choice
    return [name for name in names if name.strip()]


def _series(settings: DataSettings) -> Series | None:
    if not settings.series:
        return None
    window = 1 if settings.window is None else settings.window
    if not 1 <= window <= MAX_WINDOW:
        raise NlbpError(f"a series' --window must be 1 to {MAX_WINDOW:,} rows, not {window:,}")
    return Series(window=window, ahead=settings.ahead or 0)


def _check_agrees(settings: DataSettings, table: Table, coding: TableCoding) -> None:
    def columns(names: list[str]) -> list[str]:
        return [table.find(name) for name in names]

    if settings.target and table.select(settings.target) != columns(coding.target_columns):
        raise NlbpError(
            f"that network predicts {listed(coding.target_columns)}, "
            f"not {listed(table.select(settings.target))}"
        )
    inputs = columns(coding.input_columns)
    ignored = set(table.select(settings.ignore) if settings.ignore else ())
    chosen = table.select(settings.inputs) if settings.inputs else inputs
    if [name for name in chosen if name not in ignored] != inputs:
        raise NlbpError(f"that network's inputs are {listed(inputs)}, and they cannot change")
    if settings.series and not coding.series:
        raise NlbpError("that network does not take a series: leave --series out")
    for name in "window", "ahead":
        given, own = getattr(settings, name), getattr(coding.series, name, None)
        if given not in (None, own):
            had = "takes no series" if own is None else f"has --{name} {own}"
            raise NlbpError(f"that network {had}: leave --{name} {given} out")
