"""Turns what the link or the replay gives into a pipeline's beats."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..protocol import CARRIES, LETTER, Carriage, Packing, Region
from ..shared.bus import Load, host_register, loads
from ..shared.registers import register
from .beats import beats, input_lane, target_lane
from .config import PipelineConfig
from .counting import Counter
from .layer_config import folds
from .queues import store

_SYMBOL = LETTER["letter"]


def window_layout(config: PipelineConfig) -> data.StructLayout:
    letters = data.ArrayLayout(_SYMBOL, config.layers[0].inputs)
    return data.StructLayout({"letters": letters, "phoneme": _SYMBOL, "stress": _SYMBOL})


def beat_ports(config: PipelineConfig) -> dict[str, Any]:
    first, last = config.layers[0], config.layers[-1]
    target = target_lane(config.formats, bool(config.alphabet))
    return {
        "load": In(Load),
        "inputs": Out(beats(input_lane(first), first.input_lanes, always_ready=False)),
        "targets": Out(beats(target, last.lanes, always_ready=False)),
    }


def has_targets(m: Module, load: data.View) -> Signal:
    return register(m, host_register(m, load, "targets") != 0, "labelled")


def is_carriage(m: Module, load: data.View, carriage: Carriage) -> Signal:
    chosen = Signal(name=f"carries_{carriage.name.lower()}")
    with m.If(loads(load, Region.PACKING) & (load.address == Packing.CARRIAGE)):
        m.d.sync += chosen.eq(load.word[:2] == carriage)
    return chosen


class Drain(wiring.Component):
    """Stands in for the front end that a pipeline lacks, so that a stray command cannot hang it."""

    def __init__(self) -> None:
        ports = {"words": In(stream.Signature(16)), "symbols": In(stream.Signature(_SYMBOL))}
        super().__init__({"load": In(Load), **ports})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += [self.words.ready.eq(1), self.symbols.ready.eq(1)]
        return m


class ValueFront(wiring.Component):
    """A pattern is a word for each input, then for each output unless there are no `targets`.

    With the carriage `PIXELS`, a word has two inputs, or the last of an odd number.
    """

    flags = CARRIES

    def __init__(self, config: PipelineConfig) -> None:
        self._config = config
        super().__init__({"words": In(stream.Signature(16)), **beat_ports(config)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        first, last = self._config.layers[0], self._config.layers[-1]
        in_targets = Signal()
        pixels = is_carriage(m, self.load, Carriage.PIXELS)
        inputs_end = self._gather(
            m, self.inputs, ~in_targets, first.inputs, first.input_beats, pixels
        )
        targets_end = self._gather(m, self.targets, in_targets, last.units, last.beats)
        labelled = has_targets(m, self.load)
        with m.If(inputs_end | targets_end):
            m.d.sync += in_targets.eq(inputs_end & labelled)
        return m

    def _gather(
        self, m: Module, sink: Any, turn: Value, count: int, beat_count: int, pixels: Any = None
    ) -> Value:
        """Shifts `count` values into beats, then zeros to fill them. Returns when it has."""
        lanes, padding = len(sink.payload), Signal()
        shifts = turn & ~sink.valid & (padding | self.words.valid)
        lane = Counter(m, "lane", lanes, shifts)
        ends = Counter(m, "beat", beat_count, lane.wraps).wraps
        place = Counter(m, "place", count, shifts & ~padding)
        value, is_spent = self.words.payload, Const(1)
        if pixels is not None:
            is_second, shift = place.value[:1].any(), self._config.formats.signal.fraction - 8
            pixel = Mux(is_second, value[8:], value[:8]).shift_left(shift)
            value, is_spent = Mux(pixels, pixel, value), ~pixels | is_second | place.last
        with m.If(turn):
            m.d.comb += self.words.ready.eq(~sink.valid & ~padding & is_spent)
        m.d.sync += [
            padding.eq((padding | place.wraps) & ~ends),
            sink.valid.eq(lane.wraps | sink.valid & ~sink.ready),
        ]
        beat = Signal(16 * lanes, reset_less=True)
        with m.If(shifts):
            m.d.sync += beat.eq(Cat(beat[16:], Mux(padding, 0, value)))
        m.d.comb += sink.payload.eq(beat)
        return ends


class TextFront(wiring.Component):
    """Makes one-hot inputs and targets of a window of letters and its two classes.

    They come as `symbols`, the classes left out if there are no `targets`, or whole as `replayed`.
    """

    def __init__(self, config: PipelineConfig) -> None:
        self._config = config
        super().__init__(
            {
                "symbols": In(stream.Signature(_SYMBOL)),
                "replayed": In(stream.Signature(window_layout(config))),
                **beat_ports(config),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        first, last = self._config.layers[0], self._config.layers[-1]
        labelled, moves = has_targets(m, self.load), Signal()
        spelt, is_spelt = self._spell(m, labelled, moves)
        m.d.comb += self.replayed.ready.eq(moves)

        # Three stages move together: the window, the code book's rows, and the pattern's code.
        window = spelt.shape()(
            register(m, Mux(is_spelt, spelt, self.replayed.payload), "in", moves)
        )
        code = register(m, self._code(m, window, moves), "code", moves)
        letters = register(m, register(m, window.letters, "early", moves), "letters", moves)
        filled = Signal(3)
        starts = Signal()
        with m.If(moves):
            m.d.sync += filled.eq(Cat(is_spelt | self.replayed.valid, filled))
        with m.Elif(starts):
            m.d.sync += filled[-1].eq(0)

        inputs_free = _unpack(m, self.inputs, letters, first.column_folds, starts)
        targets_free = _unpack(m, self.targets, code, last.beats, starts & labelled)
        m.d.comb += starts.eq(filled[-1] & inputs_free & targets_free)
        # Where a cycle can be spared, the stages' wide enable comes straight from a register.
        m.d.comb += moves.eq(~filled[-1] | starts & (self._config.period < 4))
        return m

    def _spell(self, m: Module, labelled: Value, taken: Value) -> tuple[Any, Signal]:
        """The window that the symbols make, and whether it is whole."""
        window, whole = Signal(window_layout(self._config), reset_less=True), Signal()
        classes = Signal(2)
        takes = self.symbols.valid & ~whole
        letters_end = Counter(m, "place", len(window.letters), takes & ~classes.any()).wraps
        m.d.comb += self.symbols.ready.eq(~whole)
        with m.If(takes):
            m.d.sync += classes.eq(Cat(letters_end & labelled, classes[0]))
            m.d.sync += whole.eq(letters_end & ~labelled | classes[1])
            with m.If(classes.any()):
                m.d.sync += [
                    window.phoneme.eq(window.stress),
                    window.stress.eq(self.symbols.payload),
                ]
            with m.Else():
                letters = window.letters.as_value()
                m.d.sync += letters.eq(Cat(letters[_SYMBOL:], self.symbols.payload))
        with m.Elif(taken):
            m.d.sync += whole.eq(0)
        return window, whole

    def _code(self, m: Module, window: Any, moves: Value) -> Value:
        """For each output, whether its target is high, one move after the `window`."""
        config, load, rows = self._config, self.load, []
        outputs = config.layers[-1].units
        for name in "phoneme", "stress":
            words, classes = [], 1 << LETTER[name]
            mine = loads(load, Region.BOOK) & (load.address[2:8] < classes)
            for word in range(folds(outputs, 16)):
                write, read = store(m, f"{name}_{word}", 16, classes, config.lut_ram_bits)
                m.d.comb += [
                    write.en.eq(mine & (load.address[:2] == word)),
                    write.addr.eq(load.address[2:]),
                    write.data.eq(load.word),
                    read.addr.eq(window[name]),
                    read.en.eq(moves),
                ]
                words.append(read.data)
            rows.append(Cat(words))
        split = host_register(m, load, "split")
        by_phoneme = register(m, Cat(split > output for output in range(outputs)), "by_phoneme")
        return (rows[0] & by_phoneme | rows[1] & ~by_phoneme)[:outputs]


def _unpack(m: Module, sink: Any, whole: Value, beat_count: int, starts: Value) -> Value:
    """Gives `whole` to `sink` in beats. Returns whether the next one may start."""
    width, taken = len(sink.payload.as_value()), sink.valid & sink.ready
    rest = Signal(width * beat_count, reset_less=True)
    beat = Counter(m, "beat", beat_count, taken)
    free = ~sink.valid | beat.wraps
    with m.If(free):
        m.d.sync += [sink.valid.eq(starts), rest.eq(whole)]
    with m.Elif(taken):
        m.d.sync += rest.eq(rest >> width)
    m.d.comb += sink.payload.eq(rest)
    return free
