"""The driver: a `Backend` whose learning all happens in the gateware."""

from nlbp_sim.network import Network
from nlbp_sim.rule import Rule

from . import driver
from .commands import Channel, Commands
from .fit import check_fits, scheduled_cycles, virtual_config

__all__ = ["Channel", "Commands", "Driver", "check_fits", "scheduled_cycles", "virtual_config"]


class Driver(driver.Driver):
    """The `Backend` of both the virtual board and a real one, with either engine."""

    def __init__(self, commands: Commands, network: Network, rule: Rule) -> None:
        super().__init__(commands, network, rule)
        self.engine.load_tables(self.quantiser)
