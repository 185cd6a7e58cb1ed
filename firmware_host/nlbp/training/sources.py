"""The tables that a run's settings name, with the targets' file joined to the inputs'."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from nlbp.tables import Table, TableCoding, read_table
from nlbp.tables.arrays import Part
from nlbp.tables.matching import matched
from nlbp.tables.recordings import needs_verbatim
from nlbp.tables.table import folded
from nlbp_hdl.errors import NlbpError

from .data_settings import DataSettings
from .reading_settings import ReadingSettings


def read_source(
    settings: DataSettings, part: Part, coding: TableCoding | None
) -> tuple[Table, list[str] | None]:
    """The table of --data, or of --test, and the targets that the settings choose in it."""
    path, second = (
        (settings.data, settings.targets)
        if part == "train"
        else (settings.test, settings.test_targets)
    )
    assert isinstance(path, Path)
    flags = "target", "ignore", "inputs"
    known = [name for flag in flags for name in _names(getattr(settings, flag))]
    known += coding.input_columns + coding.target_columns if coding else []

    def read(path: Path, keeps: Callable[[str], bool] = lambda name: False) -> Table:
        reading = dict(settings.only(ReadingSettings))
        return read_table(path, part=part, known=known, keeps=keeps, **reading)

    def with_groups(path: Path) -> Table:
        table, name = read(path), settings.group or (coding and coding.group)
        group = name and _lookup(table, name)
        if group and group not in table.verbatim and needs_verbatim(table, group):
            return read(path, lambda name: name == group)
        return table

    table, targets = with_groups(path), None
    if second:
        table, targets = _joined(table, with_groups(second), settings, coding)
    if coding:
        table = matched(table, coding, True)
    if settings.target and not second and part == "train":
        targets = table.select(settings.target)
    return table, targets


def group_of(settings: DataSettings, table: Table) -> str | None:
    """The column of --group. `none` means none, unless a column has that name."""
    if settings.group is None or (folded(settings.group) == "none" and not table.lookup("none")):
        return None
    group, *others = table.select(settings.group)
    if others:
        raise NlbpError(f"--group takes one column, and {settings.group!r} is {len(others) + 1}")
    return group


def _lookup(table: Table, choice: str) -> str | None:
    try:
        return table.select(choice)[0]
    except NlbpError:
        return None


def _joined(
    table: Table, second: Table, settings: DataSettings, coding: TableCoding | None
) -> tuple[Table, list[str] | None]:
    """The targets are all of the second file's columns, or those that --target chooses there."""
    if len(table) != len(second):
        raise NlbpError(
            f"{table.source} has {len(table):,} rows and {second.source} has {len(second):,}, "
            "but the targets must match the inputs row for row"
        )
    names = {name: f"target_{name}" if table.lookup(name) else name for name in second.columns}
    group = settings.group or (coding and coding.group)
    group = second.lookup(group) if group and not _lookup(table, group) else None
    if settings.target:
        chosen = second.select(settings.target)
    else:
        chosen = [name for name in names if name != group]
        if coding and set(coding.target_columns) <= set(names.values()):
            chosen = [name for name in names if names[name] in coding.target_columns]
    kept = [*chosen, *([group] if group else [])]
    joined = replace(
        table,
        columns={**table.columns, **{names[name]: second.columns[name] for name in kept}},
        source=f"{table.source} with {second.source}",
        verbatim={
            **table.verbatim,
            **{n: second.verbatim[n] for n in second.verbatim if n == group},
        },
    )
    return joined, [names[name] for name in chosen]


def _names(choice: str | Sequence[str] | None) -> list[str]:
    """What a flag's text could mean as names."""
    names = [choice, *choice.split(",")] if isinstance(choice, str) else choice or ()
    return [name for name in names if name.strip()]
