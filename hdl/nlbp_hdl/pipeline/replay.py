"""Replays kept text for a pipeline, a whole window at a time."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..protocol import LETTER, Region
from ..shared.bus import Load, loads
from ..shared.memories import ResultQueue
from ..shared.registers import delayed, echo, register
from ..shared.shuffle import Places
from .config import PipelineConfig
from .fronts import window_layout
from .layer_config import folds
from .queues import store

_Letter = data.StructLayout(LETTER)
#: Cycles from a place to its letters in order: first address, bank addresses, read, hold, rotate.
_FETCH = 5


def text_banks(window: int) -> int:
    """Neighbouring letters lie in different banks, so a whole window is read at once."""
    return 1 << (window - 1).bit_length()


class WindowReplay(wiring.Component):
    """After `start`, gives the `windows` of the first `count` stored letters, shuffled.

    working: it is at work, and not held up.
    """

    def __init__(self, config: PipelineConfig) -> None:
        self._config = config
        super().__init__(
            {
                "load": In(Load),
                "start": In(1),
                "count": In(range(config.letters + 1)),
                "windows": Out(stream.Signature(window_layout(config))),
                "working": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.queue = queue = ResultQueue(window_layout(self._config))
        wiring.connect(m, queue.o, wiring.flipped(self.windows))
        m.submodules.places = places = Places(self._config.letters)
        m.d.comb += [
            *(getattr(places, name).eq(getattr(self, name)) for name in ("load", "start", "count")),
            places.room.eq(queue.room),
            queue.push.eq(echo(m, places.found, _FETCH + 1, "found")),
            queue.word.eq(register(m, self._window(m, places.place, places.last), "window")),
            self.working.eq(places.working),
        ]
        return m

    def _window(self, m: Module, place: Value, last: Value) -> Value:
        size = self._config.layers[0].inputs
        centre, letters = size // 2, self._letters(m, place, size)
        after = register(m, last - place, "after")
        ended = Cat(after < ahead for ahead in range(1, size - centre))
        ended = delayed(m, ended, _FETCH - 1, "ended")
        shown = []
        for at, letter in enumerate(letters):
            between = letters[min(at, centre) + 1 : max(at, centre) + 1]
            blank = Cat(each.starts_word for each in between).any()
            shown.append(Mux(blank | ended[: max(0, at - centre)].any(), 0, letter.letter))
        return Cat(*shown, letters[centre].phoneme, letters[centre].stress)

    def _letters(self, m: Module, place: Value, size: int) -> list[Any]:
        """The stored letters around `place`, _FETCH cycles later."""
        config, load, banks = self._config, self.load, text_banks(size)
        low = (banks - 1).bit_length()
        first = register(m, (place - size // 2)[: max(len(place), low)], "first")
        written = Load(register(m, load, "written"))
        held = []
        for bank in range(banks):
            depth = folds(config.letters, banks)
            write, read = store(m, f"text_{bank}", _Letter.size, depth, config.lut_ram_bits)
            m.d.comb += [
                write.en.eq(loads(written, Region.TEXT) & (written.address[:low] == bank)),
                write.addr.eq(written.address[low:]),
                write.data.eq(written.word),
                read.addr.eq(register(m, (first + (banks - 1 - bank))[low:], f"row_{bank}")),
            ]
            held.append(register(m, read.data, f"held_{bank}"))
        turn = delayed(m, first[:low], 3, "turn")
        rotations = (held[at:] + held[:at] for at in range(size))
        return [_Letter(register(m, Array(each)[turn], "letter")) for each in rotations]
