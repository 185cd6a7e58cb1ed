"""A table's patterns, parted into those that train and those that are scored."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nlbp.settings.data import DataSettings
from nlbp.tables import DataTable, Task
from nlbp.tables.coding import guess_task
from nlbp.tables.drift import drifts
from nlbp.tables.fingerprints import Prints, among, cell_prints, row_prints, window_prints
from nlbp.tables.recordings import group_numbers
from nlbp.tables.repeats import natural_rows, natural_windows
from nlbp.tables.series import Series
from nlbp.tables.table import Mask
from nlbp_hdl.errors import NlbpError

from .splits import (
    Items,
    Kind,
    Numbers,
    copies,
    stretches,
    wanted,
    warn_of_shortfall,
    warn_of_unscored,
    whole_units,
)

log = logging.getLogger(__name__)

#: With fewer recordings of a class, whole ones cannot be spared.
_TAKES_A_CLASS = 2


@dataclass(frozen=True)
class Roles:
    """The parts that a table's columns play."""

    inputs: list[str]
    targets: list[str]
    series: Series | None
    group: str | None
    task: Task | None


@dataclass(frozen=True)
class Candidates:
    """Every pattern of a table: its rows, or a series' windows whatever the stride."""

    table: DataTable
    roles: Roles

    @property
    def what(self) -> str:
        return "windows" if self.roles.series else "rows"

    @cached_property
    def ends(self) -> Numbers:
        """Each one's row, which is the last of a window."""
        if series := self.roles.series:
            return series.model_copy(update={"stride": 1}).ends(self.table, True)
        return np.arange(len(self.table))

    @cached_property
    def latest(self) -> Numbers:
        """The last row that each one uses."""
        return self.ends + (self.roles.series.reach()[1] if self.roles.series else 0)

    @cached_property
    def input_prints(self) -> Prints:
        return row_prints(self.table, self.roles.inputs)

    @cached_property
    def items(self) -> Items:
        table, inputs, targets = self.table, self.roles.inputs, self.roles.targets
        if not (series := self.roles.series):
            prints = row_prints(table, targets, self.input_prints)
            return Items(prints, natural_rows(table, inputs, prints))
        prints = window_prints(self.input_prints, row_prints(table, targets), series, self.ends)
        return Items(prints, natural_windows(table, inputs, targets[0], prints, series.window))

    @cached_property
    def classes(self) -> Numbers | None:
        """Each row's class, if the target is one."""
        target, *others = self.roles.targets
        column = self.table.columns[target]
        task = self.roles.task or guess_task(self.table.take(~column.missing()), target)
        if others or task == "regression":
            return None
        return np.unique(cell_prints(column), return_inverse=True)[1]

    @property
    def blank(self) -> Mask:
        """The rows that have no input at all. They are alike, and yet no copies of each other."""
        blank = np.full(len(self.ends), self.roles.series is None)
        for name in self.roles.inputs:
            if blank.any():
                blank &= self.table.columns[name].missing()
        return blank

    def of_inputs(self, inputs: Sequence[str]) -> "Candidates":
        """The same, where a coding has left out some inputs."""
        if len(inputs) == len(self.roles.inputs):
            return self
        return Candidates(self.table, replace(self.roles, inputs=list(inputs)))


@dataclass(frozen=True)
class Split:
    kind: Kind | None
    #: The table's rows that have no part in its coding.
    held: Mask
    #: The candidates that train, and those that are scored. One may be neither.
    trains: Mask
    scored: Mask


