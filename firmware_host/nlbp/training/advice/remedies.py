"""The flags that advice may name: only those that the run's own command would take."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Remedies(NamedTuple):
    rate: str
    #: None where there is only one epoch.
    length: str | None
    smaller_nudge: str
    #: None where the starting weights and the shape come from --from.
    start: str | None
    width: str | None
    #: None where a board's core fixes the formats.
    bits: str | None
    rounding: str | None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Remedies":
        """From a run's settings, with those that were chosen for it."""
        fresh = not settings.get("from_")
        fixed = settings.get("board") or settings.get("backend") == "board"
        nearest = settings.get("rounding") != "stochastic"
        may_round = nearest and not fixed and settings.get("engine") != "pipeline"
        return cls(
            rate="--layer-eta" if settings.get("layer_eta") else "--eta",
            length="--epochs" if settings.get("epochs", 0) > 1 else None,
            smaller_nudge="raise --alpha" if settings.get("alpha") else "lower --lambda",
            start="--init" if fresh else None,
            width="--hidden" if fresh else None,
            bits=None if fixed else "--weight-bits",
            rounding="--rounding stochastic" if may_round else None,
        )


def either(*flags: str | None) -> str:
    return " or ".join(filter(None, flags))
