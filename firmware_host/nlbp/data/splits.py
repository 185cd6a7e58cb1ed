"""Which rows, windows or words are held out, so that a figure on them is true."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nlbp.settings.data import DataSettings
from nlbp.tables.fingerprints import Prints, all_distinct, among, numbered_copies
from nlbp.tables.table import Mask, numbered
from nlbp_hdl.errors import NlbpError
from nlbp_sim.generators import key, shuffle

log = logging.getLogger(__name__)

Numbers = NDArray[np.intp]
Kind = Literal["random", "stretches", "groups", "file", "rest"]

#: The end of a table serves if it holds each class's due, give or take this factor.
_FAIR = 2.0
#: Between rows that were learned, a shorter run of drifting rows is no stretch.
_LEAST_STRETCH = 10
#: In each class of a table that is sorted by class.
_STRETCHES = 2


@dataclass(frozen=True)
class Items:
    """Rows, windows or words, as far as telling them apart goes."""

    prints: Prints
    #: Those whose repeats are the data's nature, so that each copy counts as another item.
    natural: Mask

    @classmethod
    def distinct(cls, prints: Prints) -> "Items":
        return cls(prints, np.zeros(len(prints), np.bool_))

    def __len__(self) -> int:
        return len(self.prints)

    @cached_property
    def identities(self) -> Prints:
        """Equal for items that are copies of one."""
        if not self.natural.any():
            return self.prints
        return np.where(self.natural, numbered_copies(self.prints), self.prints)

    def among(self, learned: Prints) -> Mask:
        return among(self.identities, learned)

    def learned(self, chosen: Mask) -> Prints:
        """What a run keeps that learns the `chosen` items."""
        return np.sort(numbered_copies(self.prints[chosen]))

    def fresh_beside(self, training: "Items", learned: Prints) -> Mask:
        """Which items of a second file can be scored."""
        own = np.sort(training.prints)
        fresh = ~among(self.prints, own) & ~among(self.prints, learned)
        if not training.natural.any():
            return fresh
        whole = self.learned(np.ones(len(self), np.bool_))
        if np.array_equal(np.sort(self.prints), own) or np.array_equal(whole, learned):
            return fresh
        natural = np.sort(training.prints[training.natural])
        return fresh | training.natural.all() | among(self.prints, natural)


def wanted(settings: DataSettings, count: int, what: str) -> int:
    """How many of `count` things a share or a count for --test asks for. Otherwise 0."""
    if not isinstance(settings.test, int | float):
        return 0
    size = settings.test if isinstance(settings.test, int) else round(settings.test * count)
    if not 0 < size < count:
        raise NlbpError(f"--test {settings.test} holds out {size:,} of only {count:,} {what}")
    return size


def whole_units(units: Numbers, size: int, barred: Mask, seed: int | None) -> Mask:
    """About `size` items in whole units, drawn by `seed` or else from the end.

    `units` numbers each item's unit from 0. None that has a `barred` item is taken, and one is
    always left to train on.
    """
    sizes = np.bincount(units)
    count = len(sizes)
    order = np.arange(count)[::-1] if seed is None else shuffle(key(seed, "split"), count)
    order = order[np.bincount(units, barred)[order] == 0][: count - 1]
    taken = np.zeros(count, np.bool_)
    if len(order):
        taken[order[: np.abs(np.cumsum(sizes[order]) - size).argmin() + 1]] = True
    return taken[units]


def copies(identities: Prints) -> Numbers:
    """Each item's unit, where copies share one. Units are numbered in order, as rows are."""
    return np.arange(len(identities)) if all_distinct(identities) else numbered(identities)


def stretches(size: int, barred: Mask, classes: Numbers | None) -> Mask:
    """The table's last `size` rows or, where those lack a class, a share of each class's rows."""
    free = ~barred
    if barred.any():
        runs = np.cumsum(barred)
        free &= np.bincount(runs, free)[runs] >= min(_LEAST_STRETCH, size // 4)
    held = np.zeros(len(barred), np.bool_)
    held[np.flatnonzero(free)[-size:]] = True
    if classes is None:
        return held
    due = np.bincount(classes) * size / len(classes)
    got = np.bincount(classes, held)
    if ((got >= np.floor(due / _FAIR)) & (got <= np.ceil(due * _FAIR))).all() and (
        got < np.bincount(classes)
    ).all():
        return held
    held[:] = False
    # A class in one block may be a curve that was drawn in order, and must not lose its end.
    blocks = np.count_nonzero(np.diff(classes)) < np.count_nonzero(due)
    for kind, share in enumerate(np.round(due).astype(int)):
        rows = np.flatnonzero(classes == kind)
        along = (np.arange(len(rows)) + 0.5) / len(rows)
        rows = rows[
            np.argsort(np.abs(along * _STRETCHES % 1 - 0.5) if blocks else -along, kind="stable")
        ]
        held[rows[free[rows]][:share]] = True
    return held


def warn_of_unscored(source: object, fresh: Mask, what: str) -> None:
    """`fresh` marks those of the things to be held out that the network does not learn."""
    if not fresh.any():
        log.warning(
            "%s: the network learns, or has learned, all the %s to be held out, "
            "so there is no held-out figure",
            *(source, what),
        )
    elif not fresh.all():
        log.warning(
            "%s: the network learns, or has learned, %s of the %s %s to be held out, "
            "so only the other %s are scored",
            *(source, f"{np.sum(~fresh):,}", f"{len(fresh):,}", what, f"{fresh.sum():,}"),
        )


def warn_of_shortfall(source: object, held: Mask, barred: Mask, size: int, what: str) -> None:
    """For a share that the things which were learned before have made smaller."""
    if barred.any() and (not held.any() or np.sum(~barred) < size):
        warn_of_unscored(source, np.arange(size) < held.sum(), what)
