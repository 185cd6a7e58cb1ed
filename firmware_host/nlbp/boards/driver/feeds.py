"""A data set in the forms that the trainer's front ends take."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nlbp_hdl.formats import Integers
from nlbp_hdl.program.compiler import Inputs
from nlbp_hdl.protocol import (
    BOOK_SIZE,
    LETTER,
    MOST_FIELDS,
    WORDS_PER_GROUP,
    Carriage,
    Opcode,
    Region,
)
from nlbp_sim.patterns import Data, Patterns, Text

from ..engines import engine_of
from ..engines.commands import Commands
from ..engines.packing import Packed, PackedRows, Words, pack_rows

#: Bytes of patterns that are put into one command, and so held in memory at once.
_CHUNK_BYTES = 1 << 18
#: A streamed table is packed if it has no more values than this, and shrinks to this share.
_MOST_PACKED, _WORTH_PACKING = 1 << 27, 0.9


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
        has_pixels = isinstance(data, Patterns) and data.pixels and data.indices is None
        self._pixels = has_pixels and commands.carries
        commands.set_carriage(Carriage.PIXELS if self._pixels else Carriage.WORDS)
        self._rows: PackedRows | None = None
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
        return self._engine.packed(self._all_words(), words)

    def packed_rows(self) -> PackedRows | None:
        """A table as it is best streamed, if the chip can unpack it and that is worth while."""
        commands, width = self._commands, self.inputs.length + self._targets
        suits = commands.config.room_for_rows and width <= MOST_FIELDS and not self._pixels
        if not (suits and 0 < width * len(self._data) <= _MOST_PACKED and commands.carries):
            return None
        packed = pack_rows(words := self._all_words(), self.inputs.length)
        assert packed
        size = packed.rows.size * (1 + 1 / WORDS_PER_GROUP) + len(packed.settings)
        return packed if size < _WORTH_PACKING * words.size else None

    def stream_packed(self, rows: PackedRows) -> None:
        """From now on. It must come before the RUN."""
        self._commands.set_carriage(Carriage.PACKED)
        self._commands.unpack(rows.settings)
        self._rows = rows

    def replay(self, in_order: bool = False) -> None:
        """Have the chip give each stored pattern once, to the RUNs that follow."""
        if not isinstance(self._data, Text):
            self._commands.set_mode(rows=True, in_order=in_order)
        self._commands.send(Opcode.REPLAY, len(self._data))

    def stream(self, order: Integers) -> None:
        """All the patterns of one RUN."""
        commands, data = self._commands, self._data
        for rows in self._chunks(order):
            if isinstance(data, Text):
                classes = [data.phonemes[rows], data.stresses[rows]] if self._targets else []
                symbols = np.column_stack([data.windows[rows], *classes]).astype(np.uint8)
                commands.send(Opcode.WINDOWS, symbols.size, symbols.tobytes())
            elif self._rows:
                payload = self._rows.payload(rows)
                commands.send(Opcode.VALUES, len(payload) // 2, payload)
            else:
                words = self._words(rows, self._pixels)
                commands.send(Opcode.VALUES, words.size, words.tobytes())
        if self._rows:
            commands.restart_unpacking()

    def _chunks(self, order: Integers) -> Iterator[Integers]:
        """All but the last fill whole groups of packed words."""
        groups = _CHUNK_BYTES // (4 * self.inputs.length + 2 * self._targets) // WORDS_PER_GROUP
        rows = max(1, groups) * WORDS_PER_GROUP
        return (order[start : start + rows] for start in range(0, len(order), rows))

    def _all_words(self) -> Words:
        return np.vstack([self._words(rows) for rows in self._chunks(np.arange(len(self._data)))])

    def _words(self, rows: Integers, pixels: bool = False) -> Words:
        data = self._data
        assert isinstance(data, Patterns)
        chosen = data.take(rows)
        if pixels:
            words = np.pad(chosen.values, ((0, 0), (0, data.inputs % 2))).view("<i2")
        else:
            words = self._signal.encode(chosen.reals())
        if chosen.indices is not None and not self.inputs.indexed:
            dense = np.zeros((len(rows), data.inputs), dtype=words.dtype)
            np.add.at(dense, (np.arange(len(rows))[:, None], chosen.indices), words)
            words = dense
        elif chosen.indices is not None:
            columns = np.where(words != 0, chosen.indices + 1, 0)
            words = np.stack([columns, words], axis=2).reshape(len(rows), -1)
        parts = [words]
        if self._targets:
            assert chosen.targets is not None
            parts.append(self._signal.encode(chosen.targets))
        return np.hstack(parts, dtype="<i2", casting="unsafe")


def letter_words(text: Text) -> Integers:
    starts = text.starts | (np.arange(len(text)) == 0)
    parts = text.letters, starts, text.phonemes, text.stresses
    words, offset = np.zeros(len(text), dtype=np.int64), 0
    for part, width in zip(parts, LETTER.values(), strict=True):
        words |= part.astype(np.int64) << offset
        offset += width
    return words
