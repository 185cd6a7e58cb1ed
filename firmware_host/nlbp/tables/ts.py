"""The .ts files of sktime and aeon: a line is a whole series of each channel, and its label."""

import re
from dataclasses import replace
from itertools import chain

from nlbp.common.text import TextFile
from nlbp.tables.arrays import INPUT, TARGET
from nlbp.tables.cells import gather
from nlbp.tables.reading import Reading
from nlbp.tables.records import BETWEEN, in_blocks
from nlbp.tables.table import DataTable
from nlbp_hdl.errors import NlbpError

_STAMPED = re.compile(r"\([^()]*,([^(),]*)\)")


def read_ts(file: TextFile, reading: Reading) -> DataTable:
    source = str(file.path)
    lines = (
        (n, text) for n, line in file.lines() if (text := line.strip()) and text[0] not in "#%"
    )
    true = set()
    for _, line in lines:
        tag, *values = line.lower().split()
        if tag == "@data":
            break
        if values[:1] == ["true"]:
            true.add(tag)
    if (first := next(lines, None)) is None:
        raise NlbpError(f"{source} is a .ts file, but has no rows below a line of @data")
    labelled = bool(true & {"@classlabel", "@targetlabel"})

    def parts(line: str) -> tuple[list[list[str]], list[str]]:
        channels = (_STAMPED.sub(r"\1", line) if "@timestamps" in true else line).split(":")
        label = [channels.pop()] if labelled else []
        return [channel.split(",") for channel in channels], label

    channels, _ = parts(first[1])
    if not channels:
        raise NlbpError(f"{source}, line {first[0]}: no colon parts the series from its label")
    shape = [len(channels[0])] * len(channels)

    def row(number: int, line: str) -> tuple[int, int, str]:
        channels, label = parts(line)
        if (lengths := [len(channel) for channel in channels]) != shape:
            raise NlbpError(
                f"{source}, line {number}: series of lengths {lengths[:8]}, where the first row "
                f"has {shape[:8]}. A network needs them of equal length: cut or pad them"
            )
        # As in a window, the steps come in turn, each with all its channels.
        return number, 0, BETWEEN.join(chain(*zip(*channels, strict=True), label))

    inputs = [f"{INPUT}{place}" for place in range(sum(shape))]
    names = inputs + [TARGET] * labelled
    blocks = in_blocks((row(*line) for line in chain([first], lines)), len(names))
    table = replace(
        gather(source, names, blocks, replace(reading, decimal=".")),
        aliases=dict.fromkeys(["label", "class", "target"] * labelled, TARGET),
        not_inputs=frozenset([TARGET] * labelled),
        groups={INPUT: tuple(inputs)},
        block=True,
    )
    return table.with_classes(TARGET) if "@classlabel" in true else table
