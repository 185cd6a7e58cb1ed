"""Numbers that stand for no reading, as −9999 does. They look like a code, and stand apart."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from nlbp.tables.columns import holds_text
from nlbp.tables.table import DataTable

#: The digits of 99.9, 9998 and −8888, of loggers' −6999 and 7999, and of well logs' −999.25.
_DIGITS = re.compile(r"9{2,}|9{2,}[78]|8{3,}|7{3,}|[67]999|99925")
#: The ends of 16 and 32 bits, and what a DS18B20 thermometer gives when it is unplugged.
_ENDS = {-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1, -127}
#: Instruments report an overload as 9.9e37, and climate files fill with 1e20.
_HUGE, _FILL = 1e30, 1e20
_MOST_AT_AN_END = 8
#: Codes nearer to zero than this, and round ones, are often readings too.
_SMALL = 999

#: Fewer readings than this do not show what is usual.
_LEAST_READINGS = 8
#: How far off a code stands, in spans of the readings. A long tail's next value may be far too.
_APART, _APART_IF_SMALL, _APART_FROM_TAIL, _APART_IF_HUGE = 1.5, 3.0, 10.0, 1e6
#: A tail is long if the middle half of the readings takes less than this share of their span.
_LONG_TAIL = 0.1


def suspects(table: DataTable, names: Sequence[str]) -> list[float]:
    """The codes that these columns seem to hold."""
    found: Counter[float] = Counter()
    for name in names:
        numbers = table.columns[name].numbers()
        numbers = numbers[np.isfinite(numbers)]
        ends = (numbers.min(), numbers.max()) if len(numbers) else ()
        if any(map(_looks_like_code, ends)) and not holds_text(table, name):
            found.update(_apart(numbers))
    # A pixel that is seldom lit may stand apart at 99, which its neighbours show to be a reading.
    return [
        code
        for code in sorted(found)
        if abs(code) >= _SMALL
        or found[code] >= sum(_is_amid(code, table.columns[name].numbers()) for name in names) / 4
    ]


def _is_amid(code: float, numbers: NDArray[np.float64]) -> bool:
    return bool((numbers == code).any() and (numbers < code).any() and (numbers > code).any())


def _looks_like_code(value: float) -> bool:
    return _is_huge(value) or value in _ENDS or _is_round(value) or _is_nines(value)


def _is_huge(value: float) -> bool:
    return abs(value) >= _HUGE or math.isclose(abs(value), _FILL, rel_tol=1e-7)


def _is_nines(value: float) -> bool:
    # Seven digits are what single precision keeps.
    digits = f"{abs(value):.{7 if value % 1 else 18}g}".replace(".", "")
    return value == -9 or (abs(value) > 90 and bool(_DIGITS.fullmatch(digits)))


def _is_round(value: float) -> bool:
    return value % 100 == 0 and bool(re.fullmatch(r"-[1-9]0+", f"{value:.0f}"))


def _apart(numbers: NDArray[np.float64]) -> Iterator[float]:
    """From the readings outwards, so that a row of round steps is no row of codes."""
    values = np.unique(numbers).tolist()
    low, high = 0, len(values) - 1
    while low < min(high, _MOST_AT_AN_END) and _looks_like_code(values[low]) and values[low] < 0:
        low += 1
    while high > max(low, len(values) - _MOST_AT_AN_END) and _looks_like_code(values[high]):
        high -= 1
    for outwards in values[:low][::-1], values[high + 1 :]:
        for value in outwards:
            readings = numbers[(numbers >= values[low]) & (numbers <= values[high])]
            if _stands_apart(value, int(np.sum(numbers == value)), readings, high - low + 1):
                yield value
            else:
                low, high = min(low, values.index(value)), max(high, values.index(value))


def _stands_apart(value: float, count: int, readings: NDArray[np.float64], distinct: int) -> bool:
    least, lower, upper, most = np.quantile(readings, [0, 0.25, 0.75, 1])
    gap, span = max(least - value, value - most), most - least
    if _is_huge(value):
        return bool(gap > _APART_IF_HUGE * max(abs(least), abs(most)))
    doubtful = abs(value) < _SMALL or _is_round(value)
    if len(readings) < _LEAST_READINGS or (_is_round(value) and distinct < _LEAST_READINGS):
        return False
    if distinct == 1:
        # A column of two values is a switch, whatever they are.
        return value < 0 and not doubtful and _is_nines(value)
    if value < 0 <= least and distinct >= _LEAST_READINGS and (count > 2 or not doubtful):
        # The one negative value of a quantity that is never negative.
        return bool(gap > 4 * span / distinct)
    if upper - lower < _LONG_TAIL * span and (value > 0 or least < 0):
        return bool(gap > _APART_FROM_TAIL * span)
    return bool(gap > (_APART_IF_SMALL if doubtful else _APART) * span)
