"""The ONNX form of each kind of layer is a module, such as `dense`."""

from contextlib import suppress
from typing import Protocol, cast

import numpy as np

from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats, Reals
from nlbp_hdl.layers import KINDS, Layer, Matrix, module_of

from .graph import Graph
from .trace import Flow, Trace, Traced


class Form(Protocol):
    #: Those that it reads.
    OPERATORS: tuple[str, ...]

    def read(self, trace: Trace) -> Flow:
        """What `trace.node` gives: `WeightedSums` that wait for their curve, or a whole layer."""

    def fields(self, layer: Layer, weights: Reals, below: Reals, inputs: Reals) -> Reals:
        """h for many rows, from the layer below and the network's inputs.

        It is (rows, units), or (rows, places, units) if V is the mean over some places.
        """

    def write(self, graph: Graph, layer: Layer, matrices: list[Matrix], below: str) -> str:
        """Add its nodes, and name its activities."""


def form_of(kind: str) -> Form:
    return cast(Form, module_of(__package__, kind, "nlbp's ONNX"))


def forms_by_operator() -> dict[str, Form]:
    forms = []
    for kind in KINDS:
        with suppress(NlbpError):
            forms.append(form_of(kind))
    return {operator: form for form in forms for operator in form.OPERATORS}


def fields_of(model: Traced, rows: Reals, formats: Formats | None = None) -> list[Reals]:
    """Each layer's. With `formats`, weights are rounded and activities come from a table."""
    fields, below = [], rows
    if head := model.head:
        below = rows[:, head.unit] * head.scale + head.shift
    for layer, weights in zip(model.layers, model.weights, strict=True):
        held = formats.weight.decode(formats.weight.encode(weights)) if formats else weights
        fields.append(below := form_of(layer.kind).fields(layer, held, below, rows))
        if formats:
            step = 2 * formats.signal.reach / formats.table_size
            below = (np.floor(below / step) + 0.5) * step
        below = layer.curve(below) if layer.curve else below
        below = below.mean(axis=1) if below.ndim > 2 else below
    return fields
