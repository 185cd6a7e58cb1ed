"""What a file takes for nlbp's patterns, and how that goes into its first layer."""

import logging
from collections.abc import Callable
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlbp.runs.run import AnyCoding
from nlbp.settings.data import DataSettings
from nlbp.tables import DataTable, TableCoding
from nlbp.tables.columns import Scaled
from nlbp.tables.pixels import WHITE, Pixels, shape_text
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals
from nlbp_hdl.layers import Conv
from nlbp_sim.patterns import PIXEL_LEVELS

from .original import Original
from .trace import Traced

log = logging.getLogger(__name__)

#: No training input of a convolution lands further out.
_REACH = 6.0
#: A file that scales its inputs down so far takes bytes.
_RESCALING = 1 / 100
#: Another way to give the pixels is taken if it leaves less than this share of the loss.
_CLEARLY = 0.6


class Inputs(NamedTuple):
    """The file's input `order[i]` is a pattern's input i, times its scale, plus its offset."""

    order: NDArray[np.intp]
    scales: Reals
    offsets: Reals

    @classmethod
    def of(cls, coding: AnyCoding, count: int) -> "Inputs":
        """The data's own numbers, in their order. An image's border is not among them."""
        scales, offsets = np.ones(count), np.zeros(count)
        if isinstance(coding, TableCoding) and coding.pixels:
            scales /= coding.pixels.scale
        elif isinstance(coding, TableCoding):
            offsets, scales = np.transpose([(part.offset, part.scale) for part in coding.parts])
            scales = np.divide(1, scales, out=0 * scales, where=scales != 0)
        return cls(np.arange(len(scales)), scales, offsets)

    def rows(self, values: Reals) -> Reals:
        rows = np.empty(values.shape)
        rows[:, self.order] = values * self.scales + self.offsets
        return rows


class Normalisation(NamedTuple):
    """A pixel is given as (its share of white × `most` − `mean`) / `deviation`."""

    most: float
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)

    def applied(self, inputs: Inputs, channels: int) -> Inputs:
        def each(values: ArrayLike) -> Reals:
            return np.resize(values, len(inputs.order))

        if {len(self.mean), len(self.deviation)} - {1, channels}:
            raise NlbpError(
                f"--pixel-mean and --pixel-std take one number, or one for each of the images' "
                f"{channels} channels"
            )
        deviation = each(self.deviation)
        scales = self.most * PIXEL_LEVELS / WHITE / deviation
        return inputs._replace(scales=scales, offsets=-each(self.mean) / deviation)

    def __str__(self) -> str:
        if self == Normalisation(self.most):
            return f"--pixel-max {self.most:g}"
        mean, deviation = (",".join(f"{value:g}" for value in each) for each in self[1:])
        return f"--pixel-mean {mean} --pixel-std {deviation}"


def inputs_for(original: Original, model: Traced, coding: AnyCoding) -> Inputs:
    """A convolution shows how the file lays its inputs out. Failing that, their shape does."""
    inputs = Inputs.of(coding, original.width)
    pixels = coding.pixels if isinstance(coding, TableCoding) else None
    if model.head:
        if pixels:
            _check_layout(original.path, model, pixels.shape)
        return inputs._replace(order=model.head.unit)
    sides = tuple(side for shape in original.shapes.values() for side in shape if side > 1)
    if pixels and pixels.shape != sides == (pixels.shape[2], *pixels.shape[:2]):
        return inputs._replace(order=_planar(pixels.shape))
    return inputs


