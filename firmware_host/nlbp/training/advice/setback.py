"""A run that ends worse than it began, and a rate that would have served better."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nlbp.settings.fields import flag
from nlbp.settings.groups import Schedule
from nlbp.tables.series import Windows
from nlbp.training.measures import Measures, measure
from nlbp.training.pieces import InPieces
from nlbp.training.plan import Plan, check_rates
from nlbp_hdl.errors import NlbpError
from nlbp_sim.backend import StreamingBackend
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import FloatModel
from nlbp_sim.patterns import Data

#: Smaller changes for the worse are the noise of online learning.
_ACCURACY_LOST, _LOSS_GAINED = 0.005, 1.1
_SHARES = 0.1, 0.01, 0.001
#: Weight updates that a trial of a rate may take, which bounds its time.
_MOST_UPDATES = 300_000_000


def setback(plan: Plan, end: Measures, epochs: int) -> Iterator[str]:
    """`end` measures the final weights on what they were to learn."""
    start = trial(plan, 0, plan.lessons)
    if not (change := _worsening(plan, start, end)):
        return
    remedy = ". Try fewer --epochs" * (epochs > 1)
    products = sum(layer.products for layer in plan.run.network.layers)
    for share in _SHARES:
        rates = _lower_rates(plan.schedule, share)
        gentler = replace(plan, schedule=plan.schedule.completed(rates))
        try:
            check_rates(gentler)
        except NlbpError:
            break  # it rounds to zero
        flags = " ".join(f"{flag(name)} {value}" for name, value in rates.items())
        remedy = f". Try a lower rate, such as {flags}"
        if epochs * len(plan.lessons) * products > _MOST_UPDATES:
            break
        if not _worsening(plan, start, trial(gentler, epochs, plan.lessons)):
            break
    yield f"the run ended worse than it began: its training {change}{remedy}"


def _worsening(plan: Plan, start: Measures, end: Measures) -> str | None:
    gained = not end.loss <= _LOSS_GAINED * start.loss
    if start.accuracy is None or end.accuracy is None:
        return f"loss went from {start.loss:.3g} to {end.loss:.3g}" if gained else None
    # Weights that were drawn at random have an accuracy only by chance.
    if start.accuracy - end.accuracy > _ACCURACY_LOST + 1e-9 and (gained or plan.run.weights):
        return f"accuracy went from {start.accuracy:.1%} to {end.accuracy:.1%}"
    return None


def _lower_rates(schedule: Schedule, share: float) -> dict[str, str]:
    """As the command line spells them."""
    names = "eta", "eta_final", "layer_eta", "layer_eta_final"
    rates = {name: np.ravel(each) for name in names if (each := getattr(schedule, name))}
    return {name: ",".join(f"{share * x:.2g}" for x in each) for name, each in rates.items()}


def trial(plan: Plan, epochs: int, data: Data) -> Measures:
    """On a model of the host's, whose weights are then thrown away."""
    run = plan.run
    model: StreamingBackend = (
        FloatModel(run.network, run.rule, run.analog)
        if run.floating
        else FixedModel(run.network, run.rule, run.formats)
    )
    if isinstance(plan.lessons, Windows):
        model = InPieces(model, run.rule, plan.shuffled)
    plan.start(model)
    list(model.train(plan.lessons, [plan.epoch(number + 1) for number in range(epochs)]))
    return measure(run, model, data)
