"""All of a network's weights in one array, as the compiled models keep them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nlbp_hdl.job import Topology

#: A matrix lies as in the core: a row per item of its serial side. `biases` is where a serial
#: layer's biases start, or -1. `within` is the number of its layer's recurrent matrix, or -1.
BLOCK = np.dtype(
    [
        (name, np.int64)
        for name in ("start", "items", "across", "stride", "biases", "broadcast", "layer", "within")
    ]
)
#: Rows start on a cache line.
_ALIGNMENT = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _ALIGNMENT, dtype=np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


class Packing:
    """Block l is the matrix into layer l. The recurrent matrices follow."""

    def __init__(self, topology: Topology, multiple: int) -> None:
        self._matrices = topology.matrices
        self._order = sorted(self._matrices, key=lambda matrix: matrix.recurrent)
        self.blocks = np.zeros(len(self._order), dtype=BLOCK)
        self.size = 0

        def padded(count: int) -> int:
            return -(-count // multiple) * multiple

        for number, matrix in enumerate(self._order):
            items, across = matrix.columns, matrix.units
            if not matrix.broadcast:
                items, across = matrix.units, matrix.columns - matrix.has_bias
            start, biases = self.size, -1
            self.size += items * padded(across)
            if matrix.has_bias and not matrix.broadcast:
                biases, self.size = self.size, self.size + padded(items)
            row = start, items, across, padded(across), biases, matrix.broadcast, matrix.layer, -1
            self.blocks[number] = row
            if matrix.recurrent:
                self.blocks["within"][matrix.layer] = number
        #: Enough for any layer's units, or for a pattern's inputs and the bias.
        self.widest = padded(max(topology.sizes) + 1)
        #: The same without the inputs, which may be many and sparse.
        self.widest_layer = padded(max(topology.sizes[1:]) + 1)

    def pack(self, matrices: Sequence[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
        flat = aligned_zeros((self.size,), dtype)
        for matrix, values in zip(self._matrices, matrices, strict=True):
            rows, biases = self._views(flat, matrix)
            rows[:] = values[:, len(biases.T) :]
            biases[:] = values[:, : len(biases.T)]
        return flat

    def unpack(self, flat: NDArray[Any]) -> list[NDArray[Any]]:
        return [np.hstack(self._views(flat, matrix)[::-1]) for matrix in self._matrices]

    def synapses(self, flat: NDArray[Any]) -> list[tuple[int, NDArray[Any]]]:
        """Each matrix's layer, and a view of its weights without the biases, a row per item."""
        views = []
        for matrix in self._matrices:
            rows, _ = self._views(flat, matrix)
            views.append((matrix.layer, rows.T[matrix.has_bias :] if matrix.broadcast else rows))
        return views

    def _views(self, flat: NDArray[Any], matrix: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Its weights, a row per unit, and its separate biases as one column or none."""
        start, items, across, stride, biases, *_ = self.blocks[self._order.index(matrix)].tolist()
        rows = flat[start : start + items * stride].reshape(items, stride)[:, :across]
        if biases >= 0:
            return rows, flat[biases : biases + items, None]
        return rows.T if matrix.broadcast else rows, np.zeros((matrix.units, 0), flat.dtype)
