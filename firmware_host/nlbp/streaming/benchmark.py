"""How much of its usual rate `fixed` keeps when it is fed in pieces.

python -m nlbp.streaming.benchmark [--piece N] [--patterns N] [--rounds N]
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from nlbp.data.words.coding import Coding
from nlbp.data.words.lexicon import embedded_lexicon
from nlbp.tables import TableCoding, table_from_arrays
from nlbp.training.session import train
from nlbp_hdl.formats import Formats
from nlbp_sim import Epoch, Network, Rule
from nlbp_sim.compiled import FixedModel
from nlbp_sim.patterns import Data

from .opening import open_stream

#: Each side does the same patterns, from the same weights.
Sides = tuple[Callable[[], Any], Callable[[], Any]]
_ETA = 0.05
_LATE = Rule(delays=(10, 4), error_levels=(0, 4))


def _epoch(model: FixedModel, data: Data) -> Callable[[], Any]:
    """The usual rate: one shuffled epoch of patterns that are coded already."""
    start, epoch = model.state(), Epoch(0, 1, model.network.per_layer(_ETA))

    def learn() -> None:
        model.load(start)
        list(model.train(data, [epoch]))

    return learn


def table(inputs: int, hidden: int, outputs: int, window: int, late: bool, cuts: range) -> Sides:
    """Through `open_stream`, so scaling, the delay line and the predictions' units all count."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(cuts.stop, inputs // window))
    targets = np.tanh(rows @ random.normal(size=(rows.shape[1], outputs)))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "rows.npz", x=rows[:2000], y=targets[:2000])
        options: dict[str, Any] = {"series": True, "window": window} if window > 1 else {}
        if late:
            options |= {"delay": _LATE.delays, "error_levels": _LATE.error_levels}
        run = train(data=path, backend="fixed", hidden=hidden, epochs=0, store=False, **options).run
    assert isinstance(run.coding, TableCoding)
    model = FixedModel(run.network, run.rule, run.formats)
    model.load(run.state)
    whole = run.coding.encode(table_from_arrays(rows, targets))

    def in_pieces() -> None:
        with open_stream(run, eta=_ETA) as stream:
            for start in cuts:
                stream.learn(rows[start : start + cuts.step], targets[start : start + cuts.step])

    return _epoch(model, whole.head(len(whole))), in_pieces


def nettalk(late: bool, cuts: range) -> Sides:
    """Through the back end's own stream, which codes each piece and gives all 26 outputs."""
    text = Coding().encode(embedded_lexicon()).patterns
    data = text.take(np.random.default_rng(0).integers(len(text), size=cuts.stop))
    network = Network((text.inputs, 80, 26))
    model = FixedModel(network, _LATE if late else Rule(), Formats())
    model.draw(0, network.per_layer(0.5))
    first = model.state()

    def in_pieces() -> None:
        model.load(first)
        stream = model.stream(network.per_layer(_ETA))
        for start in cuts:
            stream.learn(data.take(slice(start, start + cuts.step)))
        stream.finish()

    return _epoch(model, data), in_pieces


def _jobs(cuts: range) -> Iterator[tuple[str, bool, Sides]]:
    for late in False, True:
        yield "11-12-1, a series", late, table(11, 12, 1, 11, late, cuts)
        yield "11-12-1, 11 columns", late, table(11, 12, 1, 1, late, cuts)
        yield "203-80-26, a series", late, table(203, 80, 26, 7, late, cuts)
        yield "203-80-26, NetTalk", late, nettalk(late, cuts)


def _seconds(side: Callable[[], Any]) -> float:
    started = time.process_time()
    side()
    return time.process_time() - started


def main(
    piece: Annotated[int, typer.Option(min=1)] = 1000,
    patterns: Annotated[int, typer.Option(min=2000)] = 100_000,
    rounds: Annotated[int, typer.Option(min=2)] = 7,
) -> None:
    """The two sides take turns, and each one's best CPU time counts."""
    print(f"{'network':22}{'delays':8}{'usual/s':>12}{'in pieces/s':>13}{'share':>7}")
    for name, late, sides in _jobs(range(0, patterns, piece)):
        times = [[_seconds(side) for side in sides] for _ in range(rounds)]
        usual, pieces = patterns / np.min(times, axis=0)
        delays = "10,4" if late else "none"
        print(f"{name:22}{delays:8}{usual:12,.0f}{pieces:13,.0f}{pieces / usual:7.2f}")


if __name__ == "__main__":
    typer.run(main)
