"""A file's bytes as text."""

import bz2
import gzip
import io
import logging
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

_PACKED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
#: The first that fits wins. The library's own ranking can take Chinese for Windows-1252.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 1 << 20
_REPLACED = "\ufffd"


class TextFile:
    """Whole lines, a piece at a time, each ending in a plain line feed."""

    def __init__(self, path: Path, file: IO[str], encoding: str, limit: int) -> None:
        self.path, self._file, self._encoding, self._limit = path, file, encoding, limit
        self._size = self._lines = 0
        self._damaged = False

    @property
    def share_read(self) -> float:
        """Of the file's size. A compressed file counts as read too soon."""
        return min(max(self._size, 1) / max(self.path.stat().st_size, 1), 1.0)

    def read(self, size: int) -> str:
        """At least `size` characters, or the rest. Empty at the end."""
        text = self._file.read(size) + self._file.readline(self._limit)
        self._size += len(text)
        _check_size(self.path, self._size, self._limit)
        if "\0" in text:
            raise _not_text(self.path)
        if not self._damaged and _REPLACED in text:
            self._damaged = True
            line = self._lines + text.count("\n", 0, text.index(_REPLACED)) + 1
            log.warning(
                "%s, line %d: bytes that are not %s are read as %s, here and from here on",
                *(self.path, line, self._encoding, _REPLACED),
            )
        self._lines += text.count("\n")
        text = text.replace("\ufeff", "")
        return text if text.endswith("\n") or not text else text + "\n"


@contextmanager
def open_text(path: Path, encoding: str | None, limit: int) -> Iterator[TextFile]:
    """The file may be compressed. `limit` is on its bytes, packed or not."""
    _check_size(path, path.stat().st_size, limit)
    try:
        with _unpacked(path) as raw:
            encoding = encoding or _encoding(path, raw, limit)
            raw.seek(0)
            try:
                file = io.TextIOWrapper(raw, encoding, errors="replace")
            except LookupError:
                raise NlbpError(
                    f"--encoding cannot be {encoding!r}: try utf-8, cp1252, utf-16 or shift-jis"
                ) from None
            yield TextFile(path, file, encoding, limit)
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise NlbpError(f"{path} cannot be unpacked: {error}") from None
    except UnicodeError as error:
        raise NlbpError(f"{path} is not {encoding} text: {error}") from None


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        raw: IO[bytes] = stack.enter_context(path.open("rb"))
        start = raw.read(8)
        raw.seek(0)
        for magic, unpack in _PACKED.items():
            if start.startswith(magic):
                raw = stack.enter_context(unpack(raw))
        if start.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(raw))
            names = [n for n in archive.namelist() if n[-1:] != "/" and "__MACOSX" not in n]
            if len(names) != 1:
                raise NlbpError(
                    f"{path} is a workbook, or an archive of several files: "
                    "save the sheet as CSV, or unpack the one file"
                )
            try:
                raw = stack.enter_context(archive.open(names[0]))
            except RuntimeError as error:  # a password, or an unknown method
                raise NlbpError(f"{path} cannot be unpacked: {error}") from None
        yield raw


def _encoding(path: Path, raw: IO[bytes], limit: int) -> str:
    # ASCII says nothing of the encoding, so the sample is the first piece with anything else.
    while (sample := raw.read(_SAMPLE_BYTES) + raw.readline(_SAMPLE_BYTES)) and sample.isascii():
        _check_size(path, raw.tell(), limit)
    sample = sample.removesuffix(b"\n") if len(sample) % 2 else sample  # half a line end of UTF-16
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
    )
    found = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if found is None or "\0" in str(found):
        raise _not_text(path)
    name = found.encoding.replace("_", "-")
    if name != "utf-8":
        log.warning(
            "%s is not UTF-8, and was read as %s. If its letters look wrong, give --encoding, "
            "such as utf-8 for a file with a damaged byte",
            path,
            "Windows-1252 (cp1252)" if name == "cp1252" else f"{name.upper()} ({name})",
        )
    return name


def _not_text(path: Path) -> NlbpError:
    return NlbpError(
        f"{path} has NUL bytes, or is not text in UTF-8, UTF-16 or Windows-1252: "
        "save it as CSV in UTF-8, or name its encoding with --encoding"
    )


def _check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        most = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise NlbpError(f"{path} is over the limit of {most} for this kind of file")
