"""Images that a caller hands over, to be predicted or learned."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nlbp.settings.data import DataSettings
from nlbp.tables import TableCoding
from nlbp.tables.pixels import Pixels
from nlbp_hdl.errors import NlbpError
from nlbp_sim.patterns import Patterns

from .folders import pictures_below
from .pictures import read_pictures
from .reading import read_stack
from .scale import Span, encoded
from .stack import Stack, stacked


def given_stack(given: Any, coding: TableCoding, settings: DataSettings) -> Stack:
    """A path, several pictures or folders of them, an array of images, or one image."""
    assert coding.pixels is not None
    shape, given = coding.pixels.shape, [given] if isinstance(given, str | PathLike) else given
    if not (isinstance(given, Sequence) and all(isinstance(e, str | PathLike) for e in given)):
        try:
            array = np.asarray(given)
        except ValueError:
            raise NlbpError("the images must all have one size") from None
        lone = array.size == np.prod(shape) and array.shape[:1] != (1,)
        return stacked(array[None] if lone else array, "the data", shape)
    if len(paths := list(map(Path, given))) == 1:
        return read_stack(paths[0], "test", settings, coding, labelled=False)
    files = [file for path in paths for file in (pictures_below(path) if path.is_dir() else [path])]
    return read_pictures("the list of files", files, shape)


def patterns_of(stack: Stack, pixels: Pixels, outside: str | None = None) -> Patterns:
    return Patterns(pixels.width, pixels.framed(encoded(stack, Span.of(stack), pixels, outside)))
