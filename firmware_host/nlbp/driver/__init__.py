"""The driver: a `Backend` whose learning all happens in the gateware."""

from .commands import Channel, Commands
from .driver import Driver
from .fit import check_fits, scheduled_cycles, virtual_config

__all__ = ["Channel", "Commands", "Driver", "check_fits", "scheduled_cycles", "virtual_config"]
