"""Gives each tile neighbouring multipliers and block RAMs, on an ECP5 that has few to spare.

Left to itself, the placer puts the last of them wherever a site remains, across the chip.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nlbp_hdl.boards.description import Floorplan
from nlbp_hdl.errors import NlbpError

#: Both kinds of cell come in blocks of four. A site's offset from its block's column, and name.
_MULTIPLIER_SITES = {offset: f"MULT18_{offset}" for offset in (0, 1, 4, 5)}
_RAM_SITES = {2 * number: f"EBR{number}" for number in range(4)}
_TILE = re.compile(r"\.tile_(\d+)\.")


def pin_tiles(netlist: Path, floorplan: Floorplan) -> None:
    """Write the sites into yosys's JSON `netlist`, where nextpnr takes them as fixed."""
    design = json.loads(netlist.read_bytes())
    for module in design["modules"].values():
        _pin(module["cells"], floorplan)
    netlist.write_text(json.dumps(design), encoding="utf-8")


def _pin(cells: dict[str, Any], floorplan: Floorplan) -> None:
    in_order = sorted((int(tile[1]), name) for name in cells if (tile := _TILE.search(name)))
    for kind, rows, block in (
        ("MULT18X18D", floorplan.multiplier_rows, _MULTIPLIER_SITES),
        ("DP16KD", floorplan.ram_rows, _RAM_SITES),
    ):
        wanted = [cells[name] for _, name in in_order if cells[name]["type"] == kind]
        sites = list(_snake(rows, floorplan.columns, block))
        if rows and len(sites) < len(wanted):
            raise NlbpError(
                f"the tiles have {len(wanted)} {kind} cells, but the floorplan has room for "
                f"{len(sites)}; add rows or columns to it, or remove it"
            )
        for cell, site in zip(wanted, sites, strict=False):
            cell["attributes"]["BEL"] = site


def _snake(rows: Sequence[int], columns: Sequence[int], block: dict[int, str]) -> Iterator[str]:
    """Each row runs back along the one before, so tiles that share a relay stay together."""
    for number, row in enumerate(rows):
        sites = [f"X{x + offset}/Y{row}/{name}" for x in columns for offset, name in block.items()]
        yield from reversed(sites) if number % 2 else sites