def split(settings: DataSettings, candidates: Candidates, learned: Prints) -> Split:
    """What a share or a count for --test holds out. Nothing in `learned` is scored."""
    table, items = candidates.table, candidates.items
    if not (
        size := wanted(settings, len(table), "rows" if candidates.roles.series else candidates.what)
    ):
        everything = np.ones(len(items), np.bool_)
        return Split(None, np.zeros(len(table), np.bool_), everything, ~everything)

    seen, barred = items.among(learned), np.zeros(len(table), np.bool_)
    kind: Kind
    if (units := _groups(settings, candidates)) is not None:
        # A row of zeros is in every group, and says nothing of which were learned.
        seen &= ~items.natural | items.natural.all()
        barred[candidates.latest[seen]] = True
        seed = None if settings.split == "stretches" else settings.seed
        kind, held = "groups", whole_units(units, size, barred, seed)
        if not held.any():
            warn_of_unscored(table.source, held, "groups")
    elif candidates.roles.series:
        kind, held = "stretches", np.arange(len(table)) >= len(table) - size
    else:
        kind, held = _rows(settings, candidates, size, seen)
        warn_of_shortfall(table.source, held, seen, size, candidates.what)

    # A held-out window may look back into the training rows, but none of those looks ahead.
    late = held[candidates.latest]
    scored = late & ~seen
    if settings.split != "random":
        scored[late] &= items.natural[late] | ~among(
            items.prints[late], np.sort(items.prints[~late])
        )
    if late.any():
        warn_of_unscored(table.source, scored[late], candidates.what)
    if candidates.roles.series and (late.all() or (held.any() and not late.any())):
        raise NlbpError(
            f"{table.source}: --test {settings.test} leaves no whole window to "
            + ("train on" if late.all() else "test on")
        )
    return Split(kind, held, ~late | seen, scored)


def _groups(settings: DataSettings, candidates: Candidates) -> Numbers | None:
    """Each row's subject, or its recording where each recording is of one class."""
    table, roles = candidates.table, candidates.roles
    if roles.group:
        if (numbers := group_numbers(table, roles.group)).any():
            return numbers
        if not roles.series:
            raise NlbpError(
                f"{table.source}: all rows have one {roles.group!r}, so no group can be held out"
            )
    parted = roles.series and roles.series.parted and table.takes.any()
    if not parted or settings.split != "auto" or (classes := candidates.classes) is None:
        return None
    steady = not np.diff(classes)[np.diff(table.takes) == 0].any()
    return table.takes if steady and table.takes[-1] >= _TAKES_A_CLASS * classes.max() + 1 else None


def _rows(
    settings: DataSettings, candidates: Candidates, size: int, seen: Mask
) -> tuple[Kind, Mask]:
    table, roles = candidates.table, candidates.roles
    if settings.split == "random":
        return "random", whole_units(np.arange(len(table)), size, seen, settings.seed)
    units = copies(candidates.items.identities)
    if not units.any():
        raise NlbpError(f"{table.source}: all its rows are alike, so none can be held out")
    if settings.split == "auto":
        # Copies side by side are alike too, and that is no drift.
        firsts = _firsts(copies(candidates.items.prints))
        distinct = table if len(firsts) == len(table) else table.take(firsts)
        if not drifts(distinct, roles.inputs, roles.targets[0], _at(candidates.classes, firsts)):
            # One sample that was measured again has the same inputs, and nearly the same target.
            inputs = candidates.input_prints
            natural = natural_rows(table, roles.inputs, inputs)
            units = copies(np.where(natural, candidates.items.identities, inputs))
            return "random", whole_units(units, size, seen, settings.seed)
        log.warning(
            "%s: its rows drift, as rows in time order do, so they are held out in stretches and "
            "not at random, where neighbours would give them away. --split random overrides that, "
            "and --series learns from the order",
            table.source,
        )
    firsts = _firsts(units)
    share = min(max(round(size * len(firsts) / len(table)), 1), len(firsts) - 1)
    return "stretches", stretches(share, seen[firsts], _at(candidates.classes, firsts))[units]


def _firsts(units: Numbers) -> Numbers:
    """The first row of each unit, where `copies` has numbered them."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(units), prepend=-1))


def _at(classes: Numbers | None, rows: Numbers) -> Numbers | None:
    return None if classes is None else classes[rows]
