"""One conversation with a board. The host owns every timer; the board only ever answers."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import dropwhile
from typing import Protocol

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.link import frames

from .frames import Decoder, encode
from .pace import Pace

log = logging.getLogger(__name__)
#: Says which line each link to a real port has.
in_use = logging.getLogger("nlbp.boards.link.in_use")

#: `write` returns once no more than this waits for the board to take it.
_BACKLOG = 1 << 17
#: Give up after so many tries that move no byte, or so many answers from a board that has stopped.
_MOST_RETRIES = 300
_MOST_IDLE_ANSWERS = 40
_SESSION = 2
_Frame = tuple[dict[str, int], bytes]
_ROUNDS = 1 << frames.TO_BOARD["round"]
#: A longer frame would save little, and keep a slow line silent for too long.
_LONGEST_PAYLOAD = 1024
#: What goes with an opening, before the size of the board's buffer is known.
_GREETING = frames.SMALLEST_BUFFER - frames.CRC_BYTES
#: END bytes that give a board the time to answer one opening, before the next resets it.
OPENING_PAUSE = 160
#: A trainer that was too slow to stall the line is fed by credit, for so many buffers.
_CAREFUL_BUFFERS = 64


def longest_payload(buffer_bytes: int, flows: bool = False) -> int:
    """Of the host's frames, on a line that has lost none. On USB each answer takes a packet."""
    if flows:
        return buffer_bytes // 2 - frames.MARGIN // 2
    return min(_LONGEST_PAYLOAD, buffer_bytes // 4)


def widest_window(buffer_bytes: int) -> int:
    """The most bytes on their way to a board, whose positions must tell new from old."""
    return (1 << frames.position_bits(buffer_bytes)) - 2 * _GREETING


def _not_in(session: int) -> Callable[[_Frame], bool]:
    return lambda frame: (
        frame[0]["session"] != session or 1 << frame[0]["buffer_bits"] < frames.SMALLEST_BUFFER
    )


class Line(Protocol):
    """Bytes to and from a board. They may be damaged on the way.

    One whose answers come late also has `lag_bytes`: what it carries while an answer is held.
    One that `is_usb` has flow control. One to a real port also has a `kind` to tell the user.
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

    What does not fill a frame waits for the next `read`, `flush` or `close`. On USB so does the
    opening, which takes the first command along.
    """

    def __init__(self, line: Line) -> None:
        self.line = line
        self._decoder = Decoder(frames.TO_HOST)
        # Places in the two streams. `_outbox` starts at `_received`, the board's own count.
        self._outbox, self._inbox = bytearray(), bytearray()
        self._sent = self._received = self._consumed = self._expected = self._acknowledged = 0
        self._round = self._retries = self._idle_answers = 0
        self._furthest = self._careful_until = 0
        self._flows: bool = getattr(line, "is_usb", False)
        self._is_open = False
        if not self._flows:
            self._open()

    def write(self, data: bytes) -> None:
        self._outbox += data
        if not self._is_open and len(self._outbox) <= _GREETING:
            return
        self._open()
        self._heard = time.monotonic()
        self._send(whole_frames=True)
        while len(self._outbox) > _BACKLOG:
            self._exchange()

    def read(self, count: int) -> bytes:
        self.flush()
        self._heard = time.monotonic()
        while len(self._inbox) < count:
            self._exchange()
        data = bytes(self._inbox[:count])
        del self._inbox[:count]
        return data

    def flush(self) -> None:
        """Send what the board has room for."""
        self._open()
        self._send()

    def close(self) -> None:
        if self._is_open:
            with suppress(NlbpError):
                self.flush()
        self.line.close()

    def _open(self) -> None:
        """Whichever session a killed host left frames of, the other one's answer is fresh."""
        if self._is_open:
            return
        line, self._heard = self.line, time.monotonic()
        try:
            answers = self._open_at_once() if self._flows else []
            if not answers:
                self._join(1)
            board = answers[0][0] if answers else self._join(_SESSION)
        except BaseException:
            line.close()
            raise
        self._is_open, self._buffer_bytes = True, 1 << board["buffer_bits"]
        self._literal = bool(board["literal"]) and not self._flows
        self._modulus = 1 << frames.position_bits(self._buffer_bytes)
        self._longest = longest_payload(self._buffer_bytes, self._flows)
        self._pace = Pace(self._buffer_bytes, getattr(line, "lag_bytes", 0))
        if kind := getattr(line, "kind", None):
            in_use.info("link: %s, on %s", kind, line.name)
            if board["has_usb"] and not self._flows:
                log.warning(
                    "the link is %s, but this design has USB, which is faster: plug in the "
                    "board's USB socket, see that it shows as a serial port, and leave --port out",
                    kind,
                )
        for answer in answers:
            self._take(*answer)

    def _opening(self, session: int) -> bytes:
        header = {"opens": 1, "session": session, "position": frames.FLOWS * self._flows}
        return encode(frames.TO_BOARD, header)

    def _open_at_once(self) -> list[_Frame]:
        """The frames of the second session, if the first one's answer came before them."""
        greeting, first = bytes(self._outbox[:_GREETING]), self._opening(1)
        self.line.send(
            first.ljust(OPENING_PAUSE, first[-1:])
            + self._opening(_SESSION)
            + encode(frames.TO_BOARD, {"session": _SESSION}, greeting)
        )
        self._furthest, heard = len(greeting), list[_Frame]()
        while time.monotonic() - self._heard < self.line.patience / 10:
            if not (data := self.line.receive()):
                break
            heard = list(dropwhile(_not_in(1), [*heard, *self._decoder.feed(data)]))
            if answers := list(dropwhile(_not_in(_SESSION), heard)):
                self._sent = len(greeting)
                return answers
        return []

    def _join(self, session: int) -> dict[str, int]:
        asked = 0.0
        while time.monotonic() - self._heard < self.line.patience:
            data = self.line.receive() if asked else b""
            for header, _ in dropwhile(_not_in(session), self._decoder.feed(data)):
                self._heard = time.monotonic()
                return header
            if not data or time.monotonic() - asked > self.line.patience / 10:
                self.line.send(self._opening(session))
                asked = time.monotonic()
        raise NlbpError(
            f"no nlbp board answers on {self.line.name}: load the bitstream with `nlbp flash`, "
            "and check --port, and that --baud is the rate it was built for"
        )

    def _frame(self, payload: bytes = b"") -> bytes:
        header = {
            "session": _SESSION,
            "round": self._round,
            "position": self._sent % self._modulus,
            "acknowledged": self._expected % self._modulus,
        }
        self._sent += len(payload)
        self._acknowledged, self._furthest = self._expected, max(self._furthest, self._sent)
        frame = encode(frames.TO_BOARD, header, payload, self._literal)
        # The board passes over further END bytes, so they only take time.
        return frame.ljust(self._pace.line_bytes(len(payload)), frame[-1:])

    def _send(self, at_least_one: bool = False, whole_frames: bool = False) -> None:
        credit = self._consumed + self._buffer_bytes - frames.CRC_BYTES + self._pace.ahead
        longest, written = self._longest, self._received + len(self._outbox)
        if self._flows and self._received >= self._careful_until:
            # Never so short a piece that its packet and its answer cost more than it brings.
            room = self._received + widest_window(self._buffer_bytes) - self._sent
            credit = self._sent + room * (room >= longest // 2)
        elif self._flows:
            credit, longest = credit - frames.MARGIN, min(longest, self._buffer_bytes // 4)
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
        if header["session"] != _SESSION:
            return
        if header["fault"]:
            raise NlbpError(
                f"the board on {self.line.name} did not understand a command: "
                "run `nlbp selftest`, and build its bitstream again if that fails"
            )
        self._heard = time.monotonic()
        before = self._received, self._consumed, self._expected

        accepted = (header["received"] - self._received) % self._modulus
        if self._received + accepted > self._furthest:
            return  # it answers an opening that was sent twice
        del self._outbox[:accepted]
        self._received += accepted
        self._sent = max(self._sent, self._received)
        self._consumed = self._received - (self._received - header["consumed"]) % self._modulus

        seen = (self._expected - header["position"]) % self._modulus
        self._inbox += payload[seen:]
        self._expected += len(payload[seen:])
        missed = seen > self._buffer_bytes - frames.MARGIN // 2 * self._flows
        if missed and self._flows and self._modulus - seen >= self._buffer_bytes - frames.MARGIN:
            raise NlbpError(
                f"{self.line.name} lost part of a long reply, as it does when its USB is reset: "
                "check the cable, then go on with --resume"
            )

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
                self._careful_until = self._received + _CAREFUL_BUFFERS * self._buffer_bytes
                if not self._flows:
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
