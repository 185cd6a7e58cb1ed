"""What a user should be told about a run beyond its figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nlbp.runs.history import Record
from nlbp.runs.run import Run
from nlbp.tables.table import listed
from nlbp.training.measures import judge, measure
from nlbp.training.plan import Plan
from nlbp.training.scores import Confusion
from nlbp_hdl.formats import Reals
from nlbp_sim.backend import Backend
from nlbp_sim.compiled import FixedModel
from nlbp_sim.floating import FloatModel
from nlbp_sim.patterns import Data
from nlbp_sim.stretches import stretches

from .ranges import probe_run
from .remedies import Remedies

#: A loss this close to that of ignoring the inputs has not left the plateau.
_PLATEAU = 0.97
#: With an error below this share of the targets' variance, little is left to be learned or lost.
_FITTED = 0.02
_PROBED_PATTERNS = 100
#: A network should mend at least this share of the errors that a constant answer makes.
_LEAST_MENDED = 0.3
#: A class is rare if the commonest has this many times its rows.
_RARE = 4
#: What fixed point may cost a starting network in silence.
_QUANTISATION_LOSS, _LOSS_GAINED = 0.02, 1.1
#: A weight below this does little, whether or not it decays further.
_SMALL_WEIGHT = 1 / 32


def advise(plan: Plan, run: Run, history: list[Record], outputs: Reals) -> list[str]:
    """`outputs` are those for the training patterns."""
    if not history or not any(etas := plan.epoch(len(history)).etas):
        return []
    advice, remedies = [], Remedies.of(run.flags)
    if _ignores_inputs(run, plan.data.train, outputs):
        other = "a wider --init" if remedies.start else f"another {remedies.rate}"
        advice.append(
            "the run has stayed on the plateau, where the network ignores its inputs: "
            f"try {other}, or more --epochs"
        )
    if unsettled := history[-1].unsettled:
        advice.append(
            f"{unsettled:,} relaxations of the last epoch did not settle: "
            "if learning suffers, raise --iterations or --tolerance"
        )
    if not run.floating:
        # A falling rate is meant to end where few updates are left, so the first one is tried.
        layers = probe_run(run, plan.data.train, plan.epoch(1).etas, _PROBED_PATTERNS)
        if judge(run, plan.data.train, outputs).error < _FITTED * _variance(plan.data.train):
            layers = [replace(layer, lost_change=0.0) for layer in layers]
        advice += [line for layer in layers for line in layer.advice(remedies)]
        advice += _lost_decay(run, etas, len(plan.lessons))
    return advice


def _variance(data: Data) -> float:
    assert data.patterns.targets is not None
    return float(data.patterns.targets.var(axis=0, dtype=np.float64).sum())


def _ignores_inputs(run: Run, data: Data, outputs: Reals) -> bool:
    """Whether it does about as well as a constant answer, and hardly differs from one."""
    targets = data.patterns.targets
    assert targets is not None
    constant = np.broadcast_to(targets.mean(axis=0, dtype=np.float64), targets.shape)
    got, ignorant = judge(run, data, outputs), judge(run, data, constant)
    guessed = ignorant.accuracy or 0.0
    if (got.accuracy or 0.0) - guessed > _LEAST_MENDED * (1 - guessed):
        return False
    steady = outputs.var(axis=0).sum() < (1 - _PLATEAU) * _variance(data)
    return bool(steady and got.loss > _PLATEAU * ignorant.loss)


def _lost_decay(run: Run, etas: Sequence[float], patterns: int) -> Iterator[str]:
    """Rounding to nearest keeps a weight whose loss is below half its last bit."""
    shares = next(stretches(run.rule, etas, patterns)).shares
    if not shares or run.rule.rounding == "stochastic":
        return
    for matrix, weights in zip(run.network.topology.matrices, run.weights, strict=True):
        share, sizes = shares[matrix.layer], np.abs(weights[:, int(matrix.has_bias) :])
        least = 0.5 / run.formats.weight.one / share if share else 0.0
        # Weights that decay has already brought near zero are no sign of harm.
        if least > max(float(np.median(sizes)), _SMALL_WEIGHT):
            yield (
                f"weight decay rounds to nothing for most weights of layer {matrix.layer}, all "
                f"below {least:.2g}: raise --weight-decay, or use --rounding stochastic"
            )
            return


def weak_classes(plan: Plan, confusion: Confusion) -> Iterator[str]:
    """A high accuracy can hide that a network only ever names the commonest class."""
    counts, right = confusion.counts.sum(axis=1), np.diag(confusion.counts)
    present, rows = counts > 0, "held-out" if confusion.held_out else "training"
    if present.sum() < 2:
        return
    recalls = right / np.maximum(counts, 1)
    rare = present & (_RARE * counts <= counts.max())
    got, constant, figure = right.sum() / counts.sum(), counts.max() / counts.sum(), "accuracy"
    if plan.balanced:
        got, constant, figure = recalls[present].mean(), 1 / present.sum(), "mean recall"
    remedy = ". --balance weighs rare classes up" * bool(rare.any() and not plan.balanced)
    if got - constant < _LEAST_MENDED * (1 - constant):
        yield (
            f"the network is {'little' if got > constant else 'no'} better than always naming "
            f"the commonest class, {confusion.labels[counts.argmax()]!r}: its {rows} {figure} is "
            f"{got:.1%}, against {constant:.1%}{remedy}"
        )
    elif (missed := rare & (recalls < 0.5)).any():
        yield (
            f"the recall of {listed(np.array(confusion.labels)[missed].tolist())} is only "
            f"{right[missed].sum() / counts[missed].sum():.0%} on the {rows} rows{remedy}"
        )


def quantisation_cost(plan: Plan) -> dict[str, float | None]:
    """The starting network on the training data, before and after it is put into fixed point."""
    run = plan.run
    cost: dict[str, float | None] = {}
    models: dict[str, Backend] = {
        "float": FloatModel(run.network, run.rule),
        "fixed": FixedModel(run.network, run.rule, run.formats),
    }
    for name, model in models.items():
        model.load(run.state)
        accuracy, error, *_ = measure(run, model, plan.data.train)
        cost |= {f"{name}_accuracy": accuracy, f"{name}_error": error}
    reach = run.formats.weight.reach
    return cost | {"clipped_weights": sum(int((abs(w) > reach).sum()) for w in run.weights)}


def costly_quantisation(cost: dict[str, Any]) -> Iterator[str]:
    if cost["float_accuracy"] is None:
        harmed = (
            cost["clipped_weights"] and cost["fixed_error"] > _LOSS_GAINED * cost["float_error"]
        )
        change = "error from {float_error:.3g} to {fixed_error:.3g}"
    else:
        harmed = cost["float_accuracy"] - cost["fixed_accuracy"] > _QUANTISATION_LOSS
        change = "accuracy from {float_accuracy:.1%} to {fixed_accuracy:.1%}"
    if harmed:
        yield (
            f"fixed point takes the starting network's {change.format(**cost)}, "
            f"with {cost['clipped_weights']:,} weights clipped"
        )