def _planar(shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Each input's place, where the channels come first."""
    return np.arange(prod(shape)).reshape(shape[-1], -1).T.ravel()


def _check_layout(path: Path, model: Traced, shape: tuple[int, ...]) -> None:
    assert model.head is not None
    if (takes := model.layers[0].takes) != shape:
        raise NlbpError(
            f"{path} convolves {shape_text(takes)} inputs, and the data has {shape_text(shape)}"
        )
    orders = _planar(shape), np.arange(prod(shape))
    if not any(np.array_equal(model.head.unit, order) for order in orders):
        raise NlbpError(f"{path} turns or reorders its inputs before its first convolution")


def normalised(
    original: Original,
    model: Traced,
    inputs: Inputs,
    pixels: Pixels,
    settings: DataSettings,
    sample: Reals,
    loss: Callable[[Reals], float],
) -> Inputs:
    """As the settings say. A file does not, so with none, the usual ways are tried on `sample`."""
    channels = pixels.shape[2]
    scales_down = model.head is not None and np.abs(model.head.scale).max() <= _RESCALING
    usual = Normalisation(WHITE if scales_down or original.number == np.uint8 else 1)
    if not pixels.rounded or 1 < pixels.white < WHITE:
        usual = Normalisation(pixels.white)
    if settings.pixel_max or settings.pixel_mean or settings.pixel_std:
        most, mean = settings.pixel_max or usual.most, settings.pixel_mean or usual.mean
        given = Normalisation(most, mean, settings.pixel_std or usual.deviation)
        return given.applied(inputs, channels)

    shares = sample.reshape(-1, channels) * PIXEL_LEVELS / WHITE
    own = (tuple(each.round(3).tolist()) for each in (shares.mean(0), shares.std(0).clip(0.01)))
    ways = [Normalisation(most) for most in (1, WHITE, pixels.white)]
    ways += [Normalisation(1, (0.5,), (0.5,)), Normalisation(1, *own)]
    # A file that takes bytes has its own normalisation.
    ways = [usual, *ways * (np.dtype(original.number).kind == "f")]
    losses = {way: loss(way.applied(inputs, channels).rows(sample)) for way in dict.fromkeys(ways)}
    best = min(losses, key=losses.__getitem__)
    chosen = best if losses[best] < _CLEARLY * losses[usual] else usual
    log.warning(
        "%s does not say what pixels it takes, and gets them as with %s%s. "
        "If it learned from others, give --pixel-max, --pixel-mean or --pixel-std",
        *(original.path, chosen, ", which suits these images best" * (chosen == best)),
    )
    return chosen.applied(inputs, channels)


def with_shared_scales(
    path: Path, model: Traced, coding: TableCoding, table: DataTable, shape: tuple[int, ...] | None
) -> TableCoding:
    """A convolution weighs all places alike, so a table's columns share their channel's scale.

    Unless they have a `shape`, they are the file's inputs, whose channels may come first.
    """
    layer, columns = model.layers[0], coding.columns
    if model.head is None or coding.pixels or not isinstance(layer, Conv):
        return coding
    if coding.series and coding.series.window > 1:
        shape = coding.series.window, coding.inputs // coding.series.window
    if shape:
        _check_layout(path, model, shape)
    if not all(isinstance(column, Scaled) for column in columns):
        return coding
    order = list(range(len(columns))) if shape else model.head.unit.tolist()
    names = [columns[place].name for place in order]
    factors, shifts = (part[: len(names)] for part in model.head[1:])
    scaled: dict[int, Scaled] = {}
    for channel in range(layer.takes[-1]):
        places = range(channel, len(names), layer.takes[-1])
        seen = np.array([table.numbers(names[at]) * factors[at] + shifts[at] for at in places])
        # Padding must stay zero.
        middle = 0 if layer.pad else seen.mean()
        spread = max(np.sqrt(np.mean((seen - middle) ** 2)), np.abs(seen - middle).max() / _REACH)
        for at in places:
            offset = (middle - shifts[at]) / factors[at] if factors[at] else 0
            scale = factors[at] / (spread or 1)
            scaled[order[at]] = Scaled(name=names[at], offset=offset, scale=scale)
    changes = {
        "columns": tuple(scaled[place] for place in sorted(scaled)),
        "order": tuple(order) if order != sorted(order) else (),
    }
    return coding.model_copy(update=changes)


def fold_inputs(path: Path, model: Traced, inputs: Inputs, pixels: Pixels | None) -> Pixels | None:
    """Has `model` take patterns. Its images may then need a border, which the result has."""
    layer, head = model.layers[0], model.head
    if head is None or not isinstance(layer, Conv):
        for weights in [model.weights[0], *[model.weights[-1]] * bool(model.layers[-1].skip)]:
            synapses = weights[:, -len(inputs.order) :]
            synapses[:] = synapses[:, inputs.order]
            weights[:, 0] += synapses @ inputs.offsets
            synapses *= inputs.scales
        return pixels

    both = np.reshape(
        [inputs.scales * head.scale, inputs.offsets * head.scale + head.shift],
        (2, -1, layer.takes[-1]),
    )
    scales, offsets = both[:, 0]
    if (np.abs(both - both[:, :1]) > 1e-6 * np.abs(both).max(axis=(0, 1))).any():
        raise NlbpError(
            f"{path}: its inputs are scaled or shifted by place, and a convolution's weights can "
            "only stand for a scale and a shift of each channel"
        )
    weights, model.head = model.weights[0], None
    kernels = weights[:, 1:].reshape(layer.channels, -1, len(scales))
    weights[:, 0] += (kernels @ offsets).sum(axis=1)
    weights[:, 1:] = (kernels * scales).reshape(layer.channels, -1)
    if not layer.pad or (np.abs(offsets) <= 1e-6 * np.abs(scales)).all():
        return pixels

    # The file pads with what is zero after its shift. That is a grey, which the images can bring.
    with np.errstate(all="ignore"):
        fill = -offsets / scales * PIXEL_LEVELS
    held = (fill > -0.5) & (fill < WHITE + 0.5) if pixels and pixels.rounded else np.isfinite(fill)
    if pixels is None or not held.all():
        raise NlbpError(f"{path} pads its inputs with a value that the data cannot hold")
    fill = np.abs(np.rint(fill)) if pixels.rounded else fill
    pixels = pixels.model_copy(update={"border": layer.pad, "fill": tuple(fill.tolist())})
    model.layers[0] = replace(layer, pad=0, takes=pixels.gives)
    return pixels
