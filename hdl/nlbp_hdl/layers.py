"""A network is a list of layers. The models, the planner and the compiler all read these."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from dataclasses import field as option
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from math import prod
from types import ModuleType
from typing import ClassVar, NamedTuple, Self

from .curves import LOADED, LOGIT, SOFTMAX, Curve
from .errors import NlbpError
from .formats import Fixed, Formats

#: The limits of one convolution: its padded inputs or its fields, and its forward products.
MOST_FIELDS = 1 << 22
MOST_PRODUCTS = 1 << 28
#: The most places in an average pool, whose share of each has `SHARE_BITS` after the point.
MOST_AVERAGED = 1024
SHARE_BITS = 16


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
    #: Each weight serves at many places, and its update is summed over them.
    shares_weights: ClassVar[bool] = False

    #: The count of its activities.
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
    def neurons(self) -> int:
        """The count of its h that are kept, each of which gets a δ."""
        return self.units

    @property
    def products(self) -> int:
        """Those of a pattern's forward sums, with the biases."""
        return sum(prod(matrix.shape) for matrix in self.matrices(0))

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
        return replace(self, takes=(prod(shape),))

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


@dataclass(frozen=True)
class Conv(Layer):
    """Each channel weighs a window of the inputs at every place, and a pool may follow.

    Shapes are (length, channels) or (height, width, channels), and are flattened in that order.
    """

    kind = "conv"
    shares_weights = True

    units: int = option(default=0, init=False)
    curve: Curve | None = option(default=LOADED, kw_only=True)
    channels: int
    #: The window's side.
    kernel: int
    stride: int = 1
    #: Zeros on every side of the inputs.
    pad: int = 0
    #: The pool's side and its stride. 1 is no pool.
    pool: int = 1
    #: The pool gives the mean of its V, and not the V of its greatest h.
    averages: bool = False

    def __post_init__(self) -> None:
        if min(self.channels, self.kernel, self.stride, self.pool) < 1:
            raise NlbpError(f"the channels, kernel, stride and pool of {self} must be 1 or more")
        if not 0 <= self.pad < self.kernel:
            raise NlbpError(f"the padding of {self} must be less than its kernel")
        if self.recurrent:
            raise NlbpError("a convolution cannot be recurrent")
        object.__setattr__(self, "averages", self.averages and self.pool > 1)
        if self.takes:
            self._check_fit()
            object.__setattr__(self, "units", prod(self.gives))

    @property
    def window(self) -> tuple[int, ...]:
        """The shape of the inputs that one h weighs, in the order of its matrix's columns."""
        return *[self.kernel] * (len(self.takes) - 1), self.takes[-1]

    @property
    def places(self) -> tuple[int, ...]:
        """The sides of its fields before the pool. Those that fill no pool are never made."""
        return tuple(side * self.pool for side in self.gives[:-1])

    @property
    def pooled(self) -> int:
        """The places in one pool."""
        return self.pool ** (len(self.takes) - 1)

    @property
    def gives(self) -> tuple[int, ...]:
        return *(side // self.pool for side in self._unpooled), self.channels

    @property
    def neurons(self) -> int:
        return self.units * (self.pooled if self.averages else 1)

    @property
    def products(self) -> int:
        return prod(self.places) * super().products

    @property
    def _unpooled(self) -> list[int]:
        return [(side + 2 * self.pad - self.kernel) // self.stride + 1 for side in self.takes[:-1]]

    def fed(self, shape: tuple[int, ...]) -> Self:
        """A flat row has one channel."""
        return replace(self, takes=shape if len(shape) > 1 else (*shape, 1))

    def matrices(self, index: int) -> list[Matrix]:
        return [Matrix(index, False, self.channels, 1 + prod(self.window))]

    def _check_fit(self) -> None:
        if len(self.takes) not in (2, 3) or min(self.takes) < 1:
            raise NlbpError(f"{self} cannot take inputs of the shape {self.takes}")
        padded = [side + 2 * self.pad for side in self.takes[:-1]]
        for what, size, sides, of in (
            ("kernel", self.kernel, padded, "padded " * bool(self.pad) + "input"),
            ("pool", self.pool, self._unpooled, "convolution's result"),
        ):
            if size > min(sides):
                raise NlbpError(
                    f"the {what} of {self} is larger than its {of}, "
                    f"which is {' × '.join(map(str, sides))}{' long' * (len(sides) == 1)}"
                )
        for what, count, most in (
            ("inputs", prod(padded) * self.takes[-1], MOST_FIELDS),
            ("fields", prod(self.places) * self.channels, MOST_FIELDS),
            ("products", self.products, MOST_PRODUCTS),
            ("places in a pool", self.pooled * self.averages, MOST_AVERAGED),
        ):
            if count > most:
                raise NlbpError(f"{self} has {count:,} {what}; the limit is {most:,}")

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        named = dict(word.replace(" ", "").partition("=")[::2] for word in words[2:])
        numbers = [*words[:2], *named.values()]
        if (
            len(numbers) != max(2, len(words))
            or named.keys() - {"stride", "pad"}
            or not all(map(str.isdecimal, numbers))
        ):
            raise NlbpError(
                "a convolution takes its channels and its kernel's side, and then any stride and "
                "padding, as in conv:8:5 or conv:8:3:stride=2:pad=1"
            )
        stride, pad = int(named.get("stride", 1)), int(named.get("pad", 0))
        return cls(int(words[0]), int(words[1]), stride, pad)

    def __str__(self) -> str:
        return (
            f"{self.kind}:{self.channels}:{self.kernel}"
            + f":stride={self.stride}" * (self.stride != 1)
            + f":pad={self.pad}" * (self.pad != 0)
            + f",{POOLS[self.averages]}:{self.pool}" * (self.pool != 1)
        )


KINDS: dict[str, type[Layer]] = {kind.kind: kind for kind in (Dense, Conv)}
#: These are no layers of their own, but part of the convolution before them.
POOLS = "maxpool", "avgpool"


def with_pool(layer: Layer | None, side: int, averages: bool) -> Conv:
    """A convolution with this pool after any that it has."""
    pool = f"{POOLS[averages]}:{side}"
    if not isinstance(layer, Conv):
        raise NlbpError(
            f"a pool is part of the convolution before it, and {pool} follows "
            f"{layer or 'the inputs'}"
        )
    if side == 1:
        return layer
    if layer.pool > 1 and layer.averages != averages:
        raise NlbpError(f"a convolution has one kind of pool, so {pool} cannot follow {layer}")
    return replace(layer, pool=layer.pool * side, averages=averages)


@cache
def module_of(package: str | None, kind: str, what: str) -> ModuleType:
    """A kind's part of a room is the module of its name there. `what` names the room to a user."""
    if not find_spec(name := f"{package}.{kind}"):
        raise NlbpError(f"{what} has no {kind} layer")
    return import_module(name)


def parse_layers(text: str) -> tuple[Layer, ...]:
    """Such as `conv:8:5,maxpool:2,dense:40`, which is two layers. They have no curves yet."""
    layers: list[Layer] = []
    for item in filter(str.strip, text.lower().split(",")):
        kind, *words = map(str.strip, item.split(":"))
        if kind in POOLS:
            if len(words) != 1 or not words[0].isdecimal() or not int(words[0]):
                raise NlbpError(f"a pool takes its side, 1 or more, as in {kind}:2")
            below = layers.pop() if layers else None
            layers.append(with_pool(below, int(words[0]), kind == "avgpool"))
        elif kind in KINDS:
            layers.append(KINDS[kind].parse(words))
        else:
            raise NlbpError(
                f"a layer begins with its kind, as dense:80 does, and {item.strip()!r} does not: "
                f"the kinds are {', '.join([*KINDS, *POOLS])}"
            )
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
            scales_delta=not (late or in_lanes(index) or layer.shares_weights),
        )
        for index, (layer, delay, count, forward, activity) in settings
    )
