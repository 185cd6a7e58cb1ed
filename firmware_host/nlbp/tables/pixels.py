"""How an image is coded: all its pixels on one scale, and as bytes where they are such."""

from math import prod
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from nlbp_sim.patterns import PIXEL_LEVELS

WHITE = PIXEL_LEVELS - 1
_Side = Annotated[int, Field(ge=1)]


def shape_text(shape: tuple[int, ...]) -> str:
    """Grey goes without saying."""
    return " × ".join(map(str, shape[:2] if shape[2:] == (1,) else shape))


class Pixels(BaseModel):
    """A number x becomes the pixel p = 255 · x / `white`, and that the input p / 256."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["pixels"] = "pixels"
    name: str = "image"
    #: Height, width and channels.
    shape: tuple[_Side, _Side, _Side]
    white: float = Field(default=WHITE, gt=0)
    #: Whether p is a byte. Otherwise it is any real number.
    rounded: bool = True
    #: The pixels that are put round an image on every side, and their p in each channel.
    border: int = Field(default=0, ge=0)
    fill: tuple[float, ...] = ()
    #: Their names, if the pixels were a table's columns.
    columns: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _fills_each_channel(self) -> Self:
        if self.border and len(self.fill) != self.shape[2]:
            raise ValueError("a border needs a fill for each channel")
        return self

    @property
    def gives(self) -> tuple[int, int, int]:
        """The shape of the network's inputs."""
        height, width, channels = self.shape
        return height + 2 * self.border, width + 2 * self.border, channels

    @property
    def width(self) -> int:
        return prod(self.gives)

    @property
    def scale(self) -> float:
        """From the data's numbers to the network's inputs."""
        return WHITE / self.white / PIXEL_LEVELS

    def framed(self, values: NDArray[Any]) -> NDArray[Any]:
        """Rows of `Patterns.values`, with the border put round them."""
        if not (border := self.border):
            return values
        whole = np.empty((len(values), *self.gives), values.dtype)
        whole[:] = np.divide(self.fill, 1 if values.dtype == np.uint8 else PIXEL_LEVELS)
        whole[:, border:-border, border:-border] = values.reshape(-1, *self.shape)
        return whole.reshape(len(values), -1)

    def unframed(self, values: NDArray[Any]) -> NDArray[Any]:
        """(images, height, width, channels)."""
        inside = slice(self.border, -self.border or None)
        return values.reshape(-1, *self.gives)[:, inside, inside]
