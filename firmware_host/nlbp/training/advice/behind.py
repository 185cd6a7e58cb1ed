"""Why a regression has ended well behind the linear fit."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nlbp.tables import TableCoding
from nlbp.tables.series import Windows
from nlbp.training.plan import Plan
from nlbp.training.rates.rules import narrowest

#: Well behind is so many times the fit's RMSE, and further by this share of the targets' spread.
_TIMES, _LEAST_GAP = 1.25, 0.01
#: Of the training targets' range: held-out ones that are further out than this lie beyond it.
_MARGIN = 0.02
#: A line that leaves less of the targets' spread is finer than a table's steps.
_NEARLY_EXACT, _NEAR = 0.03, 0.15


def behind_linear(plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
    part, rows = ("test", "held-out") if plan.data.test else ("train", "training")
    ours, linear = summary[f"{part}_rmse"], summary[f"linear_{part}_rmse"]
    inputs, *_, outputs = plan.run.network.sizes
    # The linear fit has no bottleneck, and so is no measure for an autoencoder.
    if linear is None or narrowest(plan.run.network) < min(inputs, outputs):
        return
    coding, targets = plan.data.coding, plan.data.train.patterns.targets
    assert isinstance(coding, TableCoding) and targets is not None
    scales = [target.scale for target in coding.quantities]
    spread = float(np.sqrt(np.mean((targets.std(axis=0) / scales) ** 2)))
    if ours > max(_TIMES * linear, linear + _LEAST_GAP * spread):
        yield (
            f"the network's {rows} RMSE of {ours:.3g} is well behind the linear fit's "
            f"{linear:.3g}: {_cause(plan, summary, spread)}"
        )


def _cause(plan: Plan, summary: Mapping[str, Any], spread: float) -> str:
    network, ours, linear = plan.run.network, summary["train_rmse"], summary["linear_train_rmse"]
    straight = len(network.layers) == 1 or network.skip
    line = "--hidden 0" if plan.run.weights else "--hidden 0 or --skip"
    if isinstance(plan.lessons, Windows) and (beyond := _share_beyond(plan)):
        remedy = "" if straight else f"A curve levels off there, and a line goes on: try {line}. "
        return (
            f"{beyond:.0%} of the held-out targets lie beyond the training rows' range, as in a "
            f"trend. {remedy}The changes from row to row may be the better thing to learn"
        )
    if plan.data.test and ours <= _TIMES * linear:
        return (
            "it does as well on the training rows, so it has learned what holds only there. "
            "Try --patience, --weight-decay or fewer --hidden units"
        )
    if linear < _NEARLY_EXACT * spread and ours < _NEAR * spread and not straight:
        return f"the data is almost exactly linear, and a curve only comes near a line. Try {line}"
    remedies = ["more --epochs"]
    if isinstance(plan.lessons, Windows) and not plan.shuffled:
        remedies.append("--shuffle")
    if max(plan.run.rule.delays, default=0) > 2 * len(network.layers):
        remedies.append("a shorter --delay")
    if "layer_eta" not in plan.run.chosen:
        remedies.insert(0, "the default rates")
    return f"it has not fitted the training rows either. Try {' or '.join(remedies)}"


def _share_beyond(plan: Plan) -> float:
    """Of the held-out patterns, if they are enough to matter."""
    if plan.data.test is None:
        return 0.0
    seen, held = plan.data.train.patterns.targets, plan.data.test.patterns.targets
    assert seen is not None and held is not None
    low, high = seen.min(axis=0), seen.max(axis=0)
    margin = _MARGIN * (high - low)
    share = float(((held < low - margin) | (held > high + margin)).any(axis=1).mean())
    return share if share > 2 * _MARGIN else 0.0
