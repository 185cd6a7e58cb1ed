"""IDX, the format of MNIST: a type, the sides, and then the numbers, all big-endian."""

import math
import re
from pathlib import Path
from typing import IO, Any

import numpy as np

from nlbp.common.text import unpacked
from nlbp.tables.arrays import TARGET, table_from_arrays
from nlbp.tables.blocks import Block
from nlbp.tables.reading import Reading
from nlbp.tables.table import DataTable, check_size
from nlbp_hdl.errors import NlbpError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_SIGNATURE = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]")


def is_idx(path: Path) -> bool:
    """Packed or not."""
    try:
        with unpacked(path) as file:
            return bool(_SIGNATURE.match(file.read(4)))
    except NlbpError:
        return False  # the reader that it then gets says why


def idx_block(path: Path) -> Block:
    def header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any], bool]:
        start = file.read(4)
        if not _SIGNATURE.match(start) or len(sides := file.read(4 * start[3])) < 4 * start[3]:
            raise NlbpError(f"{path} is not an IDX file")
        return tuple(np.frombuffer(sides, ">u4").tolist()), np.dtype(_TYPES[start[2]]), False

    return Block(str(path), lambda: unpacked(path), header)


def read_idx(path: Path, reading: Reading) -> DataTable:
    """A list is the column `y`, as labels are. Anything else is the columns `x0`, `x1`, …"""
    block = idx_block(path)
    check_size(str(path), block.shape[0], math.prod(block.shape[1:]))
    table = table_from_arrays(block.whole(), source=str(path))
    return table.renamed([TARGET]) if len(block.shape) == 1 else table
