"""The ports by which the commands drive either engine."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..formats import Formats
from ..protocol import COUNT_BITS
from .bus import Load
from .counters import Counters
from .registers import shape

#: Do the work that `entry` names, `count` times (at least once).
Start = data.StructLayout({"entry": 8, "count": COUNT_BITS})


def engine_ports(formats: Formats, **patterns: wiring.Member) -> dict[str, wiring.Member]:
    """Those that `Core` describes. Each engine has its own for the `patterns`."""
    word = stream.Signature(shape(formats.step))
    return (
        {"load": In(Load), "start": In(stream.Signature(Start)), **patterns, "words": In(word)}
        | {"results": Out(word), "counters": Out(Counters)}
        | {"clear": In(1), "count_waits": In(1), "busy": Out(1), "starved": Out(1)}
    )
