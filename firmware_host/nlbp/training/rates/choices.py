"""Fills in the flags that a user left out, so that a run can state them and resume with them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from operator import truediv
from typing import Any, NamedTuple

from nlbp.runs.run import Run
from nlbp.settings.fields import flag
from nlbp.settings.groups import Schedule
from nlbp_sim.patterns import Data
from nlbp_sim.rule import listed

from .rules import START, Job, choose_lambda, choose_layers, held_rates

log = logging.getLogger(__name__)

#: A rate of so many times the steady one draws a warning.
_RISKY = 1.25
#: For a run that was made by hand, and so has no rates: η, and the η × delay that it bears.
_PLAIN_ETA, _PLAIN_STEADY = 0.05, 3.3


class Rated(NamedTuple):
    run: Run
    schedule: Schedule


def with_rates(
    run: Run, schedule: Schedule, lessons: Data, in_order: bool, lambda_: float | None
) -> Rated:
    """`run` has its delays and formats. `lambda_` is the user's."""
    job = Job.of(run, lessons, max(schedule.epochs, 1), in_order)
    layers, network = choose_layers(job), run.network
    chosen: dict[str, Any] = {}
    if schedule.eta is None and not schedule.layer_eta:
        first = held_rates(run, [layer.first for layer in layers], lambda_)
        last = held_rates(run, [layer.last for layer in layers], lambda_)
        if run.rule.alpha:
            # α ties λ to the rate, so the layers share one η, as in the paper.
            for name, rates in ("eta", first), ("eta_final", last):
                chosen[name] = _short(min(map(truediv, rates, network.per_layer(1))))
        else:
            if schedule.eta_final:
                last = list(network.per_layer(schedule.eta_final))
            chosen = {"layer_eta": [*map(_short, first)], "layer_eta_final": [*map(_short, last)]}
        if not run.weights:
            chosen["init"] = [_short(layer.start) for layer in layers]
    chosen = {name: value for name, value in chosen.items() if not schedule.given(name)}
    schedule = schedule.completed(chosen)
    firsts, lasts = schedule.etas(network, 1), schedule.last_etas(network)
    if lambda_ is None and not run.rule.alpha and run.rule.kind == "nlbp":
        chosen["lambda_"] = choose_lambda(job, firsts, lasts)
        run = replace(run, rule=replace(run.rule, lambda_=chosen["lambda_"]))
    # Rates that a run was trained with are its own affair, at the delays that it had.
    delays = run.rule.delays or [0] * len(layers)
    steady = [
        max(_short(layer.steady), rate * delay)
        for layer, rate, delay in zip(layers, lasts, delays, strict=True)
    ]
    return Rated(replace(run, chosen=run.chosen | chosen, steady=tuple(steady)), schedule)


def _short(value: float) -> float:
    """Two digits can be typed, and do not depend on a processor's rounding."""
    return float(f"{value:.2g}")


def as_flags(chosen: Mapping[str, Any]) -> str:
    """As the command line spells them."""
    lists = {name: each if isinstance(each, list) else [each] for name, each in chosen.items()}
    return " ".join(f"{flag(name)} {','.join(map(str, each))}" for name, each in lists.items())


def bounds_of(run: Run, schedule: Schedule) -> tuple[float, ...]:
    """Each layer's starting weights are uniform in ± this."""
    init = schedule.init or run.network.per_layer(START)
    return init * len(run.network.layers) if len(init) == 1 else init


def rates_of(run: Run) -> tuple[float, ...]:
    """The layers' rates in a run's last epoch, or lower ones if it now has longer delays."""
    flags: dict[str, Any] = {"eta": _PLAIN_ETA, "epochs": 1}
    if stored := run.flags:
        flags = {name: stored[name] for name in Schedule.model_fields if name in stored}
    rates = Schedule(**flags).last_etas(run.network)
    steady = _steady_rates(run)
    lowered = zip(rates, steady, held_rates(run, steady, run.rule.lambda_), strict=True)
    # The division by a delay must not cost a rate its last bit.
    return tuple(rate if rate <= most * (1 + 1e-9) else held for rate, most, held in lowered)


def rates_for(run: Run, given: Sequence[float] | None) -> tuple[float, ...]:
    """Those with which it goes on in a stream or an export."""
    steady = _steady_rates(run)
    if given and any(rate > _RISKY * most for rate, most in zip(given, steady, strict=False)):
        log.warning(
            "with --delay %s these rates may diverge: keep them below %s",
            *(listed(run.rule.delays), ",".join(f"{most:.2g}" for most in steady)),
        )
    return tuple(given) if given else rates_of(run)


def _steady_rates(run: Run) -> tuple[float, ...]:
    """About the highest that its delays bear."""
    network, delays = run.network, run.rule.delays
    steady = run.steady or network.per_layer(inf if network.output else _PLAIN_STEADY)
    if not delays:
        return (inf,) * len(steady)
    return tuple(product / delay for product, delay in zip(steady, delays, strict=True))
