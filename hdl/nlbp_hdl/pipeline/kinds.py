"""The synapse of each kind of layer. It states its own cost and its `SweepAllowance`."""

from typing import Any

from ..layers import module_of
from .layer_config import LayerConfig
from .one_hot import OneHotSynapse
from .queued import QueuedSynapse
from .skip import SkipSynapse


def synapse_of(layer: LayerConfig) -> Any:
    if layer.gather:
        return QueuedSynapse
    own = module_of(__package__, layer.described.kind, "the pipeline").SYNAPSE
    return SkipSynapse if layer.skip else OneHotSynapse if layer.alphabet else own
