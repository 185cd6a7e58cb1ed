"""An interrupted run goes on as it began, even where a later release would choose otherwise."""

from contextlib import suppress
from pathlib import Path

from nlbp.runs.files import read_config
from nlbp.runs.folder import changed_settings, numbered_folders
from nlbp.tables import TableCoding
from nlbp_hdl.errors import NlbpError

from .settings import Settings


def as_begun(settings: Settings, runs: Path) -> Settings:
    """Release 1 took every column of numbers for an input, and mapped no curve."""
    record = settings.record()
    for folder in [settings.out] if settings.out else numbered_folders(runs):
        with suppress(NlbpError):
            config = read_config(folder)
            if changed_settings(config.settings, record) or (
                not settings.out and config.settings.get("data") != record["data"]
            ):
                continue
            if "activation_mapping" in config.settings:
                break  # a later release began it
            if isinstance(settings.activation, Path):
                settings = settings.replace(activation_mapping="off")
            if isinstance(config.coding, TableCoding) and not (settings.inputs or settings.ignore):
                settings = settings.replace(inputs=config.coding.input_columns)
            break
    return settings
