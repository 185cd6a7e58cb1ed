"""Runs side by side: the settings in which they differ, their results and their curves."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nlbp.common import run_names
from nlbp.common.notices import gathered_warnings
from nlbp.common.replacing import Output, Purpose, plot_of, write_outputs
from nlbp.settings.whole import Settings
from nlbp_hdl.errors import NlbpError

from . import files
from .history import Record

log = logging.getLogger(__name__)

MAX_RUNS = 1000
RESULTS = (
    "network",
    "epochs",
    "train_accuracy",
    "test_accuracy",
    "train_rmse",
    "test_rmse",
    "linear_test_rmse",
    "error",
    "test_error",
    "cycles_per_pattern",
    "seconds",
    "weights_sha256",
)
#: These say only where a run was kept.
_INCIDENTAL = {"out", "resume", "overwrite"}
_PLOT = Purpose("a plot of nlbp compare", plot_of(lambda *size: size in ((825, 462), (1320, 462))))


def compare(
    folders: Sequence[Path | str], plot: Path | str = "compare.png", *, overwrite: bool = False
) -> dict[str, Any]:
    """Overlay the runs' learning curves in `plot`, and return what `nlbp compare --json` prints.

    Only with `overwrite` does it replace a file that is not such a plot.
    """
    from .plot import overlaid_curves  # matplotlib takes a second to load

    paths, plot = list(dict.fromkeys(map(Path, folders))), Path(plot)
    if not 0 < len(paths) <= MAX_RUNS:
        raise NlbpError(f"compare takes 1 to {MAX_RUNS:,} run folders, not {len(paths):,}")
    if plot.suffix.lower() != ".png":
        raise NlbpError(f"the plot is a PNG, so its name must end in .png, and {plot} does not")
    with gathered_warnings() as warnings:
        configs = [files.read_config(path) for path in paths]
        histories = [_history(path, config) for path, config in zip(paths, configs, strict=True)]
        results = [_result(path, history) for path, history in zip(paths, histories, strict=True)]
        if len({config.digests.get("data") for config in configs}) > 1:
            log.warning(
                "these runs differ in their rows or their targets, and so in what counts as error"
            )

    # An older run has no word of a newer setting, and so had its default.
    settings = [Settings().record() | config.settings for config in configs]
    names = [
        name
        for name in dict.fromkeys(name for each in settings for name in each)
        if name not in _INCIDENTAL and len({json.dumps(each.get(name)) for each in settings}) > 1
    ]
    runs = [
        {
            "folder": str(path),
            "settings": {name.rstrip("_"): own.get(name) for name in names},
            **{name: result.get(name) for name in RESULTS},
        }
        for path, own, result in zip(paths, settings, results, strict=True)
    ]
    image = overlaid_curves(dict(zip(map(str, paths), histories, strict=True)))
    write_outputs([Output(plot, image, _PLOT)], overwrite)
    return {"runs": runs, "plot": str(plot), "warnings": warnings}


def _history(path: Path, config: files.Config) -> list[Record]:
    if (path / run_names.HISTORY).is_file():
        return files.read_history(path)
    if (path / run_names.CHECKPOINT).is_file():
        return files.read_checkpoint(path / run_names.CHECKPOINT, config.network.topology).history
    return []


def _result(path: Path, history: list[Record]) -> dict[str, Any]:
    if (path / run_names.RESULT).is_file():
        return files.read_result(path)
    log.warning("%s has not finished: its figures are those of epoch %d", path, len(history))
    last = history[-1]._asdict() if history else {}
    return last | {"epochs": len(history), "seconds": sum(record.seconds for record in history)}
