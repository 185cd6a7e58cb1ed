"""The virtual board behind a pseudo-terminal or a loopback port."""

import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from nlbp_hdl.boards import Board
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.errors import NlbpError
from nlbp_sim.virtual import VirtualBoard

from .engines import EngineConfig
from .link.transports import virtual_device

#: With no board named: a core that can do most jobs.
GENERAL_CORE = CoreConfig(
    lanes=8,
    lanes_per_table=2,
    rows=16384,
    pending_rows=16384,
    recurrent=True,
    lane_units=256,
    serial_units=1024,
    active_inputs=1024,
    letters=32768,
    keeps_rows=True,
)
_SLICE_CYCLES = 1 << 12
_READ_BYTES = 1 << 16


def serve(
    announce: Callable[[str], None], board: Board | None, tcp: int | None, config: EngineConfig
) -> None:
    """Give `announce` what --port takes, then serve one host after another, for ever."""
    if tcp is None and not hasattr(os, "openpty"):
        raise NlbpError("this system has no pseudo-terminals: use --tcp PORT")
    device = virtual_device(config, board.buffer_bytes) if board else virtual_device(config)
    if tcp is None:
        import tty

        ours, theirs = os.openpty()  # holding their end open keeps the terminal between hosts
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        announce(os.ttyname(theirs))
        _relay(device, ours, partial(os.read, ours), partial(os.write, ours))
        return
    with socket.create_server(("127.0.0.1", tcp)) as server:
        announce(f"socket://127.0.0.1:{server.getsockname()[1]}")
        while True:
            with server.accept()[0] as host, suppress(ConnectionError):
                host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                host.setblocking(False)
                _relay(device, host, host.recv, host.send)


def _relay(
    device: VirtualBoard, end: Any, read: Callable[[int], bytes], write: Callable[[bytes], int]
) -> None:
    while True:
        if select.select([end], [], [], None if device.idle else 0)[0]:
            if not (data := read(_READ_BYTES)):
                return
            device.write(data)
        # As on a real line, what nobody reads in time is lost.
        if reply := device.run(_SLICE_CYCLES):
            with suppress(BlockingIOError):
                write(reply)
