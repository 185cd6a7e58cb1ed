"""The activation curve that a user names, measures or programs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nlbp.settings.groups import CurveSettings, OneCurve
from nlbp_hdl.errors import NlbpError
from nlbp_sim.curves import CURVES, LOGISTIC, TANH, Curve

from .sampled import SampledCurve, named_curve
from .shaping import averaged, is_jagged, mapping_for, misfit, smoothed

log = logging.getLogger(__name__)


def choose_curves(settings: CurveSettings) -> list[Curve]:
    """One for all hidden layers, or each one's. Layers that name the same one share it."""
    made = {each: _curve(each, settings) for each in dict.fromkeys(settings.activations)}
    return [made[each] for each in settings.activations] or [TANH]


def choose_curve(settings: CurveSettings) -> Curve:
    """That of outputs for classes."""
    return class_curve(settings, choose_curves(settings))


def class_curve(settings: CurveSettings, curves: list[Curve]) -> Curve:
    """Classes' targets span it. A softmax of two is one logistic unit."""
    return LOGISTIC if settings.softmax else curves[-1]


def _curve(choice: OneCurve, settings: CurveSettings) -> Curve:
    if isinstance(choice, Path):
        curve = read_curve(choice, settings.activation_columns, settings.encoding)
        return _in_range(curve, settings.activation_mapping)
    if callable(choice):
        activities = np.vectorize(choice, otypes=[np.float64])(TANH.knots)
        return SampledCurve.of("function", [TANH.knots, activities])
    if choice.partition(":")[0] not in CURVES:
        raise NlbpError(f"--activation takes {', '.join(CURVES)} or a file, not {choice!r}")
    return named_curve(choice)


def read_curve(
    path: Path, columns: str | Sequence[str] | None = None, encoding: str | None = None
) -> SampledCurve:
    """In the device's units. Rows may come in any order, and repeated readings are averaged."""
    from .readings import read_readings  # polars takes a while to load

    measurement = read_readings(path, columns, encoding)
    points, gap = averaged(measurement.readings)
    if gap is None and is_jagged(points):
        points = smoothed(points)
        log.warning(
            "%s jumps to and fro between neighbouring points, as noise does, or sweeps up and "
            "down that were sorted together. The network learns through their mean",
            path,
        )
    curve = SampledCurve.of(path.name, points, measurement=replace(measurement, gap=gap))
    if gap is not None:
        log.warning(
            "%s has hysteresis: its sweeps up and down differ by a gap of up to %.3g, which is "
            "%.0f%% of its swing. The network learns through their mean",
            *(path, gap, 100 * gap / (curve.high - curve.low)),
        )
    return curve


def _in_range(curve: SampledCurve, wanted: str) -> SampledCurve:
    reason = misfit(curve.points)
    if wanted == "off" or (wanted == "auto" and reason is None):
        return curve
    mapping = mapping_for(curve.points)
    if wanted == "auto":
        log.warning(
            "%s: %s, so it is mapped into the network's range, as h = %.4g·(x%+.4g) and "
            "g = %.4g·(y%+.4g). --activation-mapping off keeps it as it is",
            *(curve.name, reason, mapping.input_scale, -mapping.input_offset),
            *(mapping.output_scale, -mapping.output_offset),
        )
    points = mapping.to_network(curve.points)
    # In rising order of h, and without points that the mapping's rounding has joined.
    _, kept = np.unique(points[0], return_index=True)
    return SampledCurve.of(curve.name, points[:, kept], None, mapping, curve.measurement)
