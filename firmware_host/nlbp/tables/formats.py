"""Which format a file has, by its content where that shows it, and so which reader gets it."""

import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nlbp.common.text import NotText, TextFile, check_bytes, open_text, unpacked
from nlbp.tables.arff import read_arff
from nlbp.tables.arrays import read_numpy
from nlbp.tables.body import read_body
from nlbp.tables.columnar import read_columnar
from nlbp.tables.idx import is_idx, read_idx
from nlbp.tables.labview import read_lvm
from nlbp.tables.matlab import read_mat
from nlbp.tables.reading import Reading
from nlbp.tables.records import Records
from nlbp.tables.signals import read_sigmf, read_wav
from nlbp.tables.table import DataTable
from nlbp.tables.ts import read_ts
from nlbp.tables.workbooks import read_workbook
from nlbp_hdl.errors import NlbpError

Reader = Callable[[Path, Reading], DataTable]

_START = 1 << 16

#: A header may begin with PAR1 too, but no control character follows it there.
_SIGNATURES: dict[bytes, Reader] = {
    rb"PAR1[\0-\x08\x0e-\x1f]|ARROW1\0": read_columnar,
    rb"\x93NUMPY": read_numpy,
    rb"MATLAB \d\.\d MAT-file": read_mat,
    rb"(RIF[FX]|RF64)....WAVE": read_wav,
    rb"\xd0\xcf\x11\xe0": read_workbook,
}
_IN_A_ZIP: dict[str, Reader] = {
    r".*\.npy": read_numpy,
    r"xl/workbook\.\w+|content\.xml": read_workbook,
}
#: For formats with no signature, and files too damaged to show theirs. Text is never one of them.
_SUFFIXES: dict[str, Reader] = {
    ".parquet": read_columnar,
    ".npz": read_numpy,
    ".mat": read_mat,
    ".xlsx": read_workbook,
}
_SIGMF = re.compile(r".*\.sigmf(-meta|-data|-collection|\.gz|\.xz|\.zip)?", re.IGNORECASE)

_REMARKS = r"(?:\s*+[#%].*+)*+\s*+"
_TS_TAGS = "problemname|timestamps|missing|univariate|dimensions?|equallength|classlabel"
_DECLARED: dict[str, Callable[[TextFile, Reading], DataTable]] = {
    r"LabVIEW Measurement\b": read_lvm,
    rf"{_REMARKS}@({_TS_TAGS})\s": read_ts,
    rf"{_REMARKS}@relation\s": read_arff,
}
#: Text that would pass for a table.
_OTHER_TEXT = {
    "JSON": r'\s*(\{\s*"[^"\n]*"\s*:|\[\s*[\[{]|\[\s*("[^"\n]*"|[-\d.]+)\s*,)',
    "XML or HTML": r"\s*<(\?xml|!doctype|html|table)",
    "RTF": r"\{\\rtf",
    "Matrix Market": r"%%MatrixMarket",
    "Monash's .tsf": rf"{_REMARKS}@relation\s.*(\s*@.*)*?\s*@(frequency|horizon|equallength)\s",
    "LIBSVM": _REMARKS + r"[-+\d.,]+(?! \d+:\d\d )( qid:\d+)?( [1-9]\d*:[-+\d.e]+){2,} *\n",
    "Touchstone": r"(\s*+!.*+)*+\s*+(\[version\]|# +[kmg]?hz +[syzgh] +(db|ma|ri)\b)",
    "VCD": r"\s*\$(date|version|timescale|comment)\s",
    "SPICE's raw": r"Title:.*\nDate:.*\n(.*\n)?Plotname:",
}
#: Common in laboratories, and unknown to puremagic.
_OTHER_BINARY = {
    "LabVIEW's TDMS": rb"TDS[mh]",
    "HDF5": rb"\x89HDF",
    "Python's pickle": rb"\x80[\x02-\x05]",
    "compressed NumPy": rb"\x93NUMPY",
}


def read_file(path: Path, reading: Reading) -> DataTable:
    check_bytes(path, path.stat().st_size, reading.limit)
    if reader := _binary_reader(path, reading):
        return reader(path, reading)
    try:
        with open_text(path, reading.encoding, reading.limit) as file:
            return _read_text(file, reading)
    except NotText:
        if name := _binary_format(path):
            raise _unread(path, name) from None
        raise


def _binary_reader(path: Path, reading: Reading) -> Reader | None:
    if _SIGMF.fullmatch(path.name):
        return read_sigmf
    if is_idx(path):
        return read_idx
    with path.open("rb") as file:
        start = file.read(_START)
    if start.startswith(b"%PDF-"):
        raise _unread(path, "PDF")
    found = [read for mark, read in _SIGNATURES.items() if re.match(mark, start, re.DOTALL)]
    if start.startswith(b"PK\x03\x04"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            check_bytes(path, sum(part.file_size for part in archive.infolist()), reading.limit)
            for member, read in _IN_A_ZIP.items():
                found += [read] * any(re.fullmatch(member, name) for name in archive.namelist())
    return next(iter(found), _SUFFIXES.get(path.suffix.lower()) if b"\0" in start else None)


def _read_text(file: TextFile, reading: Reading) -> DataTable:
    start = file.peek(_START)
    for name, pattern in _OTHER_TEXT.items():
        # Whoever names the separator has looked at the file.
        if not reading.separator and re.match(pattern, start, re.IGNORECASE):
            raise _unread(file.path, name)
    for pattern, read in _DECLARED.items():
        if re.match(pattern, start, re.IGNORECASE):
            return read(file, reading)
    records = Records(file, reading)
    return read_body(str(file.path), records, reading, records.separator, lambda: file.share_read)


def _binary_format(path: Path) -> str | None:
    import puremagic

    with unpacked(path) as raw:
        start = raw.read(_START)
    names = [name for name, mark in _OTHER_BINARY.items() if re.match(mark, start)]
    with suppress(puremagic.PureError):
        # Raw samples match many a signature of one or two bytes, or of zeros.
        found = puremagic.magic_string(start)
        names += [each.name for each in found if len(each.byte_match.strip(b"\0")) > 2]
    return next(filter(None, names), None)


def _unread(path: Path, name: str) -> NlbpError:
    return NlbpError(
        f"{path} is in a format that nlbp does not read as a table: {name}. Save it as CSV, "
        "or as Parquet, Arrow, ARFF, .ts, .lvm, .xlsx, .mat, .npy, .npz, IDX, WAV or SigMF"
    )
