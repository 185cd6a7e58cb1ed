"""Cuts an epoch into stretches: where the batch size changes, and where the weights decay."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from nlbp_hdl.errors import NlbpError

from .rule import Rule

#: The decay that is gathered before it is applied. One step's would round to nothing, and a whole
#: epoch's could wipe out what was learned.
MOST_SHARE = 1 / 64


class Piece(NamedTuple):
    """Where some patterns lie in a longer epoch. Pieces hold whole batches, except the last."""

    start: int
    #: The whole epoch's patterns.
    whole: int


class Stretch(NamedTuple):
    patterns: int
    batch: int
    #: Per layer, the share that its weights lose before the first pattern. Empty means none.
    shares: tuple[float, ...] = ()


def stretches(
    rule: Rule, etas: Sequence[float], patterns: int, piece: Piece | None = None
) -> Iterator[Stretch]:
    """An epoch decays at the same places and by the same shares, whole or in pieces."""
    losses = [eta * rule.weight_decay for eta in etas]
    if not (any(losses) and patterns):
        yield from (Stretch(*part) for part in rule.batches(patterns))
        return
    if max(losses) >= 1:
        raise NlbpError(
            f"a weight decay of {rule.weight_decay:g} at a layer's rate of {max(etas):.3g} would "
            "take the whole weight in one step: lower it"
        )
    at, whole = piece or Piece(0, patterns)
    end, steps = at + patterns, ceil(whole / rule.batch)
    longest = max(1, int(min(steps, MOST_SHARE / max(losses))))
    # Spans of like length leave no last one whose share is too small to count.
    span = ceil(steps / ceil(steps / longest))
    while at < end:
        into = at % (span * rule.batch)
        length = min(span * rule.batch - into, end - at)
        ahead = min(span, steps - at // rule.batch)
        shares = () if into else tuple(1 - (1 - loss) ** ahead for loss in losses)
        for count, batch in rule.batches(length):
            yield Stretch(count, batch, shares)
            shares = ()
        at += length
