"""How one column is coded: scaled if it holds numbers, numbered if it holds categories."""

import difflib
import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from nlbp.common.text import some
from nlbp.tables.labels import Labels, loose, own_labels
from nlbp.tables.outliers import without_outliers
from nlbp.tables.table import FEW_NUMBERS, MAX_CATEGORIES, DataTable, folded, is_missing, listed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

#: No training input lands further out, so a column that is nearly constant is not blown up.
_INPUT_REACH = 6.0
#: Nor does a held-out one land beyond this, so the end of a long tail is not clipped.
_HELD_REACH = 7.5

#: With fewer rows, a column of distinct words need not be an identifier.
_ROWS_FOR_IDENTIFIER = 20

#: A class of one row is suspect where others have this many.
_USUAL_CLASS = 5
_MOST_DOUBTS = 8

_PIXELS_AT_LEAST = 16
_PIXEL_ZEROS = 0.25


class Scaled(BaseModel):
    """A number x becomes (x - offset) * scale."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["number"] = "number"
    name: str
    offset: float
    scale: float

    @classmethod
    def standardising(cls, name: str, numbers: NDArray[np.float64], reach: float) -> Self:
        """Zero mean and unit variance, or less if a number would land beyond ±reach."""
        if numbers.min() == numbers.max():
            return cls(name=name, offset=numbers[0], scale=0.0)
        mean = numbers.mean()
        spread = max(numbers.std(), np.abs(numbers - mean).max() / reach, 1e-100)
        return cls(name=name, offset=mean, scale=1 / spread)

    @property
    def width(self) -> int:
        return 1

    def encode(self, table: DataTable) -> NDArray[np.float64]:
        return (table.numbers(table.find(self.name)) - self.offset) * self.scale


class Categories(BaseModel):
    """A cell becomes its place among `labels`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["categories"] = "categories"
    name: str
    labels: tuple[str, ...] = Field(min_length=1)
    #: The value of each label that is a number, so that 1.0 finds 1.
    numbers: tuple[float | None, ...]

    @classmethod
    def fit(cls, table: DataTable, name: str) -> Self:
        column = table.columns[name]
        spellings, values, codes = column.distinct()
        if len(spellings) > MAX_CATEGORIES or len(column.oddities) > len(spellings):
            raise NlbpError(
                f"{table.source}, column {name!r}: over the limit of {MAX_CATEGORIES} categories"
            )
        if not column.spellings:
            table.numbers(name)
        missing = np.array([is_missing(spelling) for spelling in spellings])[codes]
        if missing.any():
            raise table.fault(name, int(np.argmax(missing)), "")

        # Sorted, so that the order of the rows does not matter: numbers first, then words.
        pairs = list(zip(values.tolist(), spellings, strict=True))
        numbered = dict(sorted(pair for pair in pairs if math.isfinite(pair[0]))[::-1])
        own = own_labels(dict(zip(spellings, np.bincount(codes).tolist(), strict=True)))
        words = sorted(
            (s for v, s in pairs if not math.isfinite(v) and s in own), key=lambda s: (folded(s), s)
        )
        fitted = cls(
            name=name,
            labels=(*(numbered[value] for value in sorted(numbered)), *words),
            numbers=(*sorted(numbered), *[None] * len(words)),
        )
        fitted.warn_of_spellings(table)
        if alike := Labels(words).alike:
            log.warning("%s, column %r: %s count as different", table.source, name, listed(alike))
        return fitted

    @property
    def width(self) -> int:
        return len(self.labels)

    def warn_of_spellings(self, table: DataTable) -> None:
        """Name the cells that are taken for a label which they do not spell exactly."""
        name, labels = table.find(self.name), Labels(self.labels)
        spellings, numbers, _ = table.columns[name].distinct()
        taken = [
            f"{spelling[:40]!r} for {self.labels[place][:40]!r}"
            for spelling, number in zip(spellings, numbers, strict=True)
            if np.isnan(number)
            and (place := labels.place(spelling)) >= 0
            and self.labels[place] != spelling
        ]
        if taken:
            log.warning("%s, column %r: took %s", table.source, name, some(taken, _MOST_DOUBTS))

    def encode(self, table: DataTable) -> NDArray[np.int32]:
        labels = Labels(self.labels)
        by_number = {number: place for place, number in enumerate(self.numbers)}
        name = table.find(self.name)
        spellings, numbers, codes = table.columns[name].distinct()
        known = [
            by_number[number] if number in by_number else labels.place(spelling)
            for spelling, number in zip(spellings, numbers.tolist(), strict=True)
        ]
        places = np.array(known, dtype=np.int32)[codes]
        if (places < 0).any():
            problem = f"was not in the training rows, which have {listed(self.labels)}"
            raise table.fault(name, int(np.argmax(places < 0)), problem)
        return places


def holds_text(table: DataTable, name: str) -> bool:
    """Whether a column is words, and not numbers with a few faulty cells."""
    column = table.columns[name]
    not_numbers = np.isnan(column.numbers())
    if not not_numbers.any():
        return False
    if not column.spellings:
        present = ~column.missing()
        return bool(2 * (not_numbers & present).sum() > present.sum())
    spellings, numbers, codes = column.distinct()
    counts, is_number = np.bincount(codes), ~np.isnan(numbers)
    is_word = ~is_number & ~np.array([is_missing(spelling) for spelling in spellings])
    if is_number.sum() > max(FEW_NUMBERS, is_word.sum()):
        return False
    return bool(counts[is_word].sum() > max(counts[is_number].sum() / 10, is_number.any()))


