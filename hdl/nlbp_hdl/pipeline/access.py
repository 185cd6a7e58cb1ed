"""How the host's weights reach those who hold them: one at a time, in the order of a stream."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..formats import Formats
from ..shared.registers import shape
from .counting import Counter
from .layer_config import LayerConfig, folds

#: Cycles for which `steady_writes` stay. A CPU is no faster.
STEADY_CYCLES = 16


def steady_writes(layer: LayerConfig) -> bool:
    """Whether a written weight stays on its `request`, so that no stage need carry it.

    That spares a small part's registers, but on a large one the way would be too long.
    """
    return bool(layer.contents) and not layer.relays


def access_signature(formats: Formats) -> wiring.Signature:
    """Each `request` is for the holder's next weight.

    A write must cover all of a holder's weights. A `reply` is zero unless it is valid.
    """
    weight = shape(formats.weight)
    return wiring.Signature(
        {
            "request": Out(data.StructLayout({"valid": 1, "writes": 1, "weight": weight})),
            "reply": In(data.StructLayout({"valid": 1, "weight": weight})),
        }
    )


class Place:
    """Goes round `count` rows or columns, as a `lane` of a block and that block's `fold`."""

    def __init__(self, m: Module, name: str, count: int, block: int, step: Any) -> None:
        whole = Counter(m, name, count, step)
        lane = Counter(m, f"{name}_lane", block, step, restart=whole.last)
        fold = Counter(m, f"{name}_fold", folds(count, block), lane.wraps | whole.wraps)
        self.lane, self.fold, self.wraps = lane.value, fold.value, whole.wraps
        self.whole, self.step = whole.value, step


def walk(m: Module, step: Any, axes: Sequence[tuple[str, int, int]]) -> dict[str, Place]:
    """A `Place` for each name, count and block, the fastest first."""
    places = {}
    for name, count, block in axes:
        places[name] = Place(m, name, count, block, step)
        step = places[name].wraps
    return places
