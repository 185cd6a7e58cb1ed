"""How a trained network uses its fixed-point ranges."""

from pathlib import Path
from typing import Any

from nlbp.notices import gathered_warnings
from nlbp.rules import Named, with_rule
from nlbp.runs.remedies import Remedies
from nlbp.training.data_settings import DataSettings
from nlbp.training.datasets import load_dataset
from nlbp.training.plan import rates_of
from nlbp.training.ranges import probe_run
from nlbp.training.settings import Settings

from .plot import plot_ranges

_PATTERNS = 1000


def profile(
    folder: Path | str,
    data: Path | str | None = None,
    *,
    rule: Named | None = None,
    **reading: str | None,
) -> dict[str, Any]:
    """Write `profile.png` into a run's folder, and return what `nlbp profile --json` prints.

    `data` replaces the file that the run was trained on. `reading` may give its `header`,
    `decimal`, `encoding` and `missing`, as `train` takes them. A run that learned by a `rule` of
    one's own needs it here too.
    """
    # The run's coding knows its columns, wherever they stand in another file.
    changes: dict[str, Any] = dict.fromkeys(("test", "ignore", "inputs"))
    if data:
        changes |= {"data": data} | dict.fromkeys(("words", "target", "header", "encoding"))
    changes |= {name: value for name, value in reading.items() if value}
    with gathered_warnings() as warnings:
        run = with_rule(folder, rule)
        source = Settings(**run.settings | changes).only(DataSettings)
        dataset = load_dataset(source, run.network.activation, run.coding)
    layers = probe_run(run, dataset.train, rates_of(run), _PATTERNS)
    plot_ranges(layers, path := Path(folder) / "profile.png")
    return {
        "plot": str(path),
        "layers": [
            {
                "saturated": layer.saturated,
                "zero_updates": layer.zero_updates,
                "lost_change": layer.lost_change,
            }
            for layer in layers
        ],
        "advice": [line for layer in layers for line in layer.advice(Remedies.of(run.settings))],
        "warnings": warnings,
    }
