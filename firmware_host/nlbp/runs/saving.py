"""A run folder for weights that were learned outside `train`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nlbp.common.digests import digest
from nlbp.tables.fingerprints import FOREIGN

from .files import Config
from .folder import open_folder
from .run import Run


def save_run(run: Run, folder: Path | str, overwrite: bool = False) -> Run:
    """Write a folder that `load_run`, `predict`, `export` and `--from` take. It has no history."""
    learned = None if run.learned is None else np.union1d(run.learned, FOREIGN)
    run = replace(run, folder=Path(folder), learned=learned)
    config = Config.of(run, {"starting weights": digest(*run.weights)})
    summary = {
        "network": str(run.network.topology),
        "epochs": run.epochs,
        "weights_sha256": run.weights_sha256,
    }
    with open_folder(Path(folder), run, config, resume=False, overwrite=overwrite) as opened:
        opened.finish(run, [], summary, {})
    return run
