"""MATLAB's files, of every version up to 7.3."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbp.common.extras import require
from nlbp.tables.arrays import from_variables
from nlbp.tables.reading import Reading
from nlbp.tables.table import DataTable, check_size
from nlbp_hdl.errors import NlbpError


def read_mat(path: Path, reading: Reading) -> DataTable:
    reader = require("pymatreader", "formats")
    try:
        with warnings.catch_warnings(action="ignore"):
            content = reader.read_mat(str(path))
    except Exception as error:  # a damaged file fails in SciPy and HDF5 in a dozen ways
        raise NlbpError(f"{path} is not a MAT-file that can be read: {error}") from None
    found = dict(_arrays(str(path), content, ""))
    if not found:
        raise NlbpError(
            f"{path} holds no matrix or vector. Only MATLAB can open its tables and other "
            "objects: save them with writetable, or as plain arrays"
        )
    # A struct's fields go by their own names, where those are distinct.
    short = {name.rpartition(".")[2]: array for name, array in found.items()}
    plain = len(short) == len(found) and reading.sheet not in found
    return from_variables(str(path), short if plain else found, reading)


def _arrays(
    source: str, struct: Mapping[str, Any], prefix: str
) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in struct.items():
        if name.startswith(("__", "#")) or name == "None":
            continue
        if isinstance(value, Mapping):
            if "_Class" not in value and "MCOS" not in map(str, value.values()):
                yield from _arrays(source, value, f"{prefix}{name}.")
            continue
        if hasattr(value, "toarray"):
            check_size(source, *value.shape)
            value = value.toarray()
        with suppress(ValueError):  # cells of unlike sizes
            if (array := np.asarray(value)).size > 1 and array.dtype.kind in "biufcU":
                yield prefix + name, array
