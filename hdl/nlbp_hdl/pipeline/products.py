"""The pipeline's products: by a multiplier, or by a shift where δ is a power of two."""

from typing import Any

from amaranth import Module, Mux, Shape, Value, signed

from ..formats import Fixed, Formats
from ..shared.multiplier import Multiplier
from ..shared.registers import delayed, register, rounded, saturate
from .layer_config import LayerConfig
from .logic_products import logic_product

SCALE_LATENCY = Multiplier.latency + 2


def multiply(m: Module, a: Value, b: Value, name: str) -> Value:
    m.submodules[name] = multiplier = Multiplier(len(a), len(b))
    m.d.comb += [multiplier.a.eq(a), multiplier.b.eq(b)]
    return multiplier.product


def narrowed(to: Fixed, value: Value, fraction: int) -> tuple[Value, Value]:
    """An exact sum of so many `fraction` bits in the format `to`, and whether it saturates."""
    extra = fraction - to.fraction
    value = rounded(value, extra) if extra > 0 else value.shift_left(-extra)
    return limited(value, to.width)


def limited(value: Value, width: int) -> tuple[Value, Any]:
    return saturate(value, width) if len(value) > width else (value, 0)


def square(m: Module, layer: LayerConfig, signal: Value, name: str) -> Value:
    """Some cycles later."""
    if layer.logic_scalers:
        return register(m, logic_product(m, signal, signal, name), name).as_unsigned()
    return multiply(m, signal, signal, name).as_unsigned()


def scale(
    m: Module, layer: LayerConfig, signal: Value, factor: Value, to: Fixed, name: str
) -> tuple[Value, Value]:
    """`signal` × `factor` in the format `to`, and whether it saturated, after SCALE_LATENCY."""
    dropped = layer.formats.product.fraction - to.fraction
    if layer.logic_scalers:
        nearest = logic_product(m, factor, signal, name, 1 << dropped - 1).shift_right(dropped)
    else:
        nearest = register(m, rounded(multiply(m, factor, signal, name), dropped), f"{name}_near")
    value, overflows = limited(nearest, to.width)
    return register(m, value, f"{name}_scaled"), register(m, overflows, f"{name}_saturated")


def finer(formats: Formats) -> int:
    """How many more fraction bits a step has than a weight."""
    return formats.step.fraction - formats.weight.fraction


def product_change(layer: LayerConfig) -> Shape:
    """What `weight_change` gives."""
    formats = layer.formats
    whole = formats.step if layer.levels else formats.product
    return signed(whole.width - whole.fraction + formats.weight.fraction + 1)


def delta_latency(layer: LayerConfig) -> int:
    """Of `weight_change` and of `error_term`."""
    return 1 if layer.levels else Multiplier.latency


def weight_change(
    m: Module, layer: LayerConfig, delta: Any, step: Value, name: str, turned: Any = 0
) -> Value:
    """δ × αV (eq. 20), with one more fraction bit than a weight, which rounds it when added.

    Inverting that bit with the rest negates the rounded value exactly. A narrow V's `step` is
    of its size alone, and the change is `turned` if V is negative.
    """
    formats = layer.formats
    if layer.levels:
        return _shifted(m, step.shift_left(1).shift_right(finer(formats)), delta, name, turned)
    dropped = formats.product.fraction - formats.weight.fraction - 1
    change = multiply(m, step, delta, name).shift_right(dropped)
    if not layer.input_bits or isinstance(turned, int):
        return change
    return _inverted(change, delayed(m, turned, Multiplier.latency, f"{name}_turned"))


def error_term(m: Module, layer: LayerConfig, delta: Any, weight: Value, name: str) -> Value:
    """w × δ (eq. 4), with `error_fraction` bits. Where a rounded δ is negative, it is 1 short."""
    if layer.levels:
        return _shifted(m, weight.shift_left(layer.levels - 1), delta, name)
    return multiply(m, weight, delta, name)


def error_fraction(layer: LayerConfig) -> int:
    delta = layer.levels - 1 if layer.levels else layer.formats.signal.fraction
    return layer.seen.fraction + delta


def _inverted(value: Value, inverts: Value) -> Value:
    return (value ^ inverts.replicate(len(value)))[: len(value)].as_signed()


def _shifted(m: Module, value: Value, level: Any, name: str, turned: Any = 0) -> Value:
    inverted = _inverted(value, level.negative ^ turned)
    shifted = inverted >> level.shift if len(level.shift) else inverted
    return register(m, Mux(level.nonzero, shifted, 0), name)
