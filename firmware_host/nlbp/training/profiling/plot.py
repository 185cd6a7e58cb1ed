"""A histogram for each layer and kind of value."""

import numpy as np
from matplotlib.figure import Figure

from nlbp.common.replacing import Purpose, plot_of
from nlbp.runs.plot import png
from nlbp.training.advice.ranges import LayerRanges

_KINDS = "h", "ε", "δ", "weights"
PROFILE = Purpose("a plot of nlbp profile", plot_of(lambda width, _: width == 1300))


def plot_ranges(layers: list[LayerRanges]) -> bytes:
    figure = Figure(figsize=(13, 0.6 + 2.4 * len(layers)), layout="constrained")
    figure.suptitle("Magnitudes, between the format's last bit and its limit (red)")
    for layer, row in zip(layers, figure.subplots(len(layers), 4, squeeze=False), strict=True):
        for name, axes in zip(_KINDS, row, strict=True):
            if name not in layer.values:
                axes.set_axis_off()
                continue
            codes, number = layer.values[name]
            edges = 2.0 ** np.arange(number.width + 1) / number.one
            axes.hist(
                np.abs(number.decode(codes)), edges, weights=np.full(len(codes), 1 / len(codes))
            )
            for limit in edges[0], number.reach:
                axes.axvline(limit, color="C3")
            notes = f"{np.mean(codes == 0):.0%} zero, {layer.saturated[name]:.1%} saturated"
            if name == "weights":
                notes += f"\n{layer.zero_updates:.0%} of updates round to zero"
            axes.set(xscale="log", xlabel=notes, title=f"layer {layer.number}: {name}")
        row[0].set_ylabel("share")
    return png(figure, dpi=100)
