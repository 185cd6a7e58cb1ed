"""A network is a list of layers. The models, the planner and the compiler all read these."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from math import prod
from types import ModuleType
from typing import ClassVar, NamedTuple, Self

from .curves import LOADED, LOGIT, SOFTMAX, Curve
from .errors import NlbpError
from .formats import Fixed, Formats


def in_lanes(layer: int) -> bool:
    """Whether the programmable core keeps a layer's units in its lanes. The others pass its serial
    neuron in turn. It depends on the network alone, never on the core."""
    return layer % 2 == 0


class Matrix(NamedTuple):
    """Weights into one layer, shaped (units, columns). Column 0 is the bias, if it has one."""

    layer: int
    #: They lead from the layer's own units.
    recurrent: bool
    units: int
    columns: int
    #: They lead from the network's inputs, past the hidden layers.
    skip: bool = False

    @property
    def name(self) -> str:
        return f"layer{self.layer}" + ".recurrent" * self.recurrent + ".skip" * self.skip

    @property
    def shape(self) -> tuple[int, int]:
        return self.units, self.columns

    @property
    def has_bias(self) -> bool:
        return not (self.recurrent or self.skip)

    @property
    def source(self) -> int:
        """The layer whose activities it weighs, or -1 for the network's inputs."""
        return -1 if self.skip else self.layer - (not self.recurrent)

    @property
    def broadcast(self) -> bool:
        """Whether it is drawn, sent and stored column by column, and not unit by unit."""
        return self.skip or in_lanes(self.layer)


@dataclass(frozen=True)
class Layer(ABC):
    """What every kind of layer has."""

    #: Its word in `--layers`.
    kind: ClassVar[str]

    units: int
    #: None makes the units linear.
    curve: Curve | None = LOADED
    _: KW_ONLY
    #: The shape of its inputs, which `stacked` fills in.
    takes: tuple[int, ...] = ()
    #: Its units also feed each other.
    recurrent: bool = False
    #: The count of the network's inputs, if they also feed it directly.
    skip: int = 0
    #: The patterns by which its updates are late. `timed` fills in this and the next four.
    delay: int = 0
    #: The powers of two that its δ is rounded to, if any.
    levels: int = 0
    #: Its rate, and the gain of the layer below, multiply its δ before that meets V or a weight.
    #: Otherwise they multiply V and the backward sum. The order decides where fixed point rounds.
    scales_delta: bool = False
    #: The bits of each weight that its forward and backward sums see, or 0 for all of them.
    #: Biases and a skip path are always whole.
    forward_bits: int = 0
    #: The bits of its V that the next layer sees, or 0 for all of them.
    activity_bits: int = 0

    @property
    def inputs(self) -> int:
        return prod(self.takes)

    @property
    def gives(self) -> tuple[int, ...]:
        """The shape of its activities."""
        return (self.units,)

    @property
    def softmax(self) -> bool:
        return self.curve == SOFTMAX

    @property
    def has_table(self) -> bool:
        """Whether each unit's V is a curve of its own h, so that it can be nudged."""
        return self.curve is not None and not self.softmax

    @property
    def field(self) -> Fixed:
        """The format of its h."""
        return LOGIT if self.softmax else Formats().signal

    def fed(self, shape: tuple[int, ...]) -> Self:
        return replace(self, takes=shape)

    @abstractmethod
    def matrices(self, index: int) -> list[Matrix]:
        """Its weights, if it is the layer of this index."""

    @classmethod
    @abstractmethod
    def parse(cls, words: Sequence[str]) -> Self:
        """From what follows its kind in `--layers`. The inverse of `str`."""


@dataclass(frozen=True)
class Dense(Layer):
    """Each unit weighs every input."""

    kind = "dense"

    def matrices(self, index: int) -> list[Matrix]:
        return [
            Matrix(index, False, self.units, 1 + self.inputs),
            *[Matrix(index, True, self.units, self.units)] * self.recurrent,
            *[Matrix(index, False, self.units, self.skip, skip=True)] * bool(self.skip),
        ]

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        if len(words) != 1 or not words[0].isdecimal() or not int(words[0]):
            raise NlbpError("a dense layer takes its count of units, 1 or more, as in dense:80")
        return cls(int(words[0]))

    def __str__(self) -> str:
        return f"{self.kind}:{self.units}"


KINDS: dict[str, type[Layer]] = {kind.kind: kind for kind in (Dense,)}


@cache
def module_of(package: str | None, kind: str, what: str) -> ModuleType:
    """A kind's part of a room is the module of its name there. `what` names the room to a user."""
    if not find_spec(name := f"{package}.{kind}"):
        raise NlbpError(f"{what} has no {kind} layer")
    return import_module(name)


def parse_layers(text: str) -> tuple[Layer, ...]:
    """Such as `dense:80,dense:40`. They have no curves yet."""
    layers = []
    for item in filter(str.strip, text.lower().split(",")):
        kind, *words = map(str.strip, item.split(":"))
        if kind not in KINDS:
            raise NlbpError(
                f"a layer begins with its kind, as dense:80 does, and {item.strip()!r} does not: "
                f"the kinds are {', '.join(KINDS)}"
            )
        layers.append(KINDS[kind].parse(words))
    return tuple(layers)


def stacked(shape: tuple[int, ...], layers: Sequence[Layer]) -> tuple[Layer, ...]:
    """Each layer fed by the one before, and the first by inputs of this shape."""
    stack: list[Layer] = []
    for layer in layers:
        stack.append(layer.fed(stack[-1].gives if stack else shape))
    return tuple(stack)


def timed(
    layers: Sequence[Layer],
    delays: Sequence[int] = (),
    levels: Sequence[int] = (),
    forward_bits: Sequence[int] = (),
    activity_bits: Sequence[int] = (),
) -> tuple[Layer, ...]:
    """With their delays, error levels and narrow operands. With none of these, they round as the
    programmable core does, whose coefficients multiply the serial side of a matrix."""
    columns = delays, levels, forward_bits, activity_bits and [*activity_bits, 0]
    late, zeros = any(map(any, columns)), [0] * len(layers)
    settings = enumerate(zip(layers, *(each or zeros for each in columns), strict=True))
    return tuple(
        replace(
            layer,
            delay=delay,
            levels=count,
            forward_bits=forward,
            activity_bits=activity,
            scales_delta=not (late or in_lanes(index)),
        )
        for index, (layer, delay, count, forward, activity) in settings
    )
