"""What bench_streams.py plays into a component, and what it must get back."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from amaranth import Shape
from amaranth.lib.wiring import In

from nlbp_hdl.protocol import REGISTERS, Region
from nlbp_hdl.shared.bus import Load
from support.icarus import Flat, run_bench, without_constants
from support.streams import bits


class Beat(NamedTuple):
    value: int
    #: It is offered only once so many beats have moved through each of these ports.
    after: dict
    #: A plain port keeps this value, and does not go back to zero.
    stays: bool = False


def packed(values, width):
    return sum((int(value) & (1 << width) - 1) << width * at for at, value in enumerate(values))


def in_beats(pattern, lanes, count, width):
    """One pattern's units as `count` beats, with zeros after the last."""
    padded = np.pad(pattern, (0, count * lanes - len(pattern)))
    return [packed(beat, width) for beat in padded.reshape(count, lanes)]


def lanes_of(port):
    layout = port.payload.shape()
    return layout.length, Shape.cast(layout.elem_shape).width


@dataclass
class Script:
    inputs: list
    loads: list = field(default_factory=list)
    levels: dict = field(default_factory=dict)
    sources: dict = field(default_factory=dict)
    sinks: dict = field(default_factory=dict)
    #: What each of these outputs adds up to, over all cycles.
    totals: dict = field(default_factory=dict)
    #: Cycles for the last event to reach its counter.
    settling: int = 40

    @classmethod
    def of(cls, component):
        ports = without_constants(component)
        return cls([name for name, (member, _) in ports.items() if member.flow == In])

    def play(self, component, folder):
        run_bench("streams", Flat(component), folder, script=self)

    def write(self, region, words):
        for address, word in words.items() if isinstance(words, dict) else enumerate(words):
            word = int(word) & 0xFFFF
            self.loads.append(bits(Load, valid=1, region=region, address=address, word=word))

    def set(self, **registers):
        for name, value in registers.items():
            entry = REGISTERS[name]
            words = {entry.address + at: value >> 16 * at for at in range(entry.words)}
            self.write(Region.REGISTERS, words)

    def feed(self, component, name, patterns, count, after=lambda pattern: {}):
        """`count` beats to a pattern."""
        lanes, width = lanes_of(getattr(component, name))
        self.sources[name] = [
            Beat(beat, after(number))
            for number, pattern in enumerate(patterns)
            for beat in in_beats(pattern, lanes, count, width)
        ]

    def expect(self, component, name, patterns, count):
        lanes, width = lanes_of(getattr(component, name))
        self.sinks[name] = [
            beat for each in patterns for beat in in_beats(each, lanes, count, width)
        ]
