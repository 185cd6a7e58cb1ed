"""Times a routed design again, with the cells that nextpnr leaves out or flatters.

nextpnr's SDF file has every wire's delay, and those cells' delays that it knows. The family gives
the rest. The design has one clock, whose skew counts here only against a register's hold time.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

from nlbp_hdl.boards.families.family import Allowances
from nlbp_hdl.errors import NlbpError

from .report import CriticalPath

#: A cell's name, and one of its ports.
Pin = tuple[str, str]

_CELL = re.compile(r'\(CELLTYPE "(\w+)"\)\s*\(INSTANCE (\S*)\)')
_WIRE = re.compile(r"\(INTERCONNECT (\S+)/(\S+) (\S+)/(\S+) (.*)")
_ARC = re.compile(r"\(IOPATH (\S+) (\S+) (.*)")
_CHECK = re.compile(r"\(SETUPHOLD \(\w+ (\S+)\) \(\w+ (\S+)\) (\S+) (\S+)")
_CLOCK = re.compile(r"[RW]?(CLK|CLOCK)[AB0-3]?")
#: The types of a pin's buffer. What leaves by one is no path to what enters by it.
_PADS = "TRELLIS_IO", "SB_IO"


class Span(NamedTuple):
    """The least and the most that a delay may be, in ns."""

    least: float
    most: float

    @classmethod
    def of(cls, picoseconds: Iterable[float | str]) -> "Span":
        values = [float(each) / 1000 for each in picoseconds]
        return cls(min(values), max(values))


class _Step(NamedTuple):
    before: Pin
    ns: Span
    is_wire: bool


class Delays:
    """The pins of a routed design, and the ways between them."""

    def __init__(self, sdf: str, allowances: Allowances) -> None:
        #: The ways into each pin.
        self.steps: dict[Pin, list[_Step]] = defaultdict(list)
        #: From the clock's edge to an output, and from an input to the next edge.
        self.launch, self.setup = dict[Pin, float](), dict[Pin, float]()
        #: Where nextpnr knows them, with the clock's pin: the least that an output stays after the
        #: edge, and the most that an input must.
        self.stays, self.hold = dict[Pin, tuple[Pin, float]](), dict[Pin, tuple[Pin, float]]()
        #: The slowest path that lies wholly in one cell.
        self.inside = 0.0, ""
        self.pads = list[str]()
        self._allowances = allowances
        self._inputs = defaultdict[str, set[str]](set)
        self._outputs = defaultdict[str, set[str]](set)

        sdf = sdf.replace("\\", "")
        for source, output, sink, port, delays in _WIRE.findall(sdf):
            self.steps[sink, port].append(_Step((source, output), _span(delays), is_wire=True))
            self._outputs[source].add(output)
            self._inputs[sink].add(port)
        _, *cells = _CELL.split(sdf)
        for kind, cell, text in zip(cells[::3], cells[1::3], cells[2::3], strict=True):
            if kind in _PADS:
                self.pads.append(cell)
            else:
                self._add_cell(kind, cell, text)

    def latest(self, starts: Mapping[Pin, float]) -> dict[Pin, float]:
        """When each pin that `starts` reach has surely settled."""
        times = dict(starts)
        for pin, step in self._in_order:
            if step.before in times:
                _at_least(times, pin, times[step.before] + step.ns.most)
        return times

    def earliest(self, starts: Mapping[Pin, float]) -> dict[Pin, float]:
        """When each pin that `starts` reach may begin to change."""
        times = dict(starts)
        for pin, step in self._in_order:
            if step.before in times:
                ns = times[step.before] + step.ns.least
                times[pin] = min(ns, times.get(pin, ns))
        return times

    @cached_property
    def _in_order(self) -> list[tuple[Pin, _Step]]:
        before = {pin: [step.before for step in steps] for pin, steps in self.steps.items()}
        pins = TopologicalSorter(before).static_order()
        return [(pin, step) for pin in pins for step in self.steps.get(pin, ())]

    def _add_cell(self, kind: str, cell: str, text: str) -> None:
        arcs = _ARC.findall(text)
        for port, output, delays in arcs:
            if _CLOCK.fullmatch(port):
                _at_least(self.launch, (cell, output), _span(delays).most)
                self.stays[cell, output] = (cell, port), _span(delays).least
            else:
                self.steps[cell, output].append(_Step((cell, port), _span(delays), False))
        for port, clock, setup, hold in _CHECK.findall(text):
            _at_least(self.setup, (cell, port), _span(setup).most)
            self.hold[cell, port] = (cell, clock), _span(hold).most

        inputs, outputs = sorted(self._inputs[cell]), sorted(self._outputs[cell])
        data = [port for port in inputs if not _CLOCK.fullmatch(port)]
        if block := self._allowances.blocks.get(kind):
            for port in data:
                _at_least(self.setup, (cell, port), block.setup_ns)
            for output in outputs:
                _at_least(self.launch, (cell, output), block.output_ns)
            self.inside = max(self.inside, (block.inside_ns, cell))
        elif data != inputs:
            for port in set(data) - {arc[0] for arc in arcs}:
                self.setup.setdefault((cell, port), self._allowances.logic_ns)
        elif not arcs:
            ns = Span(0, self._allowances.logic_ns)
            for output in outputs:
                self.steps[cell, output] += [_Step((cell, port), ns, False) for port in data]


def slowest_path(delays: Delays) -> CriticalPath:
    """From register to register."""
    arrival = delays.latest(delays.launch)
    ends = {pin: arrival[pin] + ns for pin, ns in delays.setup.items() if pin in arrival}
    if not ends:
        raise NlbpError("nextpnr's file of delays has no path from one register to another")
    pin = end = max(ends, key=ends.__getitem__)
    if delays.inside[0] > ends[end]:
        ns, cell = delays.inside
        return CriticalPath(start=cell, end=cell, logic_ns=ns, routing_ns=0, nets=())
    wires = []
    while arrival[pin] != delays.launch.get(pin):
        timed = (step for step in delays.steps[pin] if step.before in arrival)
        step = max(timed, key=lambda it: arrival[it.before] + it.ns.most)
        wires += [step] * step.is_wire
        pin = step.before
    routing_ns = sum(wire.ns.most for wire in wires)
    return CriticalPath(
        start=pin[0],
        end=end[0],
        logic_ns=ends[end] - routing_ns,
        routing_ns=routing_ns,
        nets=tuple(wire.before[0] for wire in reversed(wires)),
    )


def tightest_hold(delays: Delays) -> tuple[float, Pin]:
    """The least time in ns by which a register's input outlasts its hold time, and that input."""
    sources = {step.before for steps in delays.steps.values() for step in steps}
    edge = delays.latest({pin: 0 for pin in sources if not delays.steps.get(pin)})
    starts = {pin: edge[clock] + ns for pin, (clock, ns) in delays.stays.items() if clock in edge}
    changes = delays.earliest(starts)
    return min(
        (changes[pin] - edge[clock] - ns, pin)
        for pin, (clock, ns) in delays.hold.items()
        if pin in changes and clock in edge
    )


def _span(delays: str) -> Span:
    """Of SDF's least, typical and greatest picoseconds, for a rise and a fall."""
    return Span.of(re.findall(r"-?[\d.]+", delays))


def _at_least(times: dict[Pin, float], pin: Pin, ns: float) -> None:
    times[pin] = max(ns, times.get(pin, ns))
