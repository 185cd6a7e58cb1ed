"""The learning core, and the paper's modules of which it is made.

Two words have one meaning each here. A *slot* is one cycle's work in a pass. *Serial* describes
the stage at the adder tree's root, and its neuron and units, which take turns one by one.
"""

from ..shared.delta import CentralDifference, DeltaCircuit, ForwardDifference, halved
from ..shared.registers import saturate
from ..shared.table import Table
from .core import Core
from .neuron import BackpropNeuron, Neuron
from .synapse import Synapse

__all__ = [
    "BackpropNeuron",
    "CentralDifference",
    "Core",
    "DeltaCircuit",
    "ForwardDifference",
    "Neuron",
    "Synapse",
    "Table",
    "halved",
    "saturate",
]
