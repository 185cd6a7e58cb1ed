"""A digest that stands for arrays."""

import hashlib

import numpy as np


def digest(*arrays: np.ndarray | None) -> str:
    """SHA-256 of the arrays' shapes and contents."""
    total = hashlib.sha256()
    for array in arrays:
        if array is not None:
            total.update(str(array.shape).encode())
            total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()
