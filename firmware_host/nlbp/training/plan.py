"""From settings to the network, the rule and the rates of a run."""

import logging
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import numpy as np

from nlbp.backends import Hardware
from nlbp.driver.feeds import inputs_of
from nlbp.rules import rule_fields
from nlbp.runs.curves import SampledCurve
from nlbp.runs.files import digest, load_run
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_sim.backend import Backend, Epoch, State
from nlbp_sim.curves import Curve
from nlbp_sim.floating import Analog
from nlbp_sim.network import Network
from nlbp_sim.patterns import Data
from nlbp_sim.quantise import Quantiser
from nlbp_sim.rule import Rule
from nlbp_sim.stretches import stretches

from .activation import choose_curve
from .balance import balanced
from .data_settings import DataSettings
from .datasets import Dataset, load_dataset
from .fields import flag
from .groups import (
    FIRST_ETA,
    LAST_ETA,
    AnalogSettings,
    CurveSettings,
    Group,
    NetworkSettings,
    RuleSettings,
    Schedule,
)
from .settings import Settings

log = logging.getLogger(__name__)

HIDDEN = (80,)
#: Starting weights are uniform in ± this / √n.
START = 0.5
#: Late updates overshoot. The equaliser diverges once η times its longest delay nears twice this.
_ETA_TIMES_DELAY = 3.3


def _etas(schedule: Schedule, network: Network, epoch: int) -> tuple[float, ...]:
    return schedule.layer_eta or network.per_layer(schedule.eta_in(epoch))


def rates_of(run: Run) -> tuple[float, ...]:
    """The layers' rates in a run's last epoch."""
    schedule = Schedule(**{n: run.settings[n] for n in Schedule.model_fields if n in run.settings})
    return _etas(_for_delays(schedule, run), run.network, max(1, schedule.epochs))


def steady_eta(run: Run) -> float:
    """About the highest η that late updates bear. Only a linear output's error has no bound."""
    late = run.rule.delays and not run.network.output
    return _ETA_TIMES_DELAY / run.rule.delays[0] if late else inf


def _for_delays(schedule: Schedule, run: Run) -> Schedule:
    """Where no rate was given, long delays lower the usual ones."""
    share = steady_eta(run) / FIRST_ETA
    if schedule.eta is not None or schedule.layer_eta or share >= 1:
        return schedule
    rates = {"eta": share * FIRST_ETA, "eta_final": schedule.eta_final or share * LAST_ETA}
    return schedule.model_copy(update=rates)


@dataclass(frozen=True)
class Plan:
    """What a run learns, and at what rates, on whichever back end."""

    #: Its state is that of --from, or empty.
    run: Run
    data: Dataset
    #: The patterns of an epoch: the training ones, with repeats under --balance.
    lessons: Data
    schedule: Schedule
    #: The bound of every starting weight, if --init gave one.
    init: float | None
    #: Whether a series' windows are learned in random order.
    shuffled: bool
    balanced: bool

    def epoch(self, number: int, share: float = 1.0) -> Epoch:
        etas = _etas(self.schedule, self.run.network, number)
        return Epoch(self.schedule.seed, self.run.epochs + number, (*(share * x for x in etas),))

    def start(self, backend: Backend) -> None:
        network, init = self.run.network, self.init
        if self.run.weights:
            backend.load(self.run.state)
        elif init is None:
            backend.draw(self.schedule.seed, network.per_layer(START))
        else:
            backend.draw(self.schedule.seed, [init] * network.topology.layers)

    @property
    def digests(self) -> dict[str, str]:
        curve = self.run.network.activation
        return {
            "data": self.data.digest,
            "curve": digest(curve.points if isinstance(curve, SampledCurve) else None),
            "starting weights": digest(*self.run.weights),
        }


