"""What each kind of neuron takes of an FPGA."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nlbp.boards.bitstream import synthesise
from nlbp_hdl.boards.pll import Family
from nlbp_hdl.config import CoreConfig
from nlbp_hdl.core import BackpropNeuron, Neuron

_UNITS = 16


def neuron_costs(families: Sequence[Family]) -> list[dict[str, Any]]:
    """One neuron that serves 16 units, with the default formats and table."""
    rows = []
    for family in families:
        for label, neuron in (
            ("non-linear", Neuron(CoreConfig(), _UNITS)),
            ("ordinary", BackpropNeuron(CoreConfig(backprop=True), _UNITS)),
        ):
            with tempfile.TemporaryDirectory() as folder:
                resources = synthesise(neuron, family, Path(folder)).resources
            rows.append({"label": label, "family": family, **asdict(resources)})
    return rows
