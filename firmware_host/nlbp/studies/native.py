"""Compiles the C peers, and lays out their arrays."""

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike, NDArray

from nlbp_hdl.errors import NlbpError
from nlbp_sim.packed import aligned_zeros
from nlbp_sim.virtual.compiler import LIBRARY_SUFFIX

_OPTIONS = "-O3 -mprefer-vector-width=512 -ffp-contract=fast -fno-strict-aliasing -shared -fPIC"


def compile_c(name: str, constants: Mapping[str, float], cpu: str = "native") -> ctypes.CDLL:
    """One of this package's C files, with `constants` as its macros."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = str(Path(folder) / f"peer{LIBRARY_SUFFIX}")
        macros = [f"-D{macro}={value}" for macro, value in constants.items()]
        command = [sys.executable, "-m", "ziglang", "cc", f"-mcpu={cpu}", *_OPTIONS.split()]
        command += [*macros, str(files("nlbp.studies") / name), "-o", library]
        if (made := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise NlbpError(f"cannot compile the C peer: {made.stderr[-500:]}")
        return ctypes.CDLL(library)


def padded(rows: NDArray[Any], multiple: int, dtype: DTypeLike) -> NDArray[Any]:
    """An aligned copy, with zeros that fill each row to whole vectors."""
    array = aligned_zeros((len(rows), -(-rows.shape[1] // multiple) * multiple), dtype)
    array[:, : rows.shape[1]] = rows
    return array
