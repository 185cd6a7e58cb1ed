"""A data set in the forms that the trainer's front ends take."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nlbp_hdl.formats import Integers
from nlbp_hdl.program.compiler import Inputs
from nlbp_hdl.protocol import BOOK_SIZE, LETTER, MOST_FIELDS, Opcode, Region
from nlbp_sim.patterns import Data, Text

from ..engines import engine_of
from ..engines.commands import Commands
from ..engines.packing import Packed

#: Bytes of patterns that are put into one command, and so held in memory at once.
_CHUNK_BYTES = 1 << 18


def inputs_of(data: Data) -> Inputs:
    if isinstance(data, Text):
        return Inputs(data.window, indexed=True, alphabet=data.alphabet)
    return Inputs(
        data.values.shape[1], indexed=data.indices is not None, aligned=data.indices is None
    )


class Feed:
    """Sets the front ends up for `data`, and then streams its patterns in any order."""

    def __init__(self, commands: Commands, data: Data, targets: int) -> None:
        self._commands, self._data, self._targets = commands, data, targets
        self._signal = signal = commands.config.formats.signal
        self._engine = engine_of(commands.config)
        self.inputs = self._engine.as_fed(inputs_of(data), data.inputs)
        commands.set(inputs=self.inputs.length, indexed=self.inputs.indexed, targets=targets)
        commands.set_mode()
        #: Whether the chip holds the patterns, and can replay them.
        self.stored = False
        if not isinstance(data, Text):
            return
        low, high = (int(signal.encode(np.float32(end))) for end in (data.low, data.high))
        commands.set(alphabet=data.alphabet, split=data.split, low=low, high=high)
        if targets:
            book = np.zeros((len(data.book), BOOK_SIZE), dtype=np.bool_)
            book[:, : data.book.shape[1]] = data.book
            commands.write(Region.BOOK, np.packbits(book, axis=1, bitorder="little").view("<u2"))

    @property
    def fits(self) -> bool:
        """Whether the chip has room to keep the patterns."""
        if isinstance(self._data, Text):
            return len(self._data) <= self._commands.config.letters
        return self.packed is not None

    def store(self) -> bool:
        """Put the patterns into the chip's memory, if they fit and are not there already."""
        commands, data = self._commands, self._data
        self.stored = self.fits
        if self.stored and isinstance(data, Text):
            commands.keep_text(letter_words(data))
        elif self.stored and self.packed:
            commands.keep_rows(self.packed)
        return self.stored

    @cached_property
    def packed(self) -> Packed | None:
        """Patterns of numbers as the chip would keep them, if they fit."""
        room, words = self._commands.config.room_for_rows, self.inputs.length << self.inputs.indexed
        if not 0 < len(self._data) <= room or words + self._targets > MOST_FIELDS:
            return None
        chunks = [units for _, units in self._chunks(np.arange(len(self._data)))]
        return self._engine.packed(np.vstack(chunks).view("<i2"), words)

    def replay(self, in_order: bool = False) -> None:
        """Have the chip give each stored pattern once, to the RUNs that follow."""
        if not isinstance(self._data, Text):
            self._commands.set_mode(rows=True, in_order=in_order)
        self._commands.send(Opcode.REPLAY, len(self._data))

    def stream(self, order: Integers) -> None:
        for opcode, units in self._chunks(order):
            self._commands.send(opcode, units.size, units.tobytes())

    def _chunks(self, order: Integers) -> Iterator[tuple[Opcode, np.ndarray]]:
        rows = max(1, _CHUNK_BYTES // (4 * self.inputs.length + 2 * self._targets))
        return (self._encode(order[start : start + rows]) for start in range(0, len(order), rows))

    def _encode(self, rows: Integers) -> tuple[Opcode, np.ndarray]:
        data = self._data
        if isinstance(data, Text):
            classes = [data.phonemes[rows], data.stresses[rows]] if self._targets else []
            return Opcode.WINDOWS, np.column_stack([data.windows[rows], *classes]).astype(np.uint8)
        chosen = data.take(rows)
        words = self._signal.encode(chosen.reals())
        if chosen.indices is not None and not self.inputs.indexed:
            dense = np.zeros((len(rows), data.inputs), dtype=words.dtype)
            np.add.at(dense, (np.arange(len(rows))[:, None], chosen.indices), words)
            words = dense
        elif chosen.indices is not None:
            columns = np.where(words != 0, chosen.indices + 1, 0)
            words = np.stack([columns, words], axis=2).reshape(len(rows), -1)
        if self._targets:
            assert chosen.targets is not None
            words = np.hstack([words, self._signal.encode(chosen.targets)])
        return Opcode.VALUES, words.astype("<u2")


def letter_words(text: Text) -> Integers:
    starts = text.starts | (np.arange(len(text)) == 0)
    parts = text.letters, starts, text.phonemes, text.stresses
    words, offset = np.zeros(len(text), dtype=np.int64), 0
    for part, width in zip(parts, LETTER.values(), strict=True):
        words |= part.astype(np.int64) << offset
        offset += width
    return words
