"""A link's settings: its rate, its buffers, and the bridge that carries it to USB."""

from dataclasses import dataclass
from fractions import Fraction

from ..errors import NlbpError
from .uart import FEWEST_CYCLES_PER_BIT, cycles_per_bit

DEFAULT_BAUD = 3_000_000
#: A byte on the line: a start bit, eight of data and a stop bit.
BITS_PER_BYTE = 10
#: How far a bridge's rate may lie from the one asked for. The board's UART allows the host 2%.
BRIDGE_TOLERANCE = 0.015
LINKS = "uart", "usb"
#: pid.codes' numbers for devices under test, which others use too. The serial number tells ours.
USB_VENDOR, USB_PRODUCT, USB_SERIAL = 0x1209, 0x0001, "NLBP"


def check_link(link: str) -> str:
    if link.lower() not in LINKS:
        raise NlbpError(f"the link must be {' or '.join(LINKS)}, not {link!r}")
    return link.lower()


@dataclass(frozen=True)
class Speed:
    """One of USB 2.0's speeds, with the clock domains of the gateware for it."""

    name: str
    #: Of a full bulk packet.
    packet_bytes: int
    clocks_hz: dict[str, float]


FULL_SPEED = Speed("full speed", 64, {"usb": 12e6, "usb_io": 48e6})
HIGH_SPEED = Speed("high speed", 512, {"usb": 60e6})


@dataclass(frozen=True)
class Bridge:
    """A USB serial bridge that divides its `fastest` rate as FTDI's do."""

    name: str
    fastest: int
    #: Its USB product number, under FTDI's vendor number.
    product: int
    channels: int = 1
    #: The channel that boards use for the UART. JTAG has the first.
    uart_channel: int = 0

    def nearest(self, baud: int, most: float) -> int:
        """Of its rates up to `most`. The divisor is 1, 1½, or from 2 up in eighths."""
        eighths = int(8 * self.fastest / min(baud, most))
        divisors = {8, 12, 16, max(16, eighths), max(16, eighths + 1)}
        rates = (round(8 * self.fastest / divisor) for divisor in divisors)
        return min((rate for rate in rates if rate <= most), key=lambda rate: abs(rate - baud))

    def check(self, baud: int, most: float = float("inf")) -> None:
        if abs((nearest := self.nearest(baud, most)) / baud - 1) > BRIDGE_TOLERANCE:
            raise NlbpError(
                f"this board's {self.name} bridge cannot run at {baud:,} baud; "
                f"the nearest rate that works is --baud {nearest}"
            )


BRIDGES = {
    bridge.name: bridge
    for bridge in (
        Bridge("FT232R", 3_000_000, 0x6001),
        Bridge("FT231X", 3_000_000, 0x6015),
        Bridge("FT232H", 12_000_000, 0x6014),
        Bridge("FT2232H", 12_000_000, 0x6010, channels=2, uart_channel=1),
        Bridge("FT4232H", 12_000_000, 0x6011, channels=4, uart_channel=2),
        # Sipeed's firmware makes this microcontroller pass for an FT2232.
        Bridge("BL616", 3_000_000, 0x6010, channels=2, uart_channel=1),
    )
}


@dataclass(frozen=True)
class LinkSettings:
    """One board's link. Settings that its bridge or its UART cannot keep are refused."""

    clock_hz: float
    buffer_bytes: int
    baud: int = DEFAULT_BAUD
    max_baud: int = DEFAULT_BAUD
    bridge: Bridge | None = None

    def __post_init__(self) -> None:
        if self.bridge and self.baud > 0:
            self.bridge.check(self.baud, min(self.max_baud, self.clock_hz / FEWEST_CYCLES_PER_BIT))
        if self.baud > self.max_baud:
            raise NlbpError(
                f"the board's serial bridge stops at {self.max_baud:,} baud, not {self.baud:,}"
            )
        _ = self.cycles_per_bit

    @property
    def cycles_per_bit(self) -> Fraction:
        return cycles_per_bit(self.clock_hz, self.baud)
