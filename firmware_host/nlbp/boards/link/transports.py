"""The two lines that a link can run over."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

import serial

from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.link.frames import MAX_PAYLOAD
from nlbp_hdl.link.settings import BITS_PER_BYTE
from nlbp_hdl.pipeline.config import PipelineConfig
from nlbp_sim.virtual import VirtualBoard

from .ports import bridge_behind, is_own_usb

#: The 16 ms for which an FTDI bridge may hold an answer, and time for the host to act on it.
LAG_SECONDS = 0.022


def virtual_device(
    config: CoreConfig | PipelineConfig,
    buffer_bytes: int = 4096,
    waveform: Path | None = None,
    has_usb: bool = False,
) -> VirtualBoard:
    from nlbp_hdl.device import Device

    return VirtualBoard(Device, config, buffer_bytes, has_usb, waveform=waveform)


class VirtualLine:
    """Straight to a virtual board, whose clock runs while the host waits for it."""

    name = "the virtual board"
    patience = 60.0

    def __init__(self, board: VirtualBoard) -> None:
        self.board = board

    def send(self, data: bytes) -> None:
        self.board.write(data)

    def receive(self) -> bytes:
        return self.board.run()

    def close(self) -> None:
        self.board.close()


class SerialLine:
    """A serial port, or any address that pyserial takes."""

    def __init__(self, port: str, baud: int) -> None:
        self.name, self.is_usb = port, is_own_usb(port)
        self.kind = "USB" if self.is_usb else f"the UART at {baud:,} baud"
        if bridge := bridge_behind(port):
            bridge.check(baud)
        # Longer than the 16 ms for which an FTDI bridge may hold a short reply.
        interval = 0.03 + 2 * MAX_PAYLOAD * BITS_PER_BYTE / baud
        self.patience = 3 + 4 * interval
        try:
            self._port = serial.serial_for_url(
                port,
                baud,
                timeout=interval,
                exclusive=True,
                write_timeout=self.patience + 2e5 / baud,
            )
        except (serial.SerialException, ValueError) as error:
            raise NlbpError(_why_closed(port, error)) from None
        self.lag_bytes = 0
        try:
            self._port.set_low_latency_mode(True)
        except (AttributeError, ValueError, NotImplementedError):
            # Only Linux has this, and only for real ports.
            if bridge:
                self.lag_bytes = round(LAG_SECONDS * baud / BITS_PER_BYTE)

    def send(self, data: bytes) -> None:
        with self._cable():
            self._port.write(data)

    def receive(self) -> bytes:
        with self._cable():
            data = self._port.read(1)
            # A socket's `in_waiting` says only whether there is anything.
            while len(data) < 1 << 14 and (waiting := self._port.in_waiting):
                data += self._port.read(waiting)
        return data

    def close(self) -> None:
        self._port.close()

    @contextlib.contextmanager
    def _cable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NlbpError(
                f"lost {self.name} ({error}): check the cable, then go on with --resume"
            ) from None


def _why_closed(port: str, error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number == errno.EACCES:
        return (
            f"you may not open {port}: join the group that owns it (often dialout, with "
            "`sudo usermod -aG dialout $USER`), and log in again"
        )
    if number in (errno.EBUSY, errno.EAGAIN):
        return f"{port} is in use: close the terminal or the other nlbp that has it open"
    if number == errno.ENOENT:
        return f"there is no port {port}: plug the board in, or leave --port out to have it found"
    return f"cannot open {port} ({error}): check --port and --baud"
