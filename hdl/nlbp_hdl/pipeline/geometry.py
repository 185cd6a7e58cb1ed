"""Where a convolution's windows lie, and the parts in which the gateware takes them."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from ..layers import Conv


class Move(NamedTuple):
    """A change of place in the inputs."""

    #: In their flat order.
    first: int = 0
    #: Along one line of them, and from line to line. These tell what is padding.
    across: int = 0
    down: int = 0

    def times(self, count: int) -> "Move":
        return Move(*(count * each for each in self))


#: A count of steps, and the move that each makes.
Level = tuple[int, Move]


@dataclass(frozen=True)
class Geometry:
    """A row of a window is contiguous in the inputs, and is taken in chunks of so many `lanes`.
    A convolution in one dimension has one line."""

    conv: Conv
    lanes: int

    @property
    def is_flat(self) -> bool:
        return len(self.conv.takes) == 2

    @property
    def lines(self) -> int:
        return 1 if self.is_flat else self.conv.takes[0]

    @property
    def line(self) -> int:
        return prod(self.conv.takes[-2:])

    @property
    def window_rows(self) -> int:
        return 1 if self.is_flat else self.conv.kernel

    @property
    def row_length(self) -> int:
        return self.conv.kernel * self.conv.takes[-1]

    @property
    def chunks(self) -> int:
        """Those of one row."""
        return -(-self.row_length // self.lanes)

    @property
    def last_lanes(self) -> int:
        """Those that a row's last chunk fills."""
        return self.row_length - (self.chunks - 1) * self.lanes

    @property
    def origin(self) -> Move:
        """The first window's corner."""
        across, down = self.conv.pad * self.conv.takes[-1], self.conv.pad * (not self.is_flat)
        return Move(-across - down * self.line, -across, -down)

    @property
    def window(self) -> list[Level]:
        """From chunk to chunk. In all of these, the fastest level comes first."""
        along = Move(self.lanes, self.lanes)
        return [(self.chunks, along), (self.window_rows, Move(self.line, down=1))]

    @property
    def pool(self) -> list[Level]:
        """From place to place in one pool."""
        side, stride = self.conv.pool, self.conv.stride
        right, down = Move(1, 1).times(self.conv.takes[-1]), Move(self.line, down=1)
        return [(side, right.times(stride)), (1 if self.is_flat else side, down.times(stride))]

    @property
    def pools(self) -> list[Level]:
        """From pool to pool."""
        counts = (*self.conv.gives[-2::-1], 1)[:2]
        steps = zip(counts, self.pool, strict=True)
        return [(count, move.times(self.conv.pool)) for count, (_, move) in steps]

    @property
    def reach(self) -> Move:
        """No part of a place is as far from zero."""
        pad = self.conv.pad * self.conv.takes[-1]
        lines, line = self.lines + self.conv.pad, self.line + pad + self.lanes
        return Move(lines * self.line + line, line, lines + 1)
