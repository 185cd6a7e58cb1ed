"""An export says what network it is, so that it comes back with its curves and its scaling.

The weights are not said twice: they are the graph's constants.
"""

import json
from typing import Any

import numpy as np

from nlbp.data.curves.sampled import SampledCurve
from nlbp.runs.files import VERSION, Config
from nlbp.runs.migrations import migrated
from nlbp.runs.run import Run
from nlbp_hdl.errors import NlbpError
from nlbp_sim.backend import State
from nlbp_sim.rule import Rule

from .graph import biases_name
from .original import PRODUCER, Original


def description(run: Run) -> dict[str, Any]:
    """The run's settings stay out, since they name the user's files."""
    rule = Rule(**run.rule.narrowing)
    bare = Run(run.network, run.coding, run.state, rule, run.formats, run.floating)
    config = Config.of(bare, {})
    points = {
        layer.curve.points: curve.points.tolist()
        for layer, curve in zip(config.network.layers, run.network.curves, strict=True)
        if layer.curve and isinstance(curve, SampledCurve)
    }
    return {"config": json.loads(config.model_dump_json()), "points": points}


def described_run(original: Original) -> Run:
    try:
        about = json.loads(original.metadata[PRODUCER])
        if (version := about["config"]["version"]) > VERSION:
            raise NlbpError(f"it has version {version}, and this nlbp reads up to {VERSION}")
        config = Config.model_validate_json(json.dumps(migrated(about["config"])), strict=True)
        network = config.network.network({k: np.array(v) for k, v in about["points"].items()})
        rule = Rule(**config.rule.narrowing)
        rule.layers(network)
        tensors, weights = original.tensors(), []
        for matrix in network.topology.matrices:
            names = [biases_name(matrix)] * matrix.has_bias + [matrix.name]
            weights.append(np.vstack([tensors[name] for name in names]).T.astype(np.float64))
            if weights[-1].shape != matrix.shape or not np.isfinite(weights[-1]).all():
                raise NlbpError(f"{matrix.name} is not {matrix.shape} finite numbers")
    except (NlbpError, KeyError, TypeError, ValueError, AttributeError) as error:
        reason = str(error).partition("\n")[0]
        raise NlbpError(
            f"{original.path} is not the network that its metadata describes: {reason}"
        ) from None
    return Run(network, config.coding, State(weights), rule, config.formats, config.floating)
