"""The patterns that a run's settings ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbp.nettalk.coding import Coding
from nlbp.nettalk.lexicon import Entry, choose_words, embedded_lexicon, read_lexicon, read_word_list
from nlbp.runs.files import digest
from nlbp.runs.run import Run
from nlbp.tables import TableCoding
from nlbp.tables.series import Windows
from nlbp_hdl.errors import NlbpError
from nlbp_sim.curves import Curve
from nlbp_sim.patterns import Data, Text

from .data_settings import DataSettings
from .fields import flag
from .rows import Rows, held_out, read_rows

#: The words that train when the embedded lexicon is used and none are chosen.
COMMON_WORDS = 1000
_FOR_TABLES = "header", "ignore", "inputs", "missing", "classes", "series", "ahead"


@dataclass(frozen=True)
class Dataset:
    coding: Coding | TableCoding
    train: Data
    test: Data | None = None
    #: The training words, if the data is a lexicon.
    entries: tuple[Entry, ...] = ()
    #: What `Run.learned` is once the training part has been learned.
    learned: NDArray[np.uint64] | None = None
    #: Keys for the run's summary that describe the data.
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        arrays: list[np.ndarray | None] = []
        for data in self.train, self.test:
            if isinstance(data, Text):
                arrays += [data.letters, data.starts, data.phonemes, data.stresses]
            elif isinstance(data, Windows):
                arrays += [data.rows.values, data.rows.indices, data.starts, data.targets]
            elif data is not None:
                arrays += [data.values, data.indices, data.targets]
        return digest(*arrays)


def is_table(settings: DataSettings) -> bool:
    """Whether --data is a table, and not a lexicon."""
    npz = settings.data is not None and settings.data.suffix.lower() == ".npz"
    return settings.target is not None or npz


def load_dataset(
    settings: DataSettings,
    curve: Curve,
    coding: Coding | TableCoding | None = None,
    parent: Run | None = None,
) -> Dataset:
    """Targets span `curve`. A `coding` is used as it is. `parent` is the run of --from."""
    if not isinstance(coding, TableCoding) and not is_table(settings):
        return _lexicon(settings, curve, coding)
    if isinstance(coding, Coding):
        raise NlbpError("that network reads words, so it cannot go on with a table")
    rows = read_rows(settings, coding)
    return table_dataset(rows, coding or rows.fit(curve))


def table_dataset(rows: Rows, coding: TableCoding) -> Dataset:
    return Dataset(coding, *rows.encode(coding))


def _lexicon(settings: DataSettings, curve: Curve, coding: Coding | None) -> Dataset:
    for name in filter(settings.given, _FOR_TABLES):
        raise NlbpError(f"{flag(name)} is for a table: name one with --data and --target")
    given = {name: getattr(settings, name) for name in ("window", "outputs")}
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if coding and getattr(coding, name) != value:
            raise NlbpError(f"that network has --{name} {getattr(coding, name)}, not {value}")
    coding = coding or Coding(**given, low=curve.low, high=curve.high)

    lexicon = (
        read_lexicon(settings.data, settings.encoding) if settings.data else embedded_lexicon()
    )
    if isinstance(settings.words, Path):
        chosen = choose_words(lexicon, read_word_list(settings.words, settings.encoding))
    else:
        if (settings.words or 0) > len(lexicon):
            raise NlbpError(f"--words {settings.words:,}: the lexicon has only {len(lexicon):,}")
        chosen = lexicon[: settings.words or (None if settings.data else COMMON_WORDS)]

    held = held_out(settings, len(chosen), "words")
    train = [entry for entry, out in zip(chosen, held, strict=True) if not out]
    test = [entry for entry, out in zip(chosen, held, strict=True) if out]
    if isinstance(settings.test, Path):
        test = read_lexicon(settings.test, settings.encoding)
    elif settings.test == "rest":
        known = set(train)
        if not (test := [entry for entry in lexicon if entry not in known]):
            raise NlbpError("--test rest finds no words: choose fewer with --words")
    return Dataset(coding, coding.encode(train), coding.encode(test) if test else None, (*train,))
