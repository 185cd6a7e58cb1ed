"""An interrupted run goes on as it began, even where a later release would choose otherwise."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nlbp.runs.files import Config, read_config
from nlbp.runs.folder import changed_settings, numbered_folders, under_way
from nlbp.settings.whole import Settings
from nlbp_hdl.errors import NlbpError


class Begun(NamedTuple):
    folder: Path
    config: Config


def begun_with(settings: Settings, runs: Path) -> Begun | None:
    """The run in --out, or else the latest in `runs`, if these settings began it."""
    record = settings.record()
    sources = () if settings.out else ("data", "words", "test", "from_", "activation")
    for folder in map(under_way, [settings.out] if settings.out else numbered_folders(runs)):
        with suppress(NlbpError):
            config = read_config(folder)
            moved = any(config.settings.get(name) != record[name] for name in sources)
            if not (moved or changed_settings(config, record)):
                return Begun(folder, config)
    return None
