"""Finds a board among the serial ports."""

import platform
import re
from pathlib import Path
from typing import Any

from serial.tools import list_ports

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.link.settings import BRIDGES, USB_PRODUCT, USB_SERIAL, USB_VENDOR, Bridge

_FTDI = 0x0403


def _bridge(port: Any) -> Bridge | None:
    return next((it for it in BRIDGES.values() if it.product == port.pid), None)


def _ftdi_ports() -> list[Any]:
    return [port for port in list_ports.comports() if port.vid == _FTDI]


def _names(device: str) -> set[str]:
    return {device.lower(), str(Path(device).resolve()).lower()}


def bridge_behind(device: str) -> Bridge | None:
    """The bridge that the port `device` belongs to, if it is a known one."""
    return next((_bridge(it) for it in _ftdi_ports() if it.device.lower() in _names(device)), None)


def is_own_usb(device: str) -> bool:
    """Whether the port `device` is the USB of a board's gateware."""
    return any(port.lower() in _names(device) for port in _usb_ports())


def _place(port: Any) -> tuple[str, str]:
    """What the channels of one bridge share, and what puts them in order."""
    if port.location:
        owner, _, interface = port.location.partition(":")
        return owner, interface
    # FTDI's Windows driver hides the location, and adds the channel's letter to the serial number.
    serial, bridge = port.serial_number or "", _bridge(port)
    if bridge and bridge.channels > 1 and serial.endswith(("A", "B", "C", "D")):
        return serial[:-1], serial[-1]
    return serial, ""


def _usb_ports() -> list[str]:
    """Of the boards whose gateware has USB. Windows gives a serial number in capitals."""
    return sorted(
        port.device
        for port in list_ports.comports()
        if (port.vid, port.pid, (port.serial_number or "").upper())
        == (USB_VENDOR, USB_PRODUCT, USB_SERIAL)
    )


def find_port() -> str:
    """The port of the one board that is attached. Its USB comes before its serial bridge."""
    found = _usb_ports() or _bridge_ports()
    if len(found) == 1:
        return found[0]
    if found:
        raise NlbpError(f"several boards are attached; choose one with --port: {', '.join(found)}")
    advice = "plug one in, or name its port with --port"
    if platform.system() == "Windows":
        advice += ". If Zadig has replaced a board's FTDI driver, put that back in Device Manager"
    raise NlbpError(f"no board is attached: {advice}")


def _bridge_ports() -> list[str]:
    def order(port: Any) -> tuple[tuple[str, str], list[int]]:
        return _place(port), [int(digits) for digits in re.findall(r"\d+", port.device)]

    bridges: dict[tuple[object, str], list[Any]] = {}
    for port in sorted(_ftdi_ports(), key=order):
        bridges.setdefault((port.pid, _place(port)[0]), []).append(port)
    found = []
    for ports in bridges.values():
        # A loader may have taken the port of the JTAG channel away, so count from the end.
        bridge = _bridge(ports[0])
        from_end = bridge.channels - bridge.uart_channel if bridge else 1
        found.append(ports[-min(from_end, len(ports))].device)
    return found
