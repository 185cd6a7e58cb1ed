"""Where a convolution's windows lie, as tables for the compiled loop.

Its *image* is its inputs with their padding. A window is some *runs* of the image, one for each
row of the kernel, and its *corner* is where the first begins.
"""

from math import prod
from typing import Any

import numpy as np

from nlbp_hdl.layers import SHARE_BITS, Conv

#: The forward sums are made for so many channels at once, and for at most so many places.
CHANNELS = PLACES = 8

#: What a convolution adds to a layer's record. `image` and `winners` count from a pattern's slot.
FIELDS = (
    *("channels", "places", "pooled", "averages", "share", "runs", "run", "pitch", "inputs"),
    *("image", "image_size", "winners", "homes", "corners", "pools", "taps", "tap_count"),
    *("packed", "heaviest", "weight_sizes"),
)


def image_shape(layer: Conv) -> tuple[int, ...]:
    return *(side + 2 * layer.pad for side in layer.takes[:-1]), layer.takes[-1]


def room(layer: Conv) -> int:
    """The words of scratch that it needs."""
    return max(prod(image_shape(layer)), (prod(layer.places) + PLACES) * layer.channels + CHANNELS)


def tables(layer: Conv, real: bool) -> dict[str, Any]:
    shape, sides = image_shape(layer), len(layer.places)
    image = np.arange(prod(shape), dtype=np.int32).reshape(shape)
    homes = image[tuple(slice(layer.pad, layer.pad + side) for side in layer.takes[:-1])]
    strided = tuple(slice(0, side * layer.stride, layer.stride) for side in layer.places)
    corners = image[strided][..., 0]
    # Fixed point takes two neighbours at once.
    runs = image[tuple(map(slice, layer.window))].reshape(-1, layer.kernel * shape[-1])
    taps = runs[:, :: 1 if real else 2]
    pools = np.arange(layer.units * layer.averages, dtype=np.int32)
    if layer.averages:
        pools = pools.reshape(layer.gives)
        for axis in range(sides):
            pools = pools.repeat(layer.pool, axis)
    else:
        # First comes every pool's first place, then every second: the pool compares long rows.
        split = corners.reshape([n for side in layer.gives[:-1] for n in (side, layer.pool)])
        corners = split.transpose(*range(1, 2 * sides, 2), *range(0, 2 * sides, 2))
    channels = -(-layer.channels // CHANNELS) * CHANNELS
    return {
        **{name: getattr(layer, name) for name in ("channels", "pooled", "averages", "inputs")},
        "places": corners.size,
        "share": round((1 << SHARE_BITS) / layer.pooled),
        "runs": len(runs),
        "run": runs.shape[1],
        "pitch": shape[-2] * shape[-1],
        "image_size": image.size,
        # Each input's place in the image, and under an average pool each field's unit.
        "homes": homes,
        "pools": pools,
        "corners": np.pad(corners.ravel(), (0, PLACES)),
        "taps": taps,
        "tap_count": taps.size,
        # For each group of channels, their weights at each tap.
        "packed": np.zeros(channels * taps.size, np.float64 if real else np.int32),
    }
