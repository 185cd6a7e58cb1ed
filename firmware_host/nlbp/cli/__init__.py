"""The command line. Commands import what they need when they run, so that --help is quick."""

import gc
import io
import logging
import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from nlbp.cli import (
    boards,
    build,
    compare,
    data,
    estimate,
    export,
    flash,
    predict,
    rules,
    studies,
    train,
)
from nlbp_hdl.errors import NlbpError

#: The commands that take every setting as a flag.
_FLAGGED: dict[str, tuple[Callable[..., None], str]] = {
    "train": (train.train, train.SUMMARY),
    "estimate": (estimate.estimate, estimate.SUMMARY),
}


class _Commands(TyperGroup):
    """The settings' flags come from pydantic, so they wait until their command is asked for."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in _FLAGGED:
            self.commands[args[0]] = train.with_flags(*_FLAGGED[args[0]])
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_Commands,
    help="A neural network that learns on an FPGA, with no derivative.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name, (_, summary) in _FLAGGED.items():
    app.command(name, help=summary)(lambda: None)
for command in (
    predict.predict,
    predict.profile,
    compare.compare,
    export.export,
    export.import_weights,
    build.build,
    flash.flash,
    rules.check_rule,
    boards.selftest,
    boards.serve,
    studies.bench,
    studies.defaults,
    studies.sweep,
    studies.reproduce,
):
    app.command()(command)
app.add_typer(data.app, name="data")


def main() -> None:
    # Loading the libraries makes many objects and little garbage.
    gc.set_threshold(100_000)
    logging.basicConfig(format="warning: %(message)s")
    boards.tell_link()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label may have letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
    except NlbpError as error:
        sys.exit(f"error: {error}")
