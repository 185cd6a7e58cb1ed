"""Packs a table's words into the bits that they need, as `nlbp_hdl.shared.packing` unpacks them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nlbp_hdl.formats import Integers
from nlbp_hdl.protocol import (
    DICTIONARY_WORDS,
    FIELD,
    MOST_FIELDS,
    PACKED_BITS,
    WORDS_PER_GROUP,
    Packing,
)

Words = NDArray[np.int16]
_TOP_PLACES = 1 << (PACKED_BITS - 16) * np.arange(WORDS_PER_GROUP, dtype=np.uint32)


class PackedField(NamedTuple):
    """One column's place in a packed row. `FIELD` says what each part means."""

    base: int
    shift: int
    width: int
    takes: bool
    coded: bool
    silent: bool = False

    @property
    def bits(self) -> int:
        offsets = np.cumsum([0, *FIELD.values()]).tolist()
        parts = zip(FIELD.items(), offsets, strict=False)
        return sum(getattr(self, name) % (1 << width) << at for (name, width), at in parts)


class Packed(NamedTuple):
    """Patterns as the chip keeps them. It compares equal to the same patterns, packed again."""

    #: The words of the PACKING region, by address.
    settings: dict[int, int]
    #: What VALUES is to carry.
    payload: bytes
    #: The packed words that the payload holds.
    size: int


class PackedRows(NamedTuple):
    """Patterns that can be streamed in any order."""

    settings: dict[int, int]
    #: A row of packed words for each.
    rows: NDArray[np.uint32]

    def payload(self, chosen: Integers | slice = slice(None)) -> bytes:
        """In the link's words: before each group, one that has their top bits."""
        packed = self.rows[chosen].ravel()
        groups = np.pad(packed, (0, -len(packed) % WORDS_PER_GROUP)).reshape(-1, WORDS_PER_GROUP)
        sent = np.empty((len(groups), 1 + WORDS_PER_GROUP), "<u2")
        sent[:, 0], sent[:, 1:] = (groups >> 16) @ _TOP_PLACES, groups
        return sent.ravel()[: len(packed) + len(groups)].tobytes()


def pack(words: Words, inputs: int, overlapping: bool) -> Packed | None:
    """`words` has a row for each pattern: its `inputs` words, then its targets.

    With `overlapping`, a series' windows share their rows. None means too many columns.
    """
    ways = [(words, inputs, 1), *(_as_series(words, inputs) if overlapping else ())]
    found = next(filter(None, (pack_rows(*way) for way in reversed(ways))), None)
    return found and Packed(found.settings, found.payload(), found.rows.size)


def _as_series(words: Words, inputs: int) -> Iterator[tuple[Words, int, int]]:
    """If each pattern is the last one moved on by a step: the steps, their inputs, the window."""
    for step in (count for count in range(1, inputs) if inputs % count == 0):
        earlier, later = words[:-1, step:inputs], words[1:, : inputs - step]
        if np.array_equal(earlier[:64], later[:64]) and np.array_equal(earlier, later):
            lead = words[0, : inputs - step].reshape(-1, step)
            # No window ends in the first steps, so their targets are never used.
            unused = np.broadcast_to(words[0, inputs:], (len(lead), words.shape[1] - inputs))
            steps = np.vstack([np.hstack([lead, unused]), words[:, inputs - step :]])
            yield steps, step, inputs // step
            return


def pack_rows(steps: Words, inputs: int, window: int = 1) -> PackedRows | None:
    if steps.shape[1] > MOST_FIELDS:
        return None
    distinct = [np.unique(column) for column in steps.T]
    starts, dictionary = _dictionary(distinct, len(steps))
    fields: list[PackedField] = []
    row: list[Integers] = []
    spare = 0
    for column, values in zip(steps.T, distinct, strict=True):
        if coded := values.tobytes() in starts:
            base, codes = starts[values.tobytes()], np.searchsorted(values, column)
        else:
            base, codes = int(values[0]), column.astype(np.int64) - values[0]
        width = int(codes.max()).bit_length()
        if takes := width > spare or not row:
            row.append(np.zeros(len(steps), np.int64))
            spare += PACKED_BITS
        spare -= width
        high, low = np.divmod(codes << spare, 1 << PACKED_BITS)
        row[-1] |= low
        row[-min(2, len(row))] |= high
        fields.append(PackedField(base, spare, width, takes, coded))

    # Of an earlier step's targets, only the words must be passed over.
    passed = [each._replace(silent=True) for each in fields[inputs:] if each.takes]
    fields = (fields[:inputs] + passed) * (window - 1) + fields
    if len(fields) > MOST_FIELDS:
        return None
    halves = (each.bits >> 16 * half & 0xFFFF for each in fields for half in range(2))
    settings: dict[int, int] = {
        Packing.LAST_FIELD: len(fields) - 1,
        Packing.STRIDE: len(row),
        Packing.LAST_WORD: window * len(row) - 1,
    }
    settings |= dict(enumerate(halves, Packing.FIELDS))
    settings |= dict(enumerate(dictionary, Packing.DICTIONARY))
    return PackedRows(settings, np.stack(row, axis=1, dtype=np.uint32, casting="unsafe"))


def _dictionary(distinct: list[Words], rows: int) -> tuple[dict[bytes, int], list[int]]:
    """Where each set of values starts in the dictionary, and its words.

    It takes the sets that save the most bits for their room.
    """
    savings: dict[bytes, int] = {}
    for values in distinct:
        span = int(values[-1]) - int(values[0])
        saved = rows * (span.bit_length() - (len(values) - 1).bit_length())
        savings[values.tobytes()] = savings.get(values.tobytes(), -16 * len(values)) + saved
    starts, words = dict[bytes, int](), list[int]()
    for key in sorted(savings, key=lambda key: -savings[key] / len(key)):
        values = np.frombuffer(key, np.int16)
        if savings[key] > 0 and len(words) + len(values) <= DICTIONARY_WORDS:
            starts[key] = len(words)
            words += values.tolist()
    return starts, words
