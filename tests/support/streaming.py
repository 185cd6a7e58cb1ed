"""Random streams: a job, a mask, changes of rate, and any division into pieces."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from nlbp_sim.golden import GoldenModel
from nlbp_sim.patterns import Text
from support.cases import Case


def piece(data, rows):
    """Of text, the letters keep the windows that they have in the whole."""
    if not isinstance(data, Text):
        return data.take(rows)
    parts = "letters", "starts", "phonemes", "stresses"
    text = replace(data, **{name: getattr(data, name)[rows] for name in parts})
    vars(text)["windows"] = data.windows[rows]
    return text


def decaying(case, seed):
    """Half the cases that may have weight decay get some, in spans of a few patterns."""
    if case.rule.late or seed % 2:
        return case
    return replace(case, rule=replace(case.rule, weight_decay=0.02))


def streamed(case, backend, division, passes=3):
    """All that a back end shows of the case's patterns as a stream. `division` seeds the cuts."""
    script = np.random.default_rng([case.seed, 4])
    rows = np.tile(np.arange(len(case.data)), passes)
    learns = script.random(len(rows)) < script.choice([0.3, 0.8, 1])
    new_rates, reading, predicting = script.integers(len(rows), size=3)
    cuts = {0, len(rows), new_rates, reading, predicting}
    if division is not None:
        random = np.random.default_rng(division)
        cuts |= set(np.flatnonzero(random.random(len(rows)) < random.choice([0.2, 0.5, 1])))

    def state():
        now = backend.state()
        return [array.tolist() for array in now.weights + (now.velocities or [])]

    backend.draw(case.seed, [case.bound] * len(case.network.topology))
    if case.start:
        backend.load(case.start)
    stream, seen = backend.stream(case.epochs[0].etas), {"predictions": []}
    for start, end in pairwise(sorted(cuts)):
        if start == new_rates:
            stream.set_rates(case.epochs[1].etas)
        if start == reading:
            seen["weights midway"] = state()
        if start == predicting:
            seen["outputs midway"] = backend.outputs(case.data).tolist()
        seen["predictions"] += stream.learn(
            piece(case.data, rows[start:end]), learns[start:end]
        ).tolist()
    return seen | {"weights": state(), "report": stream.report()}


class Streamed(Case):
    """A case that runs as a stream: whole on the golden model, and in pieces on any other."""

    def run(self, backend):
        return streamed(self, backend, None if isinstance(backend, GoldenModel) else self.seed)
