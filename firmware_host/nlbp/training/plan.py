"""From settings to the network, the rule and the rates of a run."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nlbp.backends import Hardware
from nlbp.driver.feeds import inputs_of
from nlbp.runs.curves import SampledCurve
from nlbp.runs.files import digest, load_run
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Formats
from nlbp_sim.backend import Backend, Epoch, State
from nlbp_sim.floating import Analog
from nlbp_sim.network import Network
from nlbp_sim.patterns import Data
from nlbp_sim.quantise import Quantiser
from nlbp_sim.rule import Rule
from nlbp_sim.stretches import stretches

from .activation import choose_curve
from .balance import balanced
from .datasets import Dataset, load_dataset
from .settings import Settings, flag

HIDDEN = (80,)
FIRST_ETA, LAST_ETA = 0.25, 0.05
#: Starting weights are uniform in ± this / √n.
START = 0.5


def scheduled_eta(settings: Settings, epoch: int) -> float:
    """The rate of epoch 1, 2, …: η, or the largest of the layers' own."""
    if settings.layer_eta:
        return max(settings.layer_eta)
    first, last = settings.eta, settings.eta_final
    if first is None:
        # Momentum μ multiplies every step by 1 / (1 − μ) in the end.
        first = FIRST_ETA * (1 - settings.momentum)
        last = last or LAST_ETA * (1 - settings.momentum)
    if not last:
        return first
    return first * (last / first) ** ((epoch - 1) / max(1, settings.epochs - 1))


def _etas(settings: Settings, network: Network, epoch: int) -> tuple[float, ...]:
    return settings.layer_eta or network.per_layer(scheduled_eta(settings, epoch))


def rates_of(run: Run) -> tuple[float, ...]:
    """The layers' rates in a run's last epoch."""
    names = "eta", "eta_final", "layer_eta", "momentum", "epochs"
    settings = Settings(**{name: run.settings[name] for name in names if name in run.settings})
    return _etas(settings, run.network, max(1, settings.epochs))


@dataclass(frozen=True)
class Plan:
    settings: Settings
    #: Its state is that of --from, or empty.
    run: Run
    data: Dataset
    #: The patterns of an epoch: the training ones, with repeats under --balance.
    lessons: Data

    def epoch(self, number: int, share: float = 1.0) -> Epoch:
        etas = _etas(self.settings, self.run.network, number)
        return Epoch(self.settings.seed, self.run.epochs + number, (*(share * x for x in etas),))

    def start(self, backend: Backend) -> None:
        network, init = self.run.network, self.settings.init
        if self.run.weights:
            backend.load(self.run.state)
        elif init is None:
            backend.draw(self.settings.seed, network.per_layer(START))
        else:
            backend.draw(self.settings.seed, [init] * network.topology.layers)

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
    bits = {"weight_bits": settings.weight_bits, "table_size": settings.table_size}
    if settings.from_ is None:
        run, data = _fresh(settings, data)
    elif settings.imports:
        from nlbp.exchange.adopt import adopt

        run, data = adopt(settings, hardware.formats(Formats(), **bits))
    else:
        run = load_run(settings.from_)
        data = data or load_dataset(
            settings, run.network.output or run.network.activation, run.coding
        )
    if settings.from_:
        _check_agrees(settings, run.network)
    lessons = balanced(settings, data) if settings.balance else data.train
    network = replace(run.network, **_given(settings, "iterations", "tolerance"))
    run = replace(
        run,
        network=network,
        rule=make_rule(settings, len(lessons)),
        formats=hardware.formats(run.formats, **bits),
        floating=settings.backend == "float",
        analog=_analog(settings),
        settings=settings.record(),
        folder=None,
    )
    levels = settings.error_levels
    if levels and len(levels) == 1:
        levels *= network.topology.layers
    run = replace(run, rule=hardware.settle(run, inputs_of(data.train), settings.delay, levels))
    plan = Plan(settings, run, data, lessons)
    check_rates(plan)
    if settings.patience and data.test is None:
        raise NlbpError("--patience watches the held-out loss, so it needs --test")
    return plan


def make_rule(settings: Settings, patterns: int) -> Rule:
    alpha = settings.alpha
    return Rule(
        settings.rule,
        settings.cost,
        settings.nudge,
        alpha=alpha[0] if alpha and len(alpha) == 1 else alpha,
        momentum=settings.momentum,
        batch=patterns if settings.batch == "all" else min(settings.batch, patterns),
        rounding=settings.rounding,
        weight_decay=settings.weight_decay,
        **_given(settings, "lambda_"),
    )


def _given(settings: Settings, *names: str) -> dict:
    return {name: value for name in names if (value := getattr(settings, name)) is not None}


def _fresh(settings: Settings, data: Dataset | None) -> tuple[Run, Dataset]:
    curve = choose_curve(settings)
    data = data or load_dataset(settings, curve)
    hidden = HIDDEN if settings.hidden is None else settings.hidden
    linear = isinstance(data.coding, TableCoding) and data.coding.regression
    sizes = data.coding.inputs, *hidden, data.coding.output_count
    network = Network(sizes, curve, None if linear else curve, settings.recurrent)
    return Run(network, data.coding, State([]), formats=Formats()), data


def _check_agrees(settings: Settings, network: Network) -> None:
    if isinstance(settings.activation, Path):
        # The file is compared as that run took it.
        mapped = isinstance(network.activation, SampledCurve) and network.activation.mapping
        settings = settings.replace(activation_mapping="on" if mapped else "off")
    curve = choose_curve(settings)
    differs = {
        "hidden": settings.hidden not in (None, network.sizes[1:-1]),
        "recurrent": settings.recurrent and not network.recurrent,
        "activation": settings.activation is not None
        and not np.array_equal(curve(curve.knots), network.activation(curve.knots)),
    }
    for name in filter(differs.get, differs):
        raise NlbpError(
            f"{flag(name)} disagrees with {settings.from_}, which is a {network.topology} network "
            f"of {network.activation.name} units: leave the flag out"
        )


def _analog(settings: Settings) -> Analog | None:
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
    run, layer_eta = plan.run, plan.settings.layer_eta
    layers = run.network.topology.layers
    if layer_eta and len(layer_eta) != layers:
        raise NlbpError(f"--layer-eta has {len(layer_eta)} rates for {layers} layers")
    quantiser = Quantiser(run.network, run.rule, run.formats)
    for number in 1, max(1, plan.settings.epochs):
        etas = plan.epoch(number).etas
        run.rule.lambdas(etas)
        list(stretches(run.rule, etas, len(plan.lessons)))
        if not run.floating:
            quantiser.stretches(etas, len(plan.lessons))
