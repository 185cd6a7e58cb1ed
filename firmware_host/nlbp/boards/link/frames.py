"""Writes and reads the frames of `nlbp_hdl.link.frames`."""

import zlib
from collections.abc import Iterator

from nlbp_hdl.link import frames

_END, _ESCAPE = bytes([frames.END]), bytes([frames.ESCAPE])
_ESCAPED_END = bytes([frames.ESCAPE, frames.ESCAPED_END])
_ESCAPED_ESCAPE = bytes([frames.ESCAPE, frames.ESCAPED_ESCAPE])
#: Ctrl-X, Ctrl-C: with these a Tang Nano's bridge leaves the UART for a console of its own.
BRIDGE_KEYS = b"\x18\x03"
#: More than any frame takes on the line. What runs on for longer is noise.
_LONGEST = 4 * frames.MAX_PAYLOAD


def encode(
    layout: dict[str, int], header: dict[str, int], payload: bytes = b"", literal: bool = False
) -> bytes:
    """`literal` says that the reader takes an ESCAPE before a plain byte."""
    bits = offset = 0
    for name, width in layout.items():
        bits |= header.get(name, 0) % (1 << width) << offset
        offset += width
    body = bits.to_bytes(frames.header_bytes(layout), "little") + payload
    body += zlib.crc32(body).to_bytes(frames.CRC_BYTES, "little")
    body = body.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END)
    if literal:
        body = body.replace(BRIDGE_KEYS, BRIDGE_KEYS[:1] + _ESCAPE + BRIDGE_KEYS[1:])
    return _END + body + _END


class Decoder:
    """Finds the good frames in a line's bytes."""

    def __init__(self, layout: dict[str, int]) -> None:
        self._layout, self._header_bytes = layout, frames.header_bytes(layout)
        self._unfinished = b""

    def feed(self, data: bytes) -> Iterator[tuple[dict[str, int], bytes]]:
        *finished, rest = (self._unfinished + data).split(_END)
        self._unfinished = rest[-_LONGEST:]
        for frame in filter(None, finished):
            frame = frame.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
            body, check = frame[: -frames.CRC_BYTES], frame[-frames.CRC_BYTES :]
            if len(body) < self._header_bytes or zlib.crc32(body) != int.from_bytes(
                check, "little"
            ):
                continue
            bits, header = int.from_bytes(body[: self._header_bytes], "little"), {}
            for name, width in self._layout.items():
                bits, header[name] = divmod(bits, 1 << width)
            yield header, body[self._header_bytes :]
