"""Sheets of small pictures: what a first layer looks for, and the images that it gets wrong."""

from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from nlbp.runs.plot import literal, png
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp.tables.pixels import WHITE
from nlbp_hdl.formats import Reals
from nlbp_hdl.layers import Conv
from nlbp_sim.patterns import Patterns

from .scores import Confusion

_MOST_UNITS, _MOST_CHANNELS = 128, 8
_MOST_MISTAKES, _ACROSS = 40, 8
_LONGEST_LABEL = 16


def kernels_plot(run: Run) -> bytes | None:
    """None if the first layer's weights are no kernels, and do not lie over an image."""
    layer, coding = run.network.layers[0], run.coding
    if isinstance(layer, Conv):
        shape, what = layer.window, "kernels"
    elif isinstance(coding, TableCoding) and coding.pixels:
        shape, what = coding.pixels.gives, "units' weights"
    else:
        return None
    weights = run.weights[0][:_MOST_UNITS, 1:].reshape(-1, *shape)
    title = f"The first layer's {what}"
    if len(weights) < len(run.weights[0]):
        title += f": {len(weights)} of {len(run.weights[0]):,}"
    if shape[-1] > _MOST_CHANNELS and len(shape) == 3:
        title, weights = f"{title}, on {_MOST_CHANNELS} channels", weights[..., :_MOST_CHANNELS]
    return png(_traces(weights, title) if len(shape) == 2 else _tiles(weights, title))


def _traces(weights: Reals, title: str) -> Figure:
    """One-dimensional kernels end to end, with a line for each channel."""
    count, length, _ = weights.shape
    across = min(count, _ACROSS)
    down = ceil(count / across)
    figure = Figure(figsize=(max(1.2 * across, 4), 0.6 + 0.9 * down))
    axes = figure.add_axes((0.02, 0.02, 0.96, 1 - 0.5 / figure.get_figheight()))
    for place, kernel in enumerate(weights / max(np.abs(weights).max(), 1e-12)):
        row, column = divmod(place, across)
        along = column + 0.85 * (np.arange(length) + 0.5) / length
        axes.hlines(-2.3 * row, column, column + 0.85, colors="0.8", lw=0.8)
        axes.set_prop_cycle(None)
        axes.plot(along, kernel - 2.3 * row, ".-" if length < 16 else "-", lw=1, ms=3)
    axes.set_title(f"{title}, to ±{np.abs(weights).max():.2g}")
    axes.axis("off")
    return figure


def _tiles(weights: Reals, title: str) -> Figure:
    """Three channels are shown as colour, and others side by side."""
    if colour := weights.shape[3] == 3:
        title += "\n(grey is zero)"
    else:
        weights = _side_by_side(weights)
    count, height, width, _ = weights.shape
    across = min(count, ceil(sqrt(2 * count * height / width)))
    down, gap = ceil(count / across), max(height // 12, 1)
    # A few large weights must not wash the others out.
    reach = max(float(np.nanquantile(np.abs(weights), 0.998)), 1e-12)
    sheet = np.full((down * across, height + gap, width + gap, weights.shape[3]), np.nan)
    sheet[:count, :height, :width] = weights
    sheet = sheet.reshape(down, across, *sheet.shape[1:]).swapaxes(1, 2)
    sheet = sheet.reshape(down * (height + gap), -1, weights.shape[3])[:-gap, :-gap]

    inches = min(1.3 * across * width / height, 9)
    tall = min(inches * sheet.shape[0] / sheet.shape[1], 12)
    figure = Figure(figsize=(max(inches, 3) + 1.2, tall + 0.7), layout="constrained")
    axes = figure.add_subplot()
    if colour:
        shares = np.nan_to_num(np.clip(0.5 + sheet / 2 / reach, 0, 1), nan=1)
        axes.imshow(shares, interpolation="nearest")
    else:
        colours = colormaps["RdBu_r"].with_extremes(bad="0.35")
        image = axes.imshow(sheet, colours, vmin=-reach, vmax=reach, interpolation="nearest")
        figure.colorbar(image, shrink=0.8, label="weight")
    axes.set(title=title, xticks=[], yticks=[])
    return figure


def _side_by_side(weights: Reals) -> Reals:
    count, height, *_ = weights.shape
    return weights.swapaxes(2, 3).reshape(count, height, -1, 1)


def mistakes_plot(coding: TableCoding, data: Patterns, confusion: Confusion) -> bytes | None:
    """Spread evenly over the true classes' mistakes. None if there are none."""
    true, given = confusion.classes
    if not coding.pixels or not len(wrong := np.flatnonzero(true != given)):
        return None
    wrong = wrong[np.lexsort((given[wrong], true[wrong]))]
    shown = wrong[np.linspace(0, len(wrong) - 1, min(len(wrong), _MOST_MISTAKES)).astype(int)]
    images = _as_shares(coding.pixels.unframed(data.take(shown).values))

    across = min(len(shown), _ACROSS)
    down, tall = ceil(len(shown) / across), np.clip(images.shape[1] / images.shape[2], 0.3, 2)
    figure = Figure(figsize=(1.25 * max(across, 4), 0.5 + 1.25 * down * (0.85 * tall + 0.35)))
    axes = figure.add_axes((0, 0, 1, 1 - 0.5 / figure.get_figheight()))
    for place, (row, image) in enumerate(zip(shown, images, strict=True)):
        top, left = place // across * (0.85 * tall + 0.35), place % across + 0.075
        extent = left, left + 0.85, top + 0.85 * tall, top
        axes.imshow(image, "gray", vmin=0, vmax=1, extent=extent, interpolation="nearest")
        for below, kind, colour in (0.03, true[row], "black"), (0.16, given[row], "firebrick"):
            label = literal(confusion.labels[kind][:_LONGEST_LABEL])
            axes.text(
                left + 0.425, extent[2] + below, label, c=colour, ha="center", va="top", size=9
            )
    axes.set(xlim=(0, max(across, 4)), ylim=(down * (0.85 * tall + 0.35), 0))
    axes.axis("off")
    rows = "held-out" if confusion.held_out else "training"
    axes.set_title(
        f"{len(shown)} of the {len(wrong):,} {rows} images that it gets wrong\n"
        "the true class, and in red the given one",
        size=10,
    )
    return png(figure)


def _as_shares(images: NDArray[Any]) -> Reals:
    """From 0 to 1, in colour or as the channels' mean."""
    low, high = (0, WHITE) if images.dtype == np.uint8 else (images.min(), images.max())
    shares = (images - low) / max(high - low, 1e-12)
    return shares[..., :3] if images.shape[3] in (3, 4) else shares.mean(axis=3)
