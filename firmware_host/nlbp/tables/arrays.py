"""Tables from numpy arrays and NPZ files."""

import logging
import math
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlbp.tables.table import MAX_FILE_BYTES, Column, Table, check_size, folded, listed
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

Part = Literal["train", "test"]

INPUT, TARGET = "x", "y"
_INPUT_NAMES = (INPUT, "data", "inputs", "features", "images", "arr_0")
_TARGET_NAMES = (TARGET, "target", "targets", "label", "labels", "arr_1")
_PART = re.compile(r"^(train|test|val|valid)_|_(train|test|val|valid)$")


def table_from_arrays(
    x: ArrayLike, y: ArrayLike | None = None, names: Sequence[str] | None = None
) -> Table:
    """One row for each `x[i]`, flattened. The columns are `names`, or x0, x1, …, and then y."""
    source = "the data"
    inputs = _columns(source, INPUT, np.asarray(x))
    if names is not None:
        if len(set(names) - {TARGET}) != len(names) or len(names) != len(inputs):
            raise NlbpError(f"x needs {len(inputs)} distinct column names other than {TARGET!r}")
        inputs = dict(zip(names, inputs.values(), strict=True))
    return _assemble(source, inputs, {} if y is None else {TARGET: np.asarray(y)}, {})


def read_npz(path: Path, part: Part | None) -> Table:
    arrays = _load(path, part)
    input_name = next((name for name in _INPUT_NAMES if name in arrays), None)
    if input_name is None:
        blocks = [n for n, a in arrays.items() if a.ndim > 1 and n not in _TARGET_NAMES]
        if len(blocks) > 1:
            raise NlbpError(f"{path}: which of {listed(blocks)} holds the inputs? Name it x.")
        input_name = blocks[0] if blocks else None
    if input_name is None or (arrays[input_name].ndim == 1 and len(arrays) > 2):
        # No block of inputs: each array is a column.
        columns = {name: _single_column(str(path), name, a) for name, a in arrays.items()}
        return replace(_assemble(str(path), columns, {}, {}), block=False)

    inputs = arrays.pop(input_name)
    targets = {
        name: array
        for name, array in arrays.items()
        if name in _TARGET_NAMES or array.shape in (inputs.shape[:1], (*inputs.shape[:1], 1))
    }
    aliases = {f"{n}_{p}": n for n in targets for p in ("train", "test")}
    aliases |= {f"{p}_{n}": n for n in targets for p in ("train", "test")}
    if usual := next((name for name in _TARGET_NAMES if name in targets), None):
        aliases |= dict.fromkeys(_TARGET_NAMES, usual)
    return _assemble(str(path), _columns(str(path), INPUT, inputs), targets, aliases)


def _load(path: Path, part: Part | None) -> dict[str, NDArray[Any]]:
    """The arrays of one part, by their names in lower case and without the part."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise NlbpError(f"{path} unpacks to over the limit of {MAX_FILE_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as file:
            parts: dict[str, dict[str, str]] = {}
            for key in file.files:
                match = _PART.search(folded(key))
                names = parts.setdefault(match[0].strip("_") if match else "", {})
                names[_PART.sub("", folded(key))] = key
            chosen = next((p for p in (part, "train", "", "test") if p in parts), None)
            if chosen is None or (part == "test" and chosen == "train" and "" not in parts):
                raise NlbpError(f"{path} holds no arrays to {part or 'train'} on")
            if part is None and "test" in parts and chosen != "test":
                log.warning("%s: reading %s only", path, listed(parts[chosen].values()))
            arrays = {name: np.asarray(file[key]) for name, key in parts[chosen].items()}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise NlbpError(f"{path} is not an NPZ file of numbers or strings: {error}") from None
    return arrays


def _assemble(
    source: str,
    inputs: dict[str, Column],
    targets: dict[str, NDArray[Any]],
    aliases: dict[str, str],
) -> Table:
    outputs: dict[str, Column] = {}
    groups = {INPUT: tuple(inputs)}
    for name, array in targets.items():
        if array.ndim == 2 and array.shape[1] > 1 and not _is_one_hot(array):
            outputs |= (several := _columns(source, name, array))
            groups |= {alias: tuple(several) for alias in aliases if aliases[alias] == name}
            groups[name] = tuple(several)
        else:
            outputs[name] = _single_column(source, name, array)
    aliases = {alias: name for alias, name in aliases.items() if name in outputs}
    columns = inputs | outputs
    (first, count), *others = ((name, len(column.cells)) for name, column in columns.items())
    for name, other in others:
        if other != count:
            raise NlbpError(f"{source}: {first!r} has {count} rows, but {name!r} has {other}")
    return Table(columns, np.arange(count), source, aliases, frozenset(outputs), groups, block=True)


def _is_one_hot(array: NDArray[Any]) -> bool:
    return bool(np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all())


def _single_column(source: str, name: str, array: NDArray[Any]) -> Column:
    if array.ndim == 2 and array.shape[1] > 1:
        if not _is_one_hot(array):
            raise NlbpError(f"{source}: {name!r} must be one value a row, or one-hot rows")
        array = array.argmax(axis=1)
    column, *others = _columns(source, name, array).values()
    if others:
        raise NlbpError(f"{source}: {name!r} must be one value a row, not {array.shape[1:]}")
    return column


def _columns(source: str, name: str, array: NDArray[Any]) -> dict[str, Column]:
    if array.ndim == 0 or array.size == 0:
        raise NlbpError(f"{source}: {name!r} is empty, or has no rows: its shape is {array.shape}")
    if array.dtype.kind not in "biufUSO":
        raise NlbpError(f"{source}: {name!r} holds {array.dtype}, not real numbers or text")
    check_size(source, len(array), math.prod(array.shape[1:]))
    by_column = np.ascontiguousarray(array.reshape(len(array), -1).T)
    names = [f"{name}{place}" for place in range(len(by_column))]
    if array.dtype.kind in "biuf":
        return {n: Column(cells) for n, cells in zip(names, by_column, strict=True)}
    import polars as pl

    from nlbp.tables.cells import ColumnBuilder

    builder = ColumnBuilder(source, names, mark=".")
    texts = [pl.Series([_text(cell) for cell in cells], dtype=pl.String) for cells in by_column]
    builder.add(texts, np.arange(len(array)))
    return dict(zip(names, builder.finish(), strict=True))


def _text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)
