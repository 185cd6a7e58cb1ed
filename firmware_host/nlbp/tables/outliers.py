"""The few values of a column that lie so far out that they must not set its scale."""

import numpy as np
from numpy.typing import NDArray

#: How far off an outlier lies, in spans of the other values. A long tail's last may be far too.
_APART, _APART_FROM_SKEW, _APART_FROM_TAIL = 3.0, 10.0, 20.0
#: Values are skewed if their median lies within this share of their span from the other end.
_SKEWED = 0.2
#: A tail is long if the middle half of the values takes less than this share of their span.
_LONG_TAIL = 0.1
#: So many of the others must differ from their median, for their span to say anything.
_LEAST_VARIED = 8
#: At each end, up to one value in a hundred can be an outlier: at most 3, but in a long table.
_MOST, _ROWS_FOR_ONE, _ROWS_FOR_ANOTHER = 3, 100, 2000


def outliers(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which numbers stand apart from all the rest, alone or with very few others."""
    count, none = len(numbers), np.zeros(len(numbers), np.bool_)
    most = max(min(count // _ROWS_FOR_ONE, _MOST), count // _ROWS_FOR_ANOTHER, 1)
    if count < _LEAST_VARIED + 2 * most:
        return none
    # Most columns are cleared by a sample, with no sorting.
    sample = np.sort(numbers[:: max(count // (most + 1000) // 8, 1)])
    if np.ptp(numbers) <= _APART * (sample[-1 - most] - sample[most]):
        return none
    ordered = np.sort(numbers)
    inner = ordered[most:-most]
    lower, middle, upper = np.quantile(inner, [0.25, 0.5, 0.75])
    if np.count_nonzero(inner != middle) < _LEAST_VARIED:
        return none

    def last_usual(outwards: NDArray[np.float64], other_end: float) -> float:
        spans = np.abs(outwards[:-1] - other_end)
        apart = np.select(
            [upper - lower < _LONG_TAIL * spans, abs(middle - other_end) < _SKEWED * spans],
            [_APART_FROM_TAIL, _APART_FROM_SKEW],
            _APART,
        )
        jumps = np.abs(np.diff(outwards)) > apart * spans
        return float(outwards[jumps.argmax() if jumps.any() else -1])

    low, high = last_usual(ordered[most::-1], inner[-1]), last_usual(ordered[-1 - most :], inner[0])
    return (numbers < low) | (numbers > high)


def without_outliers(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    return numbers[~far] if (far := outliers(numbers)).any() else numbers
