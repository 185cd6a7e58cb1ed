"""All that is on a board, between the line's two directions."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib import wiring

from .config import CoreConfig
from .errors import NlbpError
from .interpreter import PORTS
from .link.frames import LARGEST_BUFFER, SMALLEST_BUFFER
from .link.inbound import Inbound
from .link.outbound import Outbound
from .outpost import Outpost
from .pipeline.config import PipelineConfig
from .pipeline.trainer import PipelineTrainer
from .trainer import Trainer


class Device(wiring.Component):
    """A trainer behind frames. `i` and `o` are the line's bytes, which may be damaged.

    With `has_usb`, its frames tell a host on the UART that there is a faster way, and a host
    on USB may rely on its flow control.
    """

    def __init__(
        self, config: CoreConfig | PipelineConfig, buffer_bytes: int = 4096, has_usb: bool = False
    ) -> None:
        if buffer_bytes.bit_count() != 1 or not SMALLEST_BUFFER <= buffer_bytes <= LARGEST_BUFFER:
            raise NlbpError(
                f"buffer_bytes must be a power of two from {SMALLEST_BUFFER} to {LARGEST_BUFFER}, "
                f"not {buffer_bytes}"
            )
        self._config, self._buffer_bytes, self._has_usb = config, buffer_bytes, has_usb
        super().__init__(PORTS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        quick = self._config.quick_crc
        m.submodules.inbound = inbound = Inbound(self._buffer_bytes, quick, self._has_usb)
        trainer = self._trainer()
        outbound = Outbound(self._buffer_bytes, quick, self._has_usb)
        m.submodules.trainer = ResetInserter(inbound.opened)(trainer)
        m.submodules.outbound = ResetInserter(inbound.opened)(outbound)
        wiring.connect(m, wiring.flipped(self.i), inbound.i)
        wiring.connect(m, inbound.o, trainer.i)
        wiring.connect(m, trainer.o, outbound.i)
        wiring.connect(m, outbound.o, wiring.flipped(self.o))
        m.d.comb += [
            outbound.status.eq(inbound.status),
            outbound.consumed.eq(inbound.consumed),
            outbound.busy.eq(self.busy),
            outbound.fault.eq(trainer.fault),
            self.fault.eq(trainer.fault),
        ]
        busy = trainer.busy & ~self._blocked(trainer) | inbound.o.valid & inbound.o.ready
        if self._has_usb:
            m.d.comb += [outbound.flows.eq(inbound.flows), outbound.in_frame.eq(inbound.in_frame)]
            busy |= inbound.stalls
        m.d.sync += [
            # A cycle late, so that the answer to an opening outlives the reset.
            outbound.answer.eq(inbound.heard),
            self.busy.eq(busy),
        ]
        m.d.comb += outbound.rewind.eq(inbound.rewound)
        return m

    def _trainer(self) -> Any:
        config = self._config
        if isinstance(config, PipelineConfig):
            return Outpost(PipelineTrainer(config))
        return Outpost(Trainer(config)) if config.lanes_per_relay else Trainer(config)

    @staticmethod
    def _blocked(trainer: Any) -> Any:
        """Its reply waits for the host to acknowledge an earlier one."""
        return trainer.o.valid & ~trainer.o.ready
