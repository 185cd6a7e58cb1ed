"""Images of one size, in their file's own numbers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbp.tables import DataTable
from nlbp.tables.blocks import PIECE, Block
from nlbp.tables.pixels import shape_text
from nlbp_hdl.errors import NlbpError

#: Height, width and channels.
Shape = tuple[int, int, int]

MAX_IMAGES = 10_000_000
#: Pixels times channels: in one image, and in all.
MAX_IMAGE_VALUES, MAX_VALUES = 1 << 18, 1 << 32
#: Colour, with alpha. An axis that is no longer counts the channels.
MOST_COLOURS = 4


@dataclass(frozen=True)
class Stack:
    #: A row for each image, with whatever else the file says of it.
    table: DataTable
    shape: Shape
    #: Gives (images, height, width, channels) in turn, as often as it is called.
    pieces: Callable[[], Iterator[NDArray[Any]]]
    #: The columns of `table` that are its labels, if the format has such.
    targets: list[str] = field(default_factory=list)
    #: Each one's file, if they are pictures. Their pixels are then bytes, with 255 for white.
    files: list[str] = field(default_factory=list)
    #: The pixels' names, if they were a table's columns.
    columns: tuple[str, ...] = ()
    #: Whether the same path also holds labelled images to be held out.
    has_test: bool = False

    def __len__(self) -> int:
        return len(self.table)

    @property
    def others(self) -> DataTable:
        """`table`, without the pixels."""
        pixels = set(self.columns) - set(self.targets)
        return self.table.only([name for name in self.table.columns if name not in pixels])

    def place(self, row: int) -> str:
        """For a message."""
        return f"{self.table.source}, row {self.table.row_numbers[row]}"


def check_size(source: object, count: int, shape: tuple[int, ...]) -> None:
    if not (count and math.prod(shape)):
        raise NlbpError(f"{source} holds no images")
    for what, size, most in (
        ("images", count, MAX_IMAGES),
        (f"values in an image of {shape_text(shape)}", math.prod(shape), MAX_IMAGE_VALUES),
        ("values in all its images", count * math.prod(shape), MAX_VALUES),
    ):
        if size > most:
            raise NlbpError(f"{source} has {size:,} {what}, over the limit of {most:,}")


def bare_table(source: str, count: int) -> DataTable:
    return DataTable({}, np.arange(count), source)


def slices(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    size = max(PIECE // math.prod(array.shape[1:]), 1)
    return (array[start : start + size] for start in range(0, len(array), size))


def stacked(array: NDArray[Any] | Block, source: str, wanted: Shape | None) -> Stack:
    """The first axis counts the images. Their channels may come first or last."""
    if array.dtype.kind not in "biuf" or len(array.shape) < 2:
        raise NlbpError(f"{source} holds {array.shape} of {array.dtype}, and no images of numbers")
    count, *sides = array.shape
    shape, channels_first = _layout(source, tuple(sides), wanted)
    check_size(source, count, shape)
    if isinstance(array, Block) and array.dtype == np.uint8:
        array = array.whole()  # which spares unpacking it twice

    def pieces() -> Iterator[NDArray[Any]]:
        for piece in array.pieces() if isinstance(array, Block) else slices(array):
            yield np.moveaxis(piece, 1, -1) if channels_first else piece.reshape(-1, *shape)

    return Stack(bare_table(source, count), shape, pieces)


def with_labels(stack: Stack, labels: DataTable, targets: list[str]) -> Stack:
    if len(labels) != len(stack):
        raise NlbpError(
            f"{stack.table.source} has {len(stack):,} images, "
            f"and {labels.source} has {len(labels):,} labels"
        )
    return replace(stack, table=labels, targets=targets)


def _layout(source: str, sides: tuple[int, ...], wanted: Shape | None) -> tuple[Shape, bool]:
    """Also whether the channels come first."""
    if wanted:
        height, width, channels = wanted
        proper = [side for side in sides if side > 1]
        if math.prod(sides) == math.prod(wanted):
            if len(proper) <= 1 or proper == [side for side in wanted if side > 1]:
                return wanted, False
            if sides == (channels, height, width):
                return wanted, True
        raise NlbpError(
            f"{source} has rows of {' × '.join(map(str, sides))} numbers, "
            f"which are no images of {shape_text(wanted)}"
        )
    if len(sides) == 2:
        return (sides[0], sides[1], 1), False
    if len(sides) == 3:
        first, middle, last = sides
        if last <= MOST_COLOURS or (first == middle and first > MOST_COLOURS):
            return (first, middle, last), False
        if first <= MOST_COLOURS or middle == last:
            return (middle, last, first), True
    raise NlbpError(
        f"{source} has rows of {' × '.join(map(str, sides))} numbers: "
        "say what images they are, with --shape HEIGHT,WIDTH[,CHANNELS]"
    )
