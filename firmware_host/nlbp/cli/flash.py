"""nlbp flash"""

from pathlib import Path
from typing import Annotated

import typer


def flash(
    source: Annotated[
        Path | None,
        typer.Argument(help="A bitstream, or a build's folder.", show_default="build/BOARD"),
    ] = None,
    board: Annotated[
        str | None,
        typer.Option(help="A board's name, or its .toml file.", show_default="the build's"),
    ] = None,
    persist: Annotated[
        bool, typer.Option("--persist", help="Write the flash, which survives a power cycle.")
    ] = False,
    loader_name: Annotated[
        str | None,
        typer.Option(help="openFPGALoader's name for the board.", show_default="the board's"),
    ] = None,
    cable: Annotated[
        str | None,
        typer.Option(help="openFPGALoader's name for the programmer.", show_default="the board's"),
    ] = None,
) -> None:
    """Load a bitstream into a board with openFPGALoader."""
    from nlbp.boards import bitstream

    loaded = bitstream.flash(source, board, persist=persist, loader_name=loader_name, cable=cable)
    typer.echo(f"loaded {loaded}")
