"""Weighs rare classes up by repeating their rows, which needs nothing of a back end."""

from dataclasses import replace

import numpy as np

from nlbp.settings.data import DataSettings
from nlbp.tables import TableCoding
from nlbp.tables.series import Windows
from nlbp_hdl.errors import NlbpError
from nlbp_sim.generators import key, shuffle
from nlbp_sim.patterns import Patterns

from .datasets import Dataset

#: With many rare classes, the repeats stop at this many times the rows.
_MOST_GROWTH = 8


def balanced(settings: DataSettings, data: Dataset) -> Patterns:
    """Every training row, and those of each class again until it has as many as the commonest."""
    coding, train = data.coding, data.train.patterns
    if not isinstance(coding, TableCoding) or coding.regression:
        raise NlbpError("--balance is for a table whose target is classes")
    assert train.targets is not None
    classes = coding.classes(train.targets)
    members = [np.flatnonzero(classes == each) for each in np.unique(classes)]
    level = min(max(map(len, members)), _MOST_GROWTH * len(train) // len(members))
    repeats = [
        np.resize(rows[shuffle(key(settings.seed, "balance"), len(rows))], max(level, len(rows)))
        for rows in members
    ]
    # A repeat stands beside its row, so a series stays in order.
    chosen = np.sort(np.concatenate(repeats))
    if isinstance(train, Windows):
        return replace(train, starts=train.starts[chosen], targets=train.targets[chosen])
    return train.take(chosen)
