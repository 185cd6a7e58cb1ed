"""Runs the program: fetches passes, and issues their slots."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..config import CoreConfig
from ..job import XORSHIFT
from ..protocol import COUNT_BITS, Region
from ..shared.bus import Load, loads
from ..shared.memories import memory
from ..shared.ports import Start
from ..shared.registers import delayed, register, shape
from .image import Image
from .lane import SynapseTiming
from .passes import PASS_WORDS, WORD_BITS, Source, Then, address_bits, pass_widths, words_per_pass
from .slots import count_slots, slot_layout


class Sequencer(wiring.Component):
    """A slot waits for a `pattern`, one of the host's `words`, or `room` for results.

    `next_pattern` says that a second one is there, so that no cycle is lost between the two.
    """

    #: A pass lasts this long at least, so that the next can be fetched.
    shortest_pass = 3
    #: `moved` must be settled so many cycles before the last of a pass that branches on it.
    branch_latency = 3

    def __init__(self, config: CoreConfig, image: Image) -> None:
        self._config, self._image = config, image
        self._finished = Signal(name="finished")
        super().__init__(
            {
                "load": In(Load),
                "start": In(stream.Signature(Start)),
                "words": In(stream.Signature(shape(config.formats.step))),
                "pattern": In(1),
                "next_pattern": In(1),
                "room": In(1),
                "moved": In(1),
                "slot": Out(slot_layout(config)),
                "pattern_done": Out(1),
                "unsettled": Out(1),
                "running": Out(1),
                "starved": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        slot, layout = self.slot, data.StructLayout(pass_widths(self._config))
        now = Signal(layout, reset_less=True)
        upcoming = Signal(layout)
        m.d.comb += [slot[name].eq(now[name]) for name, _ in layout]

        # Every decision here starts from a register, because `fetch` reaches a great many.
        waiting = Signal()
        allowed = Signal()
        fetch = Signal()
        m.d.comb += slot.valid.eq(waiting & allowed)
        m.d.comb += self.starved.eq(waiting & ~allowed)
        m.d.sync += self.words.ready.eq(slot.valid & now.takes_words)
        has_pattern = Mux(self.pattern_done, self.next_pattern, self.pattern)
        has_word = self.words.valid & ~slot.valid & ~self.words.ready
        with m.If(fetch):
            ready = (~upcoming.takes_pattern | self.next_pattern) & ~upcoming.takes_words
            m.d.sync += allowed.eq(self.room & ready)
        with m.Else():
            ready = (~now.takes_pattern | has_pattern) & (~now.takes_words | has_word)
            m.d.sync += allowed.eq(self.room & ready)

        # A slot is issued once, and stays on show while it rests.
        gap_ends = Signal()
        delay_ends = Signal()
        delaying = Signal()
        gap_left = Signal.like(now.gap)
        rests = count_slots(m, self._config, slot, upcoming, gap_ends, fetch)
        m.d.sync += [
            gap_left.eq(Mux(gap_left == 0, 0, gap_left - 1)),
            gap_ends.eq(gap_left == 2),
            delay_ends.eq(delaying & (now.delay == 2)),
        ]
        with m.If(slot.valid & slot.ends):
            m.d.sync += [waiting.eq(0), delaying.eq(now.delays), delay_ends.eq(now.delay == 1)]
        with m.Elif(slot.valid & rests):
            gap = Mux(slot.closes, now.gap, 1)
            m.d.sync += [waiting.eq(0), gap_left.eq(gap), gap_ends.eq(gap == 1)]
        with m.If(gap_ends):
            m.d.sync += waiting.eq(1)
        with m.If(delay_ends):
            m.d.sync += delaying.eq(0)
        with m.If(delaying):
            m.d.sync += now.delay.eq(now.delay - 1)

        ends = slot.valid & slot.ends & ~now.delays | delay_ends
        begins, finishing, stopping = self._follow_program(m, now, upcoming, fetch, delay_ends)
        m.d.comb += fetch.eq(ends | begins)
        with m.If(fetch):
            m.d.sync += [now.eq(upcoming), waiting.eq(~stopping), self.running.eq(~stopping)]

        holds_pattern = Signal()
        m.d.sync += [
            self._finished.eq(ends & finishing),
            self.pattern_done.eq(ends & finishing & holds_pattern),
            holds_pattern.eq(self.running & (now.takes_pattern | holds_pattern & ~self._finished)),
        ]
        m.d.comb += slot.word.eq(self.words.payload)
        self._generate(m, slot.valid & (now.source == Source.RANDOM))
        return m

    def _generate(self, m: Module, draws: Value) -> None:
        state = stepped = self._image.register(m, self.load, "random")
        for shift in XORSHIFT[0], -XORSHIFT[1], XORSHIFT[2]:
            stepped = (stepped ^ stepped.shift_left(shift))[: len(state)]
        drew = delayed(m, draws, 1 + SynapseTiming(self._config).update_lag, "drew")
        with m.If(self.pattern_done | drew):
            m.d.sync += state.eq(stepped)
        m.d.comb += [self.slot.negative.eq(state[-1]), self.slot.random.eq(state)]

    def _follow_program(
        self, m: Module, now: Any, upcoming: Any, fetch: Signal, branches: Signal
    ) -> tuple[Value, Value, Value]:
        """Choose the next pass, and have it `upcoming` by the last cycle of the shortest.

        Returns when a run begins, and whether this pass finishes the program and the whole run.
        A pass that can branch always ends in a delay, at whose end `branches` is high.
        """
        config = self._config
        number, entry, loop, following = (
            Signal(address_bits(config.passes), name=name, reset_less=True)
            for name in ("number", "entry", "loop", "following")
        )
        runs_left = Signal(COUNT_BITS, reset_less=True)
        batch = self._image.register(m, self.load, "batch")
        iterations = self._image.register(m, self.load, "iterations")
        batch_left = Signal.like(batch)
        iteration = Signal.like(iterations)

        batch_ends = register(m, batch_left == 0, "batch_ends")
        in_batch = (now.then == Then.FINISH_UNLESS_BATCH_ENDS) & (config.pending_rows > 0)
        in_loop = (now.then == Then.REPEAT_UNTIL_SETTLED) & config.recurrent
        finishing = (now.then == Then.FINISH) | (in_batch & ~batch_ends)
        repeats = in_loop & self.moved & register(m, iteration != iterations, "may_repeat")
        chosen = Mux(finishing | ~self.running, entry, Mux(repeats, loop, number + 1))
        if config.is_large:
            self._read_ahead(m, upcoming, following, chosen, entry, fetch)
        else:
            m.d.sync += following.eq(chosen)
            m.d.comb += upcoming.eq(self._program(m, following))

        starting = Signal(self.shortest_pass)
        m.d.comb += self.start.ready.eq(~self.running & (starting == 0) & ~self._finished)
        m.d.sync += starting.eq(starting << 1 | (self.start.valid & self.start.ready))
        with m.If(self._finished):
            m.d.sync += runs_left.eq(runs_left - 1)
        with m.If(self.start.ready):
            m.d.sync += [
                entry.eq(self.start.payload.entry),
                runs_left.eq(self.start.payload.count),
                batch_left.eq(batch),
                iteration.eq(0),
            ]
        with m.If(fetch):
            m.d.sync += number.eq(following)
        with m.If(now.opens_loop):
            m.d.sync += loop.eq(number)
        with m.If(branches & in_batch):
            m.d.sync += batch_left.eq(Mux(batch_ends, batch, batch_left - 1))
        with m.If(branches & in_loop):
            m.d.sync += iteration.eq(Mux(repeats, iteration + 1, 0))
        m.d.sync += self.unsettled.eq(branches & in_loop & self.moved & ~repeats)
        stopping = register(m, finishing & self.running & (runs_left == 1), "stopping")
        return starting[-1], register(m, finishing, "finishing"), stopping

    def _read_ahead(
        self, m: Module, upcoming: Any, following: Signal, chosen: Value, entry: Value, fetch: Value
    ) -> None:
        """Put a register straight behind the program's RAM, whose output takes most of a cycle.

        The address must then come a cycle sooner, so it is taken from a pass as that is fetched.
        One that branches lasts long enough for `chosen` to put the address right.
        """
        m.d.comb += upcoming.eq(register(m, self._program(m, following), "read_ahead"))
        with m.If(fetch):
            m.d.sync += following.eq(Mux(upcoming.then == Then.FINISH, entry, following + 1))
        with m.Elif(self.running):
            m.d.sync += following.eq(chosen)
        with m.Elif(self.start.ready):
            m.d.sync += following.eq(self.start.payload.entry)

    def _program(self, m: Module, number: Signal) -> Value:
        words, held = words_per_pass(self._config), self._image.words(Region.PROGRAM)
        init = [
            sum(word << WORD_BITS * n for n, word in enumerate(held[start : start + words]))
            for start in range(0, len(held), PASS_WORDS)
        ]
        depth, in_luts = self._config.passes, self._config.keeps_rows
        program = memory(m, "program", words * WORD_BITS, depth, init, in_luts)
        read, write = program.read_port(), program.write_port(granularity=WORD_BITS)
        word_bits = address_bits(PASS_WORDS)
        m.d.comb += [
            write.addr.eq(self.load.address[word_bits:]),
            write.data.eq(self.load.word.replicate(words)),
            write.en.eq(loads(self.load, Region.PROGRAM) << self.load.address[:word_bits]),
            read.addr.eq(number),
        ]
        return read.data
