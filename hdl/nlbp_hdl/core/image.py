"""What a core holds at start-up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from amaranth import Module, Signal
from amaranth.lib import data

from ..protocol import Region
from ..shared.bus import host_register


@dataclass(frozen=True)
class Image:
    """What a core holds at start-up, so that it can run with no host. By default, zeros."""

    registers: Mapping[str, int] = field(default_factory=dict)
    #: Words, as WRITE would leave them.
    regions: Mapping[Region, Sequence[int]] = field(default_factory=dict)
    #: Per lane, its weight in each row. The bias lane is the last.
    weights: Sequence[Sequence[int]] = ()

    def words(self, region: Region) -> Sequence[int]:
        return self.regions.get(region, ())

    def register(self, m: Module, load: data.View, name: str) -> Signal:
        return host_register(m, load, name, self.registers.get(name, 0))
