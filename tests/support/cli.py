"""Runs the command line in this process."""

import contextlib
import io
import json
import subprocess
import sys
from unittest import mock

import pytest

from nlbp.cli import main


def run(*arguments):
    """Returns the exit status or message, and standard output."""
    output = io.StringIO()
    with (
        mock.patch("sys.argv", ["nlbp", *map(str, arguments)]),
        contextlib.redirect_stdout(output),
        pytest.raises(SystemExit) as end,
    ):
        main()
    return end.value.code, output.getvalue()


def nlbp(*arguments):
    status, output = run(*arguments, "--json")
    assert not status
    return json.loads(output)


def train(*arguments, backend="fixed"):
    return nlbp("train", "--backend", backend, *arguments)


def refusal(*arguments):
    status, output = run(*arguments)
    assert str(status).startswith("error: ")
    assert not output
    return status


@contextlib.contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "nlbp", "serve", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()
