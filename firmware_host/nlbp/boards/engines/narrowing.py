"""Which weights and activities `--narrow` narrows."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nlbp_hdl.curves import Curve
from nlbp_hdl.layers import Dense
from nlbp_hdl.pipeline.planner import PerLayer
from nlbp_sim.network import Network
from nlbp_sim.rule import Rule

log = logging.getLogger(__name__)

#: Both have steps of ⅛. A one-hot row's few weights make a whole field, so they need more range.
_ONE_HOT_BITS, _HIDDEN_BITS = 7, 5
_ACTIVITY_BITS = 2


def narrow_bits(network: Network, alphabet: int) -> tuple[PerLayer, PerLayer]:
    """Forward bits and activity bits that buy speed and still learn. Text has an `alphabet`."""
    # A quantity needs so many bits that a multiplier is the cheaper way.
    suited = [network.output is not None and isinstance(it, Dense) for it in network.layers]
    activity = [
        _ACTIVITY_BITS * (own and above and _like_tanh(layer.curve))
        for layer, own, above in zip(network.layers, suited, suited[1:], strict=False)
    ]
    # A first layer of numbers needs its multipliers anyway.
    first = _ONE_HOT_BITS * bool(alphabet and suited[0])
    return (first, *(_HIDDEN_BITS * bool(bits) for bits in activity)), tuple(activity)


def _like_tanh(curve: Curve | None) -> bool:
    """Whether it runs from about −1 to about 1, as narrow activities do."""
    return curve is not None and np.allclose([curve.low, curve.high], [-1, 1], atol=0.25)


def with_bits(
    rule: Rule,
    network: Network,
    alphabet: int,
    narrow: bool = False,
    forward_bits: Sequence[int] | None = None,
    activity_bits: Sequence[int] | None = None,
) -> Rule:
    """As the flags ask. What they leave out stays the rule's own, and else `narrow` chooses it."""
    forward, activity = rule.forward_bits, rule.activity_bits
    if narrow and not rule.narrow:
        forward, activity = narrow_bits(network, alphabet)
    layers = len(network.layers)
    rule = replace(
        rule,
        forward_bits=_for_each(forward_bits, layers) or forward,
        activity_bits=_for_each(activity_bits, max(layers - 1, 1)) or activity,
    )
    rule.late_layers(network.topology)
    if narrow and not rule.narrow:
        log.warning(
            "--narrow leaves this network as it is: narrow activities suit classes, and dense "
            "layers whose V runs from −1 to 1. --forward-bits and --activity-bits narrow any other"
        )
    return rule


def _for_each(given: Sequence[int] | None, count: int) -> PerLayer:
    values = tuple(given or ())
    return values * count if len(values) == 1 else values
