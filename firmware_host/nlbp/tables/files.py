"""Read a table from a file, and write predictions to one."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nlbp.tables.arrays import Part, read_npz
from nlbp.tables.numbers import possible_marks
from nlbp.tables.reading import Reading
from nlbp.tables.table import MAX_FILE_BYTES, Table
from nlbp_hdl.errors import NlbpError

_PARQUET, _ARROW = b"PAR1", b"ARROW1\0"


def read_table(path: Path | str, *, part: Part | None = None, **reading: Any) -> Table:
    """Read delimited text, which may be compressed, or a Parquet, Arrow or NPZ file.

    `part` chooses between arrays such as `x_train` and `x_test` where an NPZ file has both.
    `reading` are the fields of `Reading`.
    """
    path, options = Path(path), Reading(**reading)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise NlbpError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB for a table")
    if path.suffix.lower() == ".npz":
        return read_npz(path, part)
    if path.suffix.lower() == ".npy":
        raise NlbpError(f"{path} is a bare array: save it with numpy.savez(path, x=…, y=…)")

    # Only those who read a table wait for polars to load.
    from nlbp.tables.columnar import read_columnar
    from nlbp.tables.delimited import read_delimited

    with path.open("rb") as file:
        start = file.read(8)
    # A header may begin with PAR1 too, but no control character follows it there.
    parquet = start.startswith(_PARQUET) and start[4:5] not in b"\t\n\r" and start[4:5] < b" "
    if parquet or path.suffix.lower() == ".parquet" or start.startswith(_ARROW):
        return read_columnar(path, not start.startswith(_ARROW), options)
    return read_delimited(path, options)


def _flattened(prediction: Mapping[str, Any]) -> dict[str, Any]:
    """A prediction as cells: `score_<label>` for each score, `value_<name>` for each value."""
    row = {key: value for key, value in prediction.items() if key not in ("scores", "values")}
    row |= {f"score_{label}": score for label, score in prediction.get("scores", {}).items()}
    return row | {f"value_{name}": value for name, value in prediction.get("values", {}).items()}


def write_predictions(
    path: Path | str,
    predictions: Iterable[Mapping[str, Any]],
    beside: Mapping[str, Iterable[str]] | None = None,
) -> None:
    """Write predictions as CSV, one a row, and after each its cells of the columns `beside`."""
    others = {name: iter(cells) for name, cells in (beside or {}).items()}
    # The byte-order mark tells Excel that the file is UTF-8.
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        for place, row in enumerate(map(_flattened, predictions)):
            if place == 0:
                names = list(row)
                for name in others:
                    names.append(_distinct(name, names, others))
                writer.writerow(map(_inert, names))
            writer.writerow(map(_inert, (*row.values(), *map(next, others.values()))))


def _distinct(name: str, taken: Sequence[str], others: Mapping[str, object]) -> str:
    """The input's own `label` must not hide the predicted one."""
    new = name
    while new in taken or (new != name and new in others):
        new = f"input_{new}"
    return new


def _inert(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")):
        return cell if possible_marks(cell) else f"'{cell}"
    return cell
