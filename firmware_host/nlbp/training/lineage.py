"""What a network has learned before this run, which no held-out figure may count."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nlbp.runs.files import digest, load_run, read_config
from nlbp.runs.run import Run
from nlbp.runs.saving import FOREIGN
from nlbp.tables.fingerprints import Prints
from nlbp_hdl.errors import NlbpError

from .data_settings import DataSettings

if TYPE_CHECKING:
    from .datasets import Dataset

NOTHING: Prints = np.zeros(0, np.uint64)


def learned_by(
    run: Run, data: Path | None, load: Callable[[DataSettings], "Dataset"]
) -> Prints | None:
    """None if that cannot be known.

    A run of an early release kept no prints. Its patterns are made again by `load`, from its
    own file or from `data`, and count only if they have the digest that it kept.
    """
    if run.learned is not None or run.folder is None:
        return run.learned
    with suppress(NlbpError, OSError, ValueError), _in_silence():
        digests = read_config(run.folder).digests
        before = _before(run, digests.get("starting weights"), data, load)
        if before is None:
            return None
        as_then = {"split": "random", "missing_codes": "none"} | run.settings
        for path in dict.fromkeys([run.settings.get("data"), data and str(data.resolve())]):
            with suppress(NlbpError, OSError):
                found = load(DataSettings.model_validate(as_then | {"data": path}))
                if found.digest == digests.get("data") and found.learned is not None:
                    return np.union1d(before, found.learned)
    return None


def _before(
    run: Run, start: str | None, data: Path | None, load: Callable[[DataSettings], "Dataset"]
) -> Prints | None:
    """What lies behind the run's starting weights, whose digest is `start`."""
    if not (source := run.settings.get("from_")):
        return NOTHING
    if Path(source).suffix.lower() == ".onnx":
        return FOREIGN
    parent = load_run(source)
    # The folder may have been trained into since, even by this very run.
    same = digest(*parent.weights) == start and parent.epochs < run.epochs
    return learned_by(parent, data, load) if same else None


@contextmanager
def _in_silence() -> Iterator[None]:
    """That run has had its warnings."""
    logger = logging.getLogger("nlbp")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
