"""The vendor cells that synthesis cannot infer: PLLs, and a multiplier with its own registers."""

from bisect import bisect

from amaranth import ClockSignal, Const, Instance, IOPort, Module, Signal, Value, signed

from .pll import MHZ, PllSetting

_MULTIPLIER_BITS = 18
#: The phase detector's frequencies, in MHz, at which the iCE40 takes its next loop filter.
_ICE40_FILTER_STEPS = (17, 26, 44, 66, 101)


class Ecp5Primitives:
    """What gateware may ask of an ECP5 platform."""

    def multiplier(self, a: Value, b: Value, product: Value) -> Module:
        """A MULT18X18D that gives signed `a` × signed `b` two cycles later. It has no reset."""
        if max(len(a), len(b)) > _MULTIPLIER_BITS:
            raise ValueError(f"a MULT18X18D cannot take {len(a)} × {len(b)} bits")
        m = Module()
        wide_a = Signal(signed(_MULTIPLIER_BITS))
        wide_b = Signal(signed(_MULTIPLIER_BITS))
        wide_product = Signal(signed(2 * _MULTIPLIER_BITS))
        m.d.comb += [wide_a.eq(a.as_signed()), wide_b.eq(b.as_signed()), product.eq(wide_product)]
        buses = {
            "i_A": wide_a,
            "i_B": wide_b,
            "i_C": Const(0, _MULTIPLIER_BITS),
            "o_P": wide_product,
        }
        # Every register takes CE0 and RST0 by default, and the pipeline register is off.
        m.submodules.cell = Instance(
            "MULT18X18D",
            p_REG_INPUTA_CLK="CLK0",
            p_REG_INPUTB_CLK="CLK0",
            p_REG_OUTPUT_CLK="CLK0",
            p_GSR="DISABLED",
            i_CLK0=ClockSignal(),
            i_CE0=1,
            i_RST0=0,
            i_SIGNEDA=1,
            i_SIGNEDB=1,
            i_SOURCEA=0,
            i_SOURCEB=0,
            **{f"{name}{bit}": bus[bit] for name, bus in buses.items() for bit in range(len(bus))},
        )
        return m


def ecp5_pll(setting: PllSetting, reference: Value, clock: Value, locked: Value) -> Instance:
    """CLKOP only closes the loop, which leaves CLKOS free to take any division of the VCO."""
    feedback = Signal()
    return Instance(
        "EHXPLLL",
        # The loop filter that Project Trellis's ecppll uses at every frequency.
        a_ICP_CURRENT="12",
        a_LPF_RESISTOR="8",
        a_MFG_ENABLE_FILTEROPAMP="1",
        a_MFG_GMCREF_SEL="2",
        p_CLKI_DIV=setting.reference_divider,
        p_FEEDBK_PATH="CLKOP",
        p_CLKFB_DIV=1,
        p_CLKOP_ENABLE="ENABLED",
        p_CLKOP_DIV=setting.multiplier,
        p_CLKOP_CPHASE=setting.multiplier - 1,
        p_CLKOS_ENABLE="ENABLED",
        p_CLKOS_DIV=setting.output_divider,
        p_CLKOS_CPHASE=setting.output_divider - 1,
        i_CLKI=reference,
        i_CLKFB=feedback,
        i_RST=0,
        i_STDBY=0,
        i_PHASESEL0=0,
        i_PHASESEL1=0,
        i_PHASEDIR=1,
        i_PHASESTEP=1,
        i_PHASELOADREG=1,
        i_PLLWAKESYNC=0,
        i_ENCLKOP=0,
        o_CLKOP=feedback,
        o_CLKOS=clock,
        o_LOCK=locked,
    )


def ice40_pll(
    setting: PllSetting, reference: Value | IOPort, clock: Value, locked: Value
) -> Instance:
    """A `reference` that is a port is the PLL's own pad, which can have no input buffer."""
    on_pad = isinstance(reference, IOPort)
    return Instance(
        "SB_PLL40_PAD" if on_pad else "SB_PLL40_CORE",
        ("i", "PACKAGEPIN" if on_pad else "REFERENCECLK", reference),
        p_FEEDBACK_PATH="SIMPLE",
        p_DIVR=Const(setting.reference_divider - 1, 4),
        p_DIVF=Const(setting.multiplier - 1, 7),
        p_DIVQ=Const(setting.output_divider.bit_length() - 1, 3),
        p_FILTER_RANGE=Const(1 + bisect(_ICE40_FILTER_STEPS, setting.phase_detector_hz / MHZ), 3),
        i_RESETB=1,
        i_BYPASS=0,
        o_PLLOUTGLOBAL=clock,
        o_LOCK=locked,
    )
