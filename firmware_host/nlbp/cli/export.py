"""nlbp export"""

import json
from pathlib import Path
from typing import Annotated

import typer

from nlbp_hdl.errors import NlbpError

from .options import AsJson, Board


def export(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A run folder.")] = None,
    onnx: Annotated[Path | None, typer.Option(help="Write the run's network as ONNX.")] = None,
    verilog: Annotated[
        Path | None, typer.Option(help="Write the core, with a C header and a testbench beside it.")
    ] = None,
    lanes: Annotated[
        int | None,
        typer.Option(min=1, max=255, help="The lanes of a run's core.", show_default="4"),
    ] = None,
    wishbone: Annotated[
        bool, typer.Option("--wishbone", help="Put a run's core behind Wishbone, not streams.")
    ] = False,
    board: Board = None,
    as_json: AsJson = False,
) -> None:
    """Write a board's core as Verilog, or a trained network as Verilog or ONNX."""
    import nlbp
    from nlbp.notices import gathered_warnings
    from nlbp.runs.files import load_run

    if bool(folder) == bool(board) or not (onnx or verilog):
        raise NlbpError("give DIR with --onnx or --verilog, or --board with --verilog")
    if (board and onnx) or ((lanes or wishbone) and not (folder and verilog)):
        raise NlbpError("--onnx needs DIR, and --lanes and --wishbone need DIR and --verilog")
    written: dict[str, object] = {}
    with gathered_warnings() as warnings:
        run = load_run(folder) if folder else None
        if board and verilog:
            written |= nlbp.export_core(board, verilog)
        if run and verilog:
            written |= nlbp.export_network(run, verilog, lanes or 4, wishbone)
        if run and onnx:
            written["onnx"] = str(nlbp.export_onnx(run, onnx))
    lines = (f"{name.replace('_', ' '):24}{value}" for name, value in written.items())
    typer.echo(json.dumps(written | {"warnings": warnings}) if as_json else "\n".join(lines))
