"""Where a network lies in a core's memories."""

from collections import Counter
from collections.abc import Sequence

from ..errors import NlbpError
from ..job import Topology
from ..layers import Dense, Layer, Matrix, in_lanes


def check_programmable(layers: Sequence[Layer]) -> None:
    """Refuse what the core has no passes or no table for."""
    lacks = {f"no {layer.kind} layer": layer.kind != Dense.kind for layer in layers} | {
        "no softmax": layers[-1].softmax,
        "no skip path": bool(layers[-1].skip),
        "one curve for all hidden layers": any(it.curve != layers[0].curve for it in layers[:-1]),
    }
    for lack in filter(lacks.get, lacks):
        raise NlbpError(f"the programmable core has {lack}: use --engine pipeline")


class Layout:
    """Addresses, and how much of each memory they take."""

    def __init__(self, topology: Topology, lanes: int) -> None:
        check_programmable(topology)
        self.topology, self.lanes = topology, lanes
        self._used: Counter[str] = Counter()
        #: Each matrix's first row.
        self.row = {
            matrix: self._take("rows", self.items(matrix) * self.folds(self.across(matrix)))
            for matrix in topology.matrices
        }
        #: Per layer, its units' first address on either side. The home side comes first. The
        #: other holds the outputs on their way to the error stage, or a relaxation's V and ε.
        self.first_lane_units: list[list[int]] = []
        self.first_serial_units: list[list[int]] = []
        for layer, described in enumerate(topology):
            units, away = described.units, 2 * described.recurrent
            if in_lanes(layer):
                in_lane, serial = 1, away + (layer == len(topology) - 1)
            else:
                in_lane, serial = away, 1
            folds = self.folds(units)
            self.first_lane_units.append([self._take("lane_units", folds) for _ in range(in_lane)])
            self.first_serial_units.append(
                [self._take("serial_units", units) for _ in range(serial)]
            )

    @property
    def needs(self) -> dict[str, int]:
        """The least of each of `CoreConfig`'s depths that holds the network."""
        return dict(self._used)

    def folds(self, units: int) -> int:
        return -(-units // self.lanes)

    @staticmethod
    def items(matrix: Matrix) -> int:
        """The length of a matrix's serial side."""
        return matrix.columns if matrix.broadcast else matrix.units

    @staticmethod
    def across(matrix: Matrix) -> int:
        """The length of the side that lies across the lanes."""
        return matrix.units if matrix.broadcast else matrix.columns - matrix.has_bias

    def _take(self, memory: str, count: int) -> int:
        self._used[memory] += count
        return self._used[memory] - count
