"""The format of a frame, for both ends.

A frame is a header, a payload and a CRC-32, between two END bytes and escaped as in SLIP
(RFC 1055). Each direction is one stream of bytes, and a frame says where in it its payload lies.
Positions count modulo four times the board's buffer size.
"""

END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
CRC_BYTES = 4
#: The longest payload that the board sends.
MAX_PAYLOAD = 255
SMALLEST_BUFFER, LARGEST_BUFFER = 32, 16384
#: An opening frame with this `position` says that the line has flow control, as USB has.
FLOWS = 1
#: On such a line, a board holds bytes back when its buffer has no more room than this.
MARGIN = 16
#: And its replies go on for so many buffers beyond what is acknowledged.
BUFFERS_AHEAD = 3

#: The bits of each field of a header, lowest first.
TO_BOARD = {
    "session": 2,  # 0 is a board that no host has opened
    "round": 5,  # when this changes, the board sends again all that is not acknowledged
    "opens": 1,  # reset the trainer and both streams, and join `session`
    "position": 16,
    "acknowledged": 16,
}
TO_HOST = {
    "session": 2,
    "round": 5,
    "gap": 1,  # the last good frame was dropped: it was out of place, or beyond the credit
    "buffer_bits": 4,
    "busy": 1,
    "fault": 1,
    "literal": 1,  # after an ESCAPE, a byte below 0x80 stands for itself
    "has_usb": 1,  # the design has USB beside its UART
    "position": 16,
    "received": 16,
    "consumed": 16,  # the credit: the host may send up to a buffer, less a CRC, beyond this
}


def header_bytes(header: dict[str, int]) -> int:
    return sum(header.values()) // 8


def position_bits(buffer_bytes: int) -> int:
    return buffer_bytes.bit_length() + 1
