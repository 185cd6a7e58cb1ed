"""One conversation with a board. The host owns every timer; the board only ever answers."""

import logging
import time
from contextlib import suppress
from typing import Protocol

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.link import frames

from .frames import Decoder, encode
from .pace import Pace

log = logging.getLogger(__name__)
#: Says which line each link to a real port has.
in_use = logging.getLogger("nlbp.boards.link.in_use")

#: `write` returns once no more than this waits to be sent.
_BACKLOG = 1 << 16
#: Give up after so many tries that move no byte, or so many answers from a board that has stopped.
_MOST_RETRIES = 300
_MOST_IDLE_ANSWERS = 40
_ROUNDS = 1 << frames.TO_BOARD["round"]
#: A longer frame would save little, and keep a slow line silent for too long.
_LONGEST_PAYLOAD = 1024


def longest_payload(buffer_bytes: int) -> int:
    """Of the host's frames, on a line that has lost none."""
    return min(_LONGEST_PAYLOAD, buffer_bytes // 4)


class Line(Protocol):
    """Bytes to and from a board. They may be damaged on the way.

    One whose answers come late also has `lag_bytes`: what it carries while an answer is held.
    One to a real port also has `is_usb`, and a `kind` to tell the user.
    """

    name: str
    #: Seconds of silence after which the board counts as gone.
    patience: float

    def send(self, data: bytes) -> None: ...

    def receive(self) -> bytes:
        """What has arrived. Nothing means that an answer would have come by now."""

    def close(self) -> None: ...


class Link:
    """Every byte written reaches the trainer once and in order, and so do its replies.

    What does not fill a frame waits for the next `read`, `flush` or `close`.
    """

    def __init__(self, line: Line) -> None:
        self.line = line
        self._decoder = Decoder(frames.TO_HOST)
        # Places in the two streams. `_outbox` starts at `_received`, the board's own count.
        self._outbox, self._inbox = bytearray(), bytearray()
        self._sent = self._received = self._consumed = self._expected = self._acknowledged = 0
        self._round = self._retries = self._idle_answers = 0
        self._heard = time.monotonic()
        try:
            # Whichever session a killed host left frames of, the other one's answer is fresh.
            for self._session in 1, 2:
                self._buffer_bytes = self._open()
        except BaseException:
            line.close()
            raise
        self._modulus = 1 << frames.position_bits(self._buffer_bytes)
        self._longest = longest_payload(self._buffer_bytes)
        self._pace = Pace(self._buffer_bytes, getattr(line, "lag_bytes", 0))
        if kind := getattr(line, "kind", None):
            in_use.info("link: %s, on %s", kind, line.name)
        if self._has_usb and not getattr(line, "is_usb", True):
            log.warning(
                "the link is %s, but this design has USB, which is faster: plug in the board's "
                "USB socket, see that it shows as a serial port, and leave --port out",
                kind,
            )

    def write(self, data: bytes) -> None:
        self._outbox += data
        self._heard = time.monotonic()
        self._send(whole_frames=True)
        while len(self._outbox) > _BACKLOG:
            self._exchange()

    def read(self, count: int) -> bytes:
        self._heard = time.monotonic()
        self.flush()
        while len(self._inbox) < count:
            self._exchange()
        data = bytes(self._inbox[:count])
        del self._inbox[:count]
        return data

    def flush(self) -> None:
        """Send what the board has room for."""
        self._send()

    def close(self) -> None:
        with suppress(NlbpError):
            self.flush()
        self.line.close()

    def _open(self) -> int:
        asked = 0.0
        while time.monotonic() - self._heard < self.line.patience:
            data = self.line.receive() if asked else b""
            for header, _ in self._decoder.feed(data):
                size = 1 << header["buffer_bits"]
                if header["session"] == self._session and size >= frames.SMALLEST_BUFFER:
                    self._heard, self._literal = time.monotonic(), bool(header["literal"])
                    self._has_usb = bool(header["has_usb"])
                    return size
            if not data or time.monotonic() - asked > self.line.patience / 10:
                self.line.send(encode(frames.TO_BOARD, {"opens": 1, "session": self._session}))
                asked = time.monotonic()
        raise NlbpError(
            f"no nlbp board answers on {self.line.name}: load the bitstream with `nlbp flash`, "
            "and check --port, and that --baud is the rate it was built for"
        )

    def _frame(self, payload: bytes = b"") -> bytes:
        header = {
            "session": self._session,
            "round": self._round,
            "position": self._sent % self._modulus,
            "acknowledged": self._expected % self._modulus,
        }
        self._sent += len(payload)
        self._acknowledged = self._expected
        frame = encode(frames.TO_BOARD, header, payload, self._literal)
        # The board passes over further END bytes, so they only take time.
        return frame.ljust(self._pace.line_bytes(len(payload)), frame[-1:])

    def _send(self, at_least_one: bool = False, whole_frames: bool = False) -> None:
        credit = self._consumed + self._buffer_bytes - frames.CRC_BYTES + self._pace.ahead
        longest, written = self._longest, self._received + len(self._outbox)
        end = min(written - (written - self._sent) % longest * whole_frames, credit)
        batch = []
        while self._sent < end:
            start = self._sent - self._received
            batch.append(
                self._frame(bytes(self._outbox[start : start + min(longest, end - self._sent)]))
            )
        owes_room = self._expected - self._acknowledged >= self._buffer_bytes // 4
        if not batch and (at_least_one or owes_room):
            batch.append(self._frame())
        if batch:
            self.line.send(b"".join(batch))

    def _exchange(self) -> None:
        data, round_before = self.line.receive(), self._round
        for header, payload in self._decoder.feed(data):
            self._take(header, payload)
        if time.monotonic() - self._heard > self.line.patience:
            raise NlbpError(
                f"the board on {self.line.name} has stopped answering: check its cable and "
                "power, then go on with --resume"
            )
        # After a silence, an empty frame makes the board say what it lacks and what it has sent.
        self._send(at_least_one=not data or self._round != round_before)

    def _take(self, header: dict[str, int], payload: bytes) -> None:
        if header["session"] == 0:
            raise NlbpError(
                f"the board on {self.line.name} was reset and has lost its weights: "
                "go on from the last checkpoint with --resume"
            )
        if header["session"] != self._session:
            return
        if header["fault"]:
            raise NlbpError(
                f"the board on {self.line.name} did not understand a command: "
                "run `nlbp selftest`, and build its bitstream again if that fails"
            )
        self._heard = time.monotonic()
        before = self._received, self._consumed, self._expected

        accepted = min((header["received"] - self._received) % self._modulus, len(self._outbox))
        del self._outbox[:accepted]
        self._received += accepted
        self._sent = max(self._sent, self._received)
        self._consumed = self._received - (self._received - header["consumed"]) % self._modulus

        seen = (self._expected - header["position"]) % self._modulus
        self._inbox += payload[seen:]
        self._expected += len(payload[seen:])
        missed = seen > self._modulus // 2

        has_more = self._sent < self._received + len(self._outbox)
        self._pace.observe(self._received, self._consumed, self._sent, has_more)
        if (self._received, self._consumed, self._expected) != before:
            self._retries = self._idle_answers = 0
        # Frames of an earlier round tell of losses that are already being made good.
        if header["round"] == self._round and (missed or header["gap"]):
            self._round = (self._round + 1) % _ROUNDS
            self._retries += 1
            if header["gap"]:
                self._sent = self._received
                self._longest = min(self._longest, frames.MAX_PAYLOAD)
                self._pace.overflowed()
        elif not header["busy"] and not payload and self._sent == self._received:
            self._idle_answers += 1
        if self._retries > _MOST_RETRIES:
            raise NlbpError(
                f"the line to {self.line.name} damages nearly every frame: "
                "try another cable, or build for a lower --baud"
            )
        if self._idle_answers > _MOST_IDLE_ANSWERS + self._buffer_bytes // 8:
            raise NlbpError(
                f"the board on {self.line.name} has stopped working but still answers: "
                "run `nlbp selftest`"
            )
