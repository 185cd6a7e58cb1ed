"""Picture files, as a viewer would show them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nlbp.common.extras import require
from nlbp.tables.pixels import WHITE
from nlbp_hdl.errors import NlbpError

from .stack import Shape, Stack, check_size, stacked

#: Pillow knows many more, and hands some to other programs.
_FORMATS = "PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"
_DEEP_WHITE = 65_535


def read_pictures(source: str, files: Sequence[Path], wanted: Shape | None) -> Stack:
    """They are grey unless one has colour, or unless `wanted` says otherwise."""
    if wanted and wanted[2] not in (1, 3):
        raise NlbpError(f"{source}: pictures have 1 or 3 channels, and not {wanted[2]}")
    check_size(source, len(files), (1,))
    grey = bool(wanted and wanted[2] == 1)
    height, width, channels = wanted or _read(files[0], grey).shape
    check_size(source, len(files), (height, width, channels))
    images = np.empty((len(files), height, width, channels), np.uint8)
    for place, file in enumerate(files):
        image = _read(file, grey)
        if image.shape[:2] != (height, width):
            other = "the images must be" if wanted else f"{files[0]} is"
            raise NlbpError(
                f"{file} is {image.shape[1]} pixels wide and {image.shape[0]} high, and {other} "
                f"{width} wide and {height} high: bring them all to one size"
            )
        if image.shape[2] > images.shape[3]:
            check_size(source, len(files), image.shape)
            images = images.repeat(image.shape[2], axis=3)
        images[place] = image
    shape = height, width, images.shape[3]
    return replace(stacked(images, source, shape), files=list(map(str, files)))


def _read(file: Path, grey: bool) -> NDArray[np.uint8]:
    """(height, width, channels), with one channel if it has no colour."""
    pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
    try:
        # The size is checked here, and damaged metadata is no harm.
        with warnings.catch_warnings(action="ignore"), pillow.open(file, formats=_FORMATS) as image:
            check_size(file, 1, (image.height, image.width))
            # A camera's JPEG may carry a preview.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise NlbpError(f"{file} has several frames: save each as a picture of its own")
            image = operations.exif_transpose(image)
            if image.mode[0] in "IF":
                return _of_deep(file, np.asarray(image), image.mode == "F")[:, :, None]
            if "A" in image.mode or "transparency" in image.info:
                image = _on_paper(pillow, image.convert("RGBA"))
            if grey or image.mode in ("1", "L"):
                return np.asarray(image.convert("L"))[:, :, None]
            colours = np.asarray(image.convert("RGB"))
    except NlbpError:
        raise
    except pillow.UnidentifiedImageError:
        raise NlbpError(f"{file} is broken, or is no picture") from None
    except (OSError, SyntaxError, ValueError, EOFError, pillow.DecompressionBombError) as error:
        raise NlbpError(f"{file} cannot be read as a picture: {error}") from None
    return colours[:, :, :1] if (colours == colours[:, :, :1]).all() else colours


def _of_deep(file: Path, values: NDArray[Any], real: bool) -> NDArray[np.uint8]:
    """Pillow would clip these at 255."""
    white = 1 if real else _DEEP_WHITE
    if not 0 <= values.min() <= values.max() <= white:
        raise NlbpError(
            f"{file} has pixels from {values.min():g} to {values.max():g}, and not within 0 to "
            f"{white:,}: save such images together as an array"
        )
    return np.rint(values * (WHITE / white)).astype(np.uint8)


def _on_paper(pillow: Any, image: Any) -> Any:
    """What is transparent is white, unless all that is drawn is white too."""
    for colour in "white", "black":
        flat = pillow.alpha_composite(pillow.new("RGBA", image.size, colour), image)
        if np.asarray(flat).min() < WHITE or not np.asarray(image)[:, :, 3].any():
            break
    return flat
