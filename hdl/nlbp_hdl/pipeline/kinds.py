"""The synapse of each kind of layer. It states its own cost and its `SweepAllowance`."""

from ..errors import NlbpError
from ..layers import Dense
from .config import LayerConfig
from .dense import DenseSynapse
from .one_hot import OneHotSynapse
from .skip import SkipSynapse
from .synapse import SweptSynapse

SYNAPSES: dict[str, type[SweptSynapse]] = {Dense.kind: DenseSynapse}


def synapse_of(layer: LayerConfig) -> type[SweptSynapse | SkipSynapse]:
    if layer.described.kind not in SYNAPSES:
        raise NlbpError(f"the pipeline has no {layer.described.kind} layer")
    if layer.skip:
        return SkipSynapse
    return OneHotSynapse if layer.alphabet else SYNAPSES[layer.described.kind]
