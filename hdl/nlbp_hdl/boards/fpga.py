"""The part on a board."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

#: It goes into pin files and tool scripts, so it is kept to what cannot be syntax there.
Word = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Count = Annotated[int, Field(ge=0)]


class Section(BaseModel):
    """A table in a board's description."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class Fpga(Section):
    """The part, and what its data sheet promises. A die may hold more than that."""

    device: Word
    package: Word
    speed: Literal[6, 7, 8] = 6
    block_rams: Count
    single_port_rams: Count = 0
    multipliers: Count
    #: Needed only where the die has more.
    logic_cells: Count | None = None