def warn_of_typos(table: DataTable, name: str, classes: bool) -> None:
    """A label that is mistyped once would become a category of its own."""
    spellings, numbers, codes = table.columns[name].distinct()
    counts = dict(zip(spellings, np.bincount(codes).tolist(), strict=True))
    alike = Counter(map(loose, spellings))
    usual = np.median(list(counts.values())) if len(counts) > 2 else max(counts.values())
    doubts = []
    for place in np.argsort(list(counts.values()), kind="stable")[:_MOST_DOUBTS]:
        label = spellings[place]
        count, near = counts[label], []
        if alike[loose(label)] > 1:
            continue  # such spellings have a warning of their own
        if np.isnan(numbers[place]):
            # `fault 2` is no slip for `fault 1`.
            common = {
                folded(other): other
                for other in spellings
                if counts[other] >= (4 if count <= 2 else 50) * count
                and re.sub(r"\d", "", other) != re.sub(r"\d", "", label)
            }
            near = [common[n] for n in difflib.get_close_matches(folded(label), common, 1, 0.65)]
        # Marks and ages thin out towards their ends.
        graded = len(counts) > _USUAL_CLASS and np.sum(np.abs(numbers - numbers[place]) <= 2) > 1
        if near or (classes and count == 1 and usual >= _USUAL_CLASS and not graded):
            row = table.row_numbers[np.argmax(codes == place)]
            times = f"only in row {row}" if count == 1 else f"in {count} rows, from row {row}"
            doubts.append(f"{label[:40]!r} is {times}" + "".join(f" ({n!r}?)" for n in near))
    if doubts:
        log.warning(
            "%s, column %r: %s. A mistyped label counts as a %s of its own",
            *(table.source, name, "; ".join(doubts), "class" if classes else "category"),
        )


def fit_inputs(
    table: DataTable, names: Sequence[str], vocabulary: DataTable
) -> list[Scaled | Categories]:
    """Scales come from `table`. `vocabulary` gives the categories, and must fit the scales."""
    text = {name for name in names if holds_text(table, name)}
    pixel_scale = _pixel_scale(table, [name for name in names if name not in text])
    fitted: list[Scaled | Categories] = []
    for name in names:
        if name not in text:
            scaled = _scaled(name, table.numbers(name), pixel_scale)
            fitted.append(_holding(scaled, vocabulary.numbers(name)))
        elif is_identifier(table, name):
            log.warning(
                "%s: left out column %r: it is neither numbers nor a few categories",
                table.source,
                name,
            )
        else:
            fitted.append(categories := Categories.fit(vocabulary, name))
            warn_of_typos(vocabulary, name, classes=False)
            if categories.numbers[0] is not None:
                log.warning(
                    "%s, column %r: numbers and words (%r) both count as categories",
                    table.source,
                    name,
                    categories.labels[-1],
                )
    return fitted


def is_identifier(table: DataTable, name: str) -> bool:
    """Names, time stamps and remarks hardly repeat, so a new row would match none of them."""
    column = table.columns[name]
    if not column.spellings:
        return True
    return len(table) >= _ROWS_FOR_IDENTIFIER and 2 * len(np.unique(column.cells)) > len(table)


def _scaled(name: str, numbers: NDArray[np.float64], pixel_scale: float | None) -> Scaled:
    if pixel_scale:
        return Scaled(name=name, offset=0.0, scale=pixel_scale)
    numbers = without_outliers(numbers)
    lit = numbers[numbers != 0]
    if 0 < 2 * len(lit) <= len(numbers) and lit.min() > 0:
        # Zeros stay zero: they cost no work, and they are the column's normal state.
        size = max(math.sqrt(np.mean(lit**2)), lit.max() / _INPUT_REACH, 1e-100)
        return Scaled(name=name, offset=0.0, scale=1 / size)
    return Scaled.standardising(name, numbers, _INPUT_REACH)


def _holding(scaled: Scaled, numbers: NDArray[np.float64]) -> Scaled:
    def furthest(numbers: NDArray[np.float64]) -> float:
        return float(max(numbers.max() - scaled.offset, scaled.offset - numbers.min()))

    if furthest(numbers) * scaled.scale <= _HELD_REACH:
        return scaled
    scale = min(scaled.scale, _HELD_REACH / max(furthest(without_outliers(numbers)), 1e-100))
    return scaled.model_copy(update={"scale": scale})


def _pixel_scale(table: DataTable, names: list[str]) -> float | None:
    """One scale for all columns, if they are like an image's: many, often zero, of one range.

    On its own scale, a border pixel that is seldom lit would count as much as a central one.
    """
    if len(names) < _PIXELS_AT_LEAST:
        return None
    peaks, lit, squares = np.zeros(len(names)), 0, np.zeros(len(names))
    for place, name in enumerate(names):
        numbers = table.numbers(name)
        if numbers.min() < 0:
            return None
        peaks[place], squares[place] = numbers.max(), np.sum(numbers**2)
        lit += int(np.count_nonzero(numbers))
    if not 0 < lit <= (1 - _PIXEL_ZEROS) * len(names) * len(table):
        return None
    usual = 2 * np.quantile(peaks, 0.6)
    for place in np.flatnonzero(peaks > usual).tolist():
        numbers = without_outliers(table.numbers(names[place]))
        peaks[place], squares[place] = numbers.max(), np.sum(numbers**2)
    if usual < peaks.max():
        return None
    return 1 / max(math.sqrt(sum(squares.tolist()) / lit), peaks.max() / _INPUT_REACH, 1e-100)
