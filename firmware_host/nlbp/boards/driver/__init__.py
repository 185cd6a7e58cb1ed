"""The driver: a `Backend` whose learning all happens in the gateware."""

from ..engines.commands import Channel, Commands
from .driver import Driver

__all__ = ["Channel", "Commands", "Driver"]