def make_plan(settings: Settings, hardware: Hardware, data: Dataset | None = None) -> Plan:
    """`data` replaces what the settings name."""
    source, shape = settings.only(DataSettings), settings.only(NetworkSettings)
    curve = settings.only(CurveSettings)
    bits = {"weight_bits": settings.weight_bits, "table_size": settings.table_size}
    floating = settings.backend == "float"
    if shape.from_ is None:
        run, data = _fresh(shape, choose_curve(curve), source, data)
    elif shape.imports:
        from .adopt import adopt

        run, data = adopt(shape.from_, source, hardware.formats(Formats(), **bits), floating)
    else:
        run = load_run(shape.from_)
        if run.rule.own and not settings.given("rule"):
            log.warning(
                "%s learned by the rule %s, and with no --rule it goes on by the built-in one",
                *(shape.from_, run.rule.own),
            )
        data = data or load_dataset(
            source, run.network.output or run.network.activation, run.coding, run
        )
    if shape.from_:
        _check_agrees(shape, curve, run.network)
    lessons = balanced(source, data) if source.balance else data.train
    network = replace(run.network, **_given(shape, "iterations", "tolerance"))
    run = replace(
        run,
        network=network,
        rule=make_rule(settings.only(RuleSettings), len(lessons)),
        formats=hardware.formats(run.formats, **bits),
        floating=floating,
        analog=_analog(settings.only(AnalogSettings)),
        settings=settings.record(),
        folder=None,
    )
    levels = settings.error_levels
    if levels and len(levels) == 1:
        levels *= network.topology.layers
    rule = hardware.settle(run, inputs_of(data.train), settings.delay, levels, len(lessons))
    run = replace(run, rule=rule)
    schedule = _for_delays(settings.only(Schedule), run)
    plan = Plan(run, data, lessons, schedule, shape.init, source.shuffle, source.balance)
    check_rates(plan)
    if settings.patience and data.test is None:
        raise NlbpError("--patience watches the held-out loss, so it needs --test")
    return plan


def make_rule(settings: RuleSettings, patterns: int) -> Rule:
    alpha = settings.alpha
    return Rule(
        **rule_fields(settings.rule),
        cost=settings.cost,
        nudge=settings.nudge,
        alpha=alpha[0] if alpha and len(alpha) == 1 else alpha,
        momentum=settings.momentum,
        batch=patterns if settings.batch == "all" else min(settings.batch, patterns),
        rounding=settings.rounding,
        weight_decay=settings.weight_decay,
        **_given(settings, "lambda_"),
    )


def _given(settings: Group, *names: str) -> dict:
    return {name: value for name in names if (value := getattr(settings, name)) is not None}


def _fresh(
    settings: NetworkSettings, curve: Curve, source: DataSettings, data: Dataset | None
) -> tuple[Run, Dataset]:
    data = data or load_dataset(source, curve)
    hidden = HIDDEN if settings.hidden is None else settings.hidden
    linear = isinstance(data.coding, TableCoding) and data.coding.regression
    sizes = data.coding.inputs, *hidden, data.coding.output_count
    network = Network(sizes, curve, None if linear else curve, settings.recurrent)
    return Run(network, data.coding, State([]), formats=Formats()), data


def _check_agrees(settings: NetworkSettings, wanted: CurveSettings, network: Network) -> None:
    if isinstance(wanted.activation, Path):
        # The file is compared as that run took it.
        mapped = isinstance(network.activation, SampledCurve) and network.activation.mapping
        wanted = wanted.replace(activation_mapping="on" if mapped else "off")
    curve = choose_curve(wanted)
    differs = {
        "hidden": settings.hidden not in (None, network.sizes[1:-1]),
        "recurrent": settings.recurrent and not network.recurrent,
        "activation": wanted.activation is not None
        and not np.array_equal(curve(curve.knots), network.activation(curve.knots)),
    }
    for name in filter(differs.get, differs):
        raise NlbpError(
            f"{flag(name)} disagrees with {settings.from_}, which is a {network.topology} network "
            f"of {network.activation.name} units: leave the flag out"
        )


def _analog(settings: AnalogSettings) -> Analog | None:
    if settings.analog is None:
        return None
    pairs = settings.analog == "pairs"
    mismatch = settings.mismatch if settings.mismatch is not None else 0.01 if pairs else 0.001
    return Analog(
        settings.analog,
        gain=mismatch * pairs if settings.gain_error is None else settings.gain_error,
        offset=mismatch * pairs if settings.offset_error is None else settings.offset_error,
        sampling=mismatch * (not pairs),
        noise=settings.noise or 0.0,
        compensated=settings.compensate,
        seed=settings.seed,
    )


def check_rates(plan: Plan) -> None:
    """Refuse now what the last epoch would refuse."""
    run, layer_eta = plan.run, plan.schedule.layer_eta
    layers = run.network.topology.layers
    if layer_eta and len(layer_eta) != layers:
        raise NlbpError(f"--layer-eta has {len(layer_eta)} rates for {layers} layers")
    quantiser = Quantiser(run.network, run.rule, run.formats)
    for number in 1, max(1, plan.schedule.epochs):
        etas = plan.epoch(number).etas
        run.rule.lambdas(etas)
        list(stretches(run.rule, etas, len(plan.lessons)))
        if not run.floating:
            quantiser.stretches(etas, len(plan.lessons))
