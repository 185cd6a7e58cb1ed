"""Plots of a sweep's summary."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from nlbp.common.replacing import Output, Purpose, beginning, plot_of, write_outputs

_MOST_MARKERS = 15
_AS_PNG = plot_of(lambda width, height: height == 420 and width % 450 == 150)
#: The same height, in points.
_AS_SVG_OR_PDF = beginning(rb'(?s)<\?xml.*? height="302\.4pt"|%PDF.*?/MediaBox \[[ \d]+302\.4 \]')
CHART = Purpose("a chart that nlbp drew", lambda path: _AS_PNG(path) or _AS_SVG_OR_PDF(path))


class Panel(NamedTuple):
    """`y` against `x`, with a line for each value of the columns `by`."""

    rows: list[dict[str, Any]]
    x: str
    y: str
    by: Sequence[str] = ()
    title: str = ""
    log_y: bool = False


def chart(path: Path, panels: Sequence[Panel], overwrite: bool) -> None:
    """Bars reach from `y`_low to `y`_high, where the rows have those."""
    # Settings are the user's text, so a dollar sign must not start a formula.
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(1.5 + 4.5 * len(panels), 4.2), layout="constrained")
        for panel, axes in zip(
            panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True
        ):
            _draw(panel, axes)
        figure.savefig(image := io.BytesIO(), format=path.suffix[1:] or "png", dpi=100)
    write_outputs([Output(path, image.getvalue(), CHART)], overwrite)


def _draw(panel: Panel, axes: Any) -> None:
    rows = [row for row in panel.rows if row[panel.y] is not None]
    try:
        xs: list[Any] = [float(row[panel.x]) for row in rows]
        style = ".-"
    except (TypeError, ValueError):
        # Nothing lies between two names, so no line joins them.
        xs, style = [str(row[panel.x]) for row in rows], "o"
        axes.margins(x=0.3)
    lines: dict[str, list[tuple[Any, dict[str, Any]]]] = {}
    for x, row in zip(xs, rows, strict=True):
        names = (str(row[n]) if n == "label" else f"{n} {row[n]}" for n in panel.by)
        lines.setdefault(", ".join(names), []).append((x, row))
    for label, line in lines.items():
        ys = [row[panel.y] for _, row in line]
        reach = [
            [abs(row.get(f"{panel.y}_{end}", y) - y) for y, (_, row) in zip(ys, line, strict=True)]
            for end in ("low", "high")
        ]
        few = len(line) < _MOST_MARKERS
        axes.errorbar(
            [x for x, _ in line],
            ys,
            reach if few else None,
            fmt=style if few else style.lstrip("."),
            capsize=2,
            label=label,
        )
    ticks = sorted(set(xs))
    if ticks and isinstance(ticks[0], float) and len(ticks) < _MOST_MARKERS:
        if ticks[0] > 0 and ticks[-1] >= 10 * ticks[0]:
            axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:.3g}" if tick < 1 else f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
    if panel.log_y:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(lambda y, _: f"{y:,.10g}")
        axes.yaxis.set_minor_formatter(lambda y, _: f"{y:,.10g}" if f"{y:e}"[0] in "25" else "")
    if "accuracy" in panel.y:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title=panel.title, xlabel=panel.x.replace("_", " "), ylabel=panel.y.replace("_", " "))
    axes.grid(alpha=0.3)
    if panel.by and lines:
        axes.legend(fontsize="small")
