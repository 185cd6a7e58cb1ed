"""A file's bytes as text."""

import bz2
import gzip
import io
import logging
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

_PACKED: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
#: A table has too few words to tell one code page from another, so others need --encoding.
_RECOGNISED = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
#: Any bytes pass for Windows-1252. These are a letter of UTF-8, or a word of another script.
_NOT_WESTERN = re.compile(rb"[\xc2-\xde][\x80-\xbf]|[\x80-\xff]{3}")
#: What a terminal's log keeps of its colours.
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SAMPLE_BYTES = 1 << 20
_REPLACED = "\ufffd"


class NotText(NlbpError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} has NUL bytes, or is not text in UTF-8, UTF-16 or Windows-1252: "
            "save it as CSV in UTF-8, or name its encoding with --encoding"
        )


class TextFile:
    """Whole lines, a piece at a time, each ending in a plain line feed."""

    def __init__(self, path: Path, file: io.TextIOWrapper, limit: int) -> None:
        self.path, self._file, self._limit = path, file, limit
        self._size = self._lines = 0
        self._ahead = ""
        #: Only an encoding that the user named is read with replacements.
        self._watching = file.errors == "replace"

    @property
    def share_read(self) -> float:
        """Of the file's size. A compressed file counts as read too soon."""
        return min(max(self._size, 1) / max(self.path.stat().st_size, 1), 1.0)

    def peek(self, size: int) -> str:
        """What `read` will give next."""
        self._ahead = self.read(size)
        return self._ahead

    def read(self, size: int) -> str:
        """At least `size` characters, or the rest. Empty at the end."""
        ahead, self._ahead = self._ahead, ""
        if len(ahead) > size:
            return ahead
        text = self._file.read(size - len(ahead)) + self._file.readline(self._limit)
        self._size += len(text)
        check_bytes(self.path, self._size, self._limit)
        if "\0" in text:
            raise NotText(self.path)
        guessed = self._file.encoding == "cp1252" and self._file.errors == "strict"
        if guessed and _NOT_WESTERN.search(text.encode("cp1252")):
            raise UnicodeError
        if self._watching and _REPLACED in text:
            self._watching = False
            line = self._lines + text.count("\n", 0, text.index(_REPLACED)) + 1
            log.warning(
                "%s, line %d: bytes that are not %s are read as %s, here and from here on",
                *(self.path, line, self._file.encoding, _REPLACED),
            )
        self._lines += text.count("\n") if self._watching else 0
        text = text.replace("\ufeff", "")
        text = _COLOUR.sub("", text) if "\x1b" in text else text
        return ahead + (text if text.endswith("\n") or not text else text + "\n")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, from 1."""
        pieces = iter(lambda: self.read(_SAMPLE_BYTES), "")
        return enumerate((line for piece in pieces for line in piece[:-1].split("\n")), 1)


@contextmanager
def open_text(path: Path, encoding: str | None, limit: int) -> Iterator[TextFile]:
    """The file may be compressed. `limit` is on its bytes, packed or not."""
    check_bytes(path, path.stat().st_size, limit)
    with unpacked(path) as raw:
        name = encoding or _encoding(path, raw, limit)
        raw.seek(0)
        try:
            file = io.TextIOWrapper(raw, name, errors="replace" if encoding else "strict")
        except LookupError:
            raise NlbpError(
                f"--encoding cannot be {encoding!r}: try utf-8, cp1252, utf-16 or shift-jis"
            ) from None
        try:
            yield TextFile(path, file, limit)
        except UnicodeError as error:
            if encoding or name.startswith("utf-16"):
                raise NlbpError(f"{path} is not {name} text ({error}): give --encoding") from None
            raise _unsure(path, raw) from None
    if not encoding and not name.startswith("utf-8"):
        log.warning(
            "%s is not UTF-8, and was read as %s. If its letters look wrong, give --encoding",
            *(path, "Windows-1252 (cp1252)" if name == "cp1252" else name.upper()),
        )


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    try:
        with ExitStack() as stack:
            raw: IO[bytes] = stack.enter_context(path.open("rb"))
            start = raw.read(8)
            raw.seek(0)
            for magic, unpack in _PACKED.items():
                if re.match(magic, start):
                    raw = stack.enter_context(unpack(raw))
            if start.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(raw))
                names = [n for n in archive.namelist() if n[-1:] != "/" and "__MACOSX" not in n]
                if len(names) != 1:
                    raise NlbpError(f"{path} is a zip archive of several files: unpack the one")
                try:
                    raw = stack.enter_context(archive.open(names[0]))
                except RuntimeError as error:  # a password, or an unknown method
                    raise zipfile.BadZipFile(error) from None
            yield raw
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise NlbpError(f"{path} cannot be unpacked: {error}") from None


def _encoding(path: Path, raw: IO[bytes], limit: int) -> str:
    import chardet

    # ASCII says nothing of the encoding, so the sample is the first piece with anything else.
    while sample := raw.read(_SAMPLE_BYTES) + raw.readline(_SAMPLE_BYTES):
        check_bytes(path, raw.tell(), limit)
        if not sample.isascii() or b"\0" in sample:
            break
    found = chardet.detect(
        sample,
        max_bytes=2 * _SAMPLE_BYTES,
        include_encodings=_RECOGNISED,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if found is None:
        raise NotText(path) if b"\0" in sample else _unsure(path, raw)
    return found


def _unsure(path: Path, raw: IO[bytes]) -> NlbpError:
    raw.seek(0)
    for number, line in enumerate(raw, 1):
        try:
            line.decode()
        except UnicodeDecodeError as error:
            number += line.count(b"\r", 0, error.start)
            return NlbpError(
                f"{path}, line {number}: the byte {line[error.start]:#x} is not UTF-8. If it is "
                "damaged, mend it or give --encoding utf-8. If the file has another encoding, "
                "name that with --encoding, such as cp1252, cp1251 or shift-jis"
            )
    return NotText(path)


def check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        most = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise NlbpError(f"{path} is over the limit of {most} for this kind of file")


def some(items: Sequence[str], most: int = 5) -> str:
    """The first few of a list, for a message."""
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)
