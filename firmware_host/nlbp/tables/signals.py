"""Sampled signals: WAV and SigMF. A row is a sample, and whole numbers are scaled to ±1."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbp.common.extras import require
from nlbp.tables.arrays import as_pairs
from nlbp.tables.reading import Reading
from nlbp.tables.table import Column, DataTable, check_size
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)


def read_wav(path: Path, reading: Reading) -> DataTable:
    wavfile = require("scipy.io.wavfile", "formats")
    with _library(path, "WAV"):
        warnings.filterwarnings("ignore", "Chunk .* not understood")  # a recorder's notes
        _, samples = wavfile.read(path)
    if samples.dtype.kind in "iu":
        # SciPy puts 24 bits at the top of 32, and only 8 bits are unsigned.
        half = 2.0 ** (8 * samples.itemsize - 1)
        exact = samples.astype(np.float32 if samples.itemsize <= 2 else np.float64)
        samples = exact / half - (samples.dtype.kind == "u")
    return _table(path, [samples])


def read_sigmf(path: Path, reading: Reading) -> DataTable:
    """Each capture is a recording of its own."""
    sigmf = require("sigmf", "formats")
    with _library(path, "SigMF"):
        if not (meta := path.with_suffix(".sigmf-meta")).exists() and path.suffix == ".sigmf-data":
            raise NlbpError(f"{path} needs {meta.name} beside it, which says what its samples are")
        recording = sigmf.fromfile(str(path))
        if not isinstance(recording, sigmf.SigMFFile):
            raise NlbpError(f"{path} is a collection of SigMF recordings: name one of them")
        check_size(str(path), recording.sample_count, recording.num_channels)
        captures = range(len(recording.get_captures()))
        takes = [recording.read_samples_in_capture(index) for index in captures]
        return _table(path, takes or [recording.read_samples()])


@contextmanager
def _library(path: Path, kind: str) -> Iterator[None]:
    """A library's errors and warnings, as ours."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield
        except NlbpError:
            raise
        except Exception as error:  # a damaged file fails in a dozen ways
            raise NlbpError(f"{path} is not a {kind} file that can be read: {error}") from None
    for each in caught:
        if issubclass(each.category, UserWarning):
            log.warning("%s: %s", path, each.message)


def _table(path: Path, takes: list[NDArray[Any]]) -> DataTable:
    samples = np.concatenate(takes)
    if not (count := len(samples)):
        raise NlbpError(f"{path} holds no samples")
    channels = range(1, samples.size // count + 1)
    if np.iscomplexobj(samples):
        names = [part + str(n) * (len(channels) > 1) for n in channels for part in "iq"]
    else:
        names = [f"channel{n}" for n in channels]
    check_size(str(path), count, len(names))
    cells = np.ascontiguousarray(as_pairs(samples).reshape(count, -1).T)
    return DataTable(
        dict(zip(names, map(Column, cells), strict=True)),
        np.arange(count),
        str(path),
        block=True,
        takes=np.repeat(np.arange(len(takes)), [len(take) for take in takes]),
    )
