"""Products from LUTs and carry chains, for where the hard multipliers have run out."""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Value

from ..shared.registers import register


class Term(NamedTuple):
    """`value` × 2**`shift`. The bits below the shift take no adder."""

    value: Value
    shift: int = 0


def added(terms: list[Term]) -> Term:
    low, *rest = sorted(terms, key=lambda term: term.shift)
    if not rest:
        return low
    high = added(rest)
    gap = high.shift - low.shift
    passed = (low.value + Const(0, gap))[:gap] if gap > len(low.value) else low.value[:gap]
    upper = low.value.shift_right(gap) + high.value
    whole = Cat(passed, upper)
    return Term(whole.as_signed() if upper.shape().signed else whole, low.shift)


def in_groups(m: Module, terms: list[Term], group: int, name: str) -> list[Term]:
    """The sum of each so many neighbours, a cycle later."""
    sums = (added(terms[first : first + group]) for first in range(0, len(terms), group))
    return [Term(register(m, it.value, f"{name}_{n}"), it.shift) for n, it in enumerate(sums)]


def logic_product(m: Module, wide: Value, narrow: Value, name: str, offset: int = 0) -> Value:
    """Signed `wide` × signed `narrow` + `offset`. Three registers precede its last adder.

    `narrow` is recoded into base-4 digits from −1 to 2, so that each bit of a row is one LUT4.
    """
    digits = len(narrow) // 2 + 1
    raised = register(m, (narrow + int("01" * digits, 2))[: 2 * digits], f"{name}_digits")
    held = register(m, wide, f"{name}_held")
    rows, negatives = [], []
    for place in range(digits):
        low, high = raised[2 * place], raised[2 * place + 1]
        row = Mux(high, Mux(low, held.shift_left(1), held), Mux(low, 0, ~held))
        rows.append(Term(row[: len(held) + 1].as_signed(), 2 * place))
        negatives += [~low & ~high, Const(0, 1)]
    # An inverted row is one short of its negative.
    terms = in_groups(m, [Term(Cat(negatives) + offset), *rows], 2, f"{name}_pair")
    total = added(in_groups(m, terms, 3, f"{name}_part")).value
    return total[: len(wide) + len(narrow)].as_signed()
