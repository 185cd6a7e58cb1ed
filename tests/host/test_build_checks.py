"""What a build checks that its tools do not: pins, hold times, Gowin's adders and its folder."""

import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from amaranth import ClockSignal, Instance, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from nlbp.boards.bitstream import build_bitstream, read_report, route_module, synthesise
from nlbp.boards.bitstream.pads import pin_slacks
from nlbp.boards.bitstream.routing import place_and_route
from nlbp.boards.bitstream.tools import run_tool
from nlbp_hdl.boards import load_board
from nlbp_hdl.boards.families.gowin_adders import check_adders, mend_adders
from nlbp_hdl.boards.families.ice40 import Ice40
from nlbp_hdl.errors import NlbpError
from support.stand_in import Echo

ECPIX = load_board("ecpix5-85f").with_link("usb")


@pytest.fixture
def no_core(monkeypatch):
    monkeypatch.setattr("nlbp.boards.bitstream.flow.check_resources", lambda board, resources: None)


def ulpi_delays(out=100, heard=2000, turn=1000):
    """Eight data pins, each with a register on either side, and the ps of their wires."""
    wires, cells = [], [("TRELLIS_IO", "usb_dir.buf.buf0", "")]
    register = (
        "(IOPATH CLK Q (300:400:400))\n(SETUPHOLD (posedge M) (posedge CLK) (0:0:0) (9:9:230))"
    )
    for bit in range(8):
        pad = f"usb_data.buf.buf{bit}"
        wires += [(f"out{bit}/Q", f"{pad}/I", out), (f"{pad}/O", f"in{bit}/M", heard)]
        wires += [("usb_dir.buf.buf0/O", f"{pad}/T", turn)]
        cells += [("TRELLIS_IO", pad, "")]
        cells += [("TRELLIS_FF", f"{side}{bit}", register) for side in ("in", "out")]
    lines = [f"(INTERCONNECT {start} {end} ({ps}:{ps}:{ps}))" for start, end, ps in wires]
    lines += [f'(CELLTYPE "{kind}") (INSTANCE {name})\n{text}' for kind, name, text in cells]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("wire", "demand", "slack"),
    [
        # 16.67 less jitter 0.3; clock 0.1 + 0.97 + 3; register 0.4; pad 2.19; trace 0.1; set-up 5.
        ({"out": 13_300}, "output set-up", 4.6 - 13.3),
        # The PHY holds for 2; trace and pad 0.97; the clock as above; the register's hold 0.23.
        ({"heard": 500}, "input hold", 0.5 - 1.33),
        ({"heard": 12_000}, "input set-up", 11.27 - 12),
        ({"turn": 8000}, "turn-around", 7.75 - 8),
    ],
)
def test_each_demand_of_the_phy_is_worked_out_from_the_wires(wire, demand, slack):
    slacks = pin_slacks(ulpi_delays(**wire), ECPIX.fpga)
    assert slacks.pop(demand) == pytest.approx(slack, abs=0.011)
    assert min(slacks.values()) > 0


def test_pins_that_are_not_found_do_not_pass():
    with pytest.raises(NlbpError, match="lacks paths"):
        pin_slacks(ulpi_delays().replace("usb_data", "other"), ECPIX.fpga)


@pytest.mark.long
def test_the_phys_pins_are_in_time_only_where_the_build_puts_them(no_core, monkeypatch):
    board = ECPIX.model_copy(update={"floorplan": None})
    report = build_bitstream(board, Path("out"), seeds=1, device=Echo())
    assert len(report.pin_slack_ns) == 4
    assert min(report.pin_slack_ns.values()) > 0
    assert Path("out/nlbp.config").read_text().count("DATAMUX_OREG IOLDO") == 9

    monkeypatch.setattr("nlbp.boards.bitstream.pads._INLAND", 1)
    with pytest.raises(NlbpError, match="PHY's input hold is missed"):
        build_bitstream(board, Path("out"), seeds=1, device=Echo())
    assert not Path("out/nlbp.bit").exists()


class Skewed(wiring.Component):
    """Its register's clock comes through two LUTs."""

    i: In(1)
    o: Out(1)

    def elaborate(self, platform):
        m, clock = Module(), ClockSignal()
        for _ in range(2):
            early, clock = clock, Signal()
            m.submodules += Instance("SB_LUT4", a_keep=1, p_LUT_INIT=2, i_I0=early, o_O=clock)
        m.submodules += Instance("SB_DFF", i_C=clock, i_D=self.i, o_Q=self.o)
        return m


def test_a_late_clock_misses_a_hold_time(monkeypatch):
    # To nextpnr the late clock is a second one, which a build would refuse before it came to this.
    monkeypatch.setattr(
        "nlbp.boards.bitstream.routing._clock_nets", lambda timed, *_: {"sync": next(iter(timed))}
    )
    with pytest.raises(NlbpError, match=r"a hold time is missed by .* ns, at held"):
        route_module(Skewed(), "icebreaker", "out", clock_mhz=20)


HOLD_IN_LOG = """
Info: 1 Hold/min time violations (showing 10 worst paths):
Warning: Hold/min time violation for clock 'posedge clk':
Info:   clk-to-q  0.20  0.20 Source early_DFF_Q.Q
Info:       hold -0.32 -0.12 Source late_SB_DFF_Q.D
"""


@pytest.mark.parametrize("has_false_ones", [False, True])
def test_a_hold_violation_in_the_log_counts_unless_the_family_has_false_ones(
    has_false_ones, monkeypatch
):
    def warning(tool, options, log, watch):
        run_tool(tool, options, log, watch)
        log.write_text(log.read_text() + HOLD_IN_LOG)

    monkeypatch.setattr("nlbp.boards.bitstream.routing.run_tool", warning)
    monkeypatch.setattr(Ice40, "reports_false_holds", has_false_ones)
    with nullcontext() if has_false_ones else pytest.raises(NlbpError, match="missed, at late;"):
        route_module(Echo(), "icebreaker", "out", clock_mhz=20)


def test_a_seed_with_a_flaw_gives_way_to_the_next_or_fails_the_build(no_core, monkeypatch):
    def flawed_at_first(board, clocks_hz, seed, *rest):
        routing = place_and_route(board, clocks_hz, seed, *rest)
        return replace(routing, flaw="a hold time is missed") if seed == 1 else routing

    monkeypatch.setattr("nlbp.boards.bitstream.flow.place_and_route", flawed_at_first)
    assert build_bitstream("icebreaker", Path("out"), device=Echo()).seed == 2
    with pytest.raises(NlbpError, match="with seed 1, a hold time is missed"):
        build_bitstream("icebreaker", Path("out"), seeds=1, device=Echo())
    assert read_report(Path("out")).bitstream is None
    assert not Path("out/nlbp.bin").exists()


class Counter(Echo):
    """Has an adder whose carry comes from logic."""

    def elaborate(self, platform):
        m, total = super().elaborate(platform), Signal(12)
        m.d.sync += total.eq(total + self.i.payload + self.i.valid)
        m.d.comb += self.busy.eq(total[-1])
        return m


@pytest.mark.long
def test_gowins_adders_are_wrong_as_packed_and_right_as_built(no_core, monkeypatch):
    def keeping(board, clocks_hz, seed, folder, progress):
        routing = place_and_route(board, clocks_hz, seed, folder, progress)
        Path("packed.json").write_bytes((folder / "nlbp.routed.json").read_bytes())
        return routing

    monkeypatch.setattr("nlbp.boards.bitstream.flow.place_and_route", keeping)
    build_bitstream("tang-nano-20k", Path("out"), device=Counter())
    netlist = json.loads(Path("out/nlbp.json").read_bytes())["modules"]["nlbp"]
    packed, built = (
        json.loads(Path(name).read_bytes())["modules"]["top"]
        for name in ("packed.json", "out/nlbp.routed.json")
    )
    with pytest.raises(NlbpError, match="packed the adder"):
        check_adders(packed, netlist)
    tables = [cell["parameters"] for cell in built["cells"].values()]
    assert {it["RAW_ALU_LUT"] for it in tables if "CIN_NETTYPE" in it} == {f"{0x000A:016b}"}


def test_an_adder_of_two_zeros_must_not_take_its_carry_from_an_open_pin():
    given = {"type": "ALU", "connections": {"I0": ["0"], "I1": ["0"], "I3": ["1"]}}
    made = {"parameters": {"RAW_ALU_LUT": f"{0x00FC:032b}"}, "connections": {"I3": [7]}}
    packed, netlist = {"cells": {"sum": made}}, {"cells": {"sum": given}}
    with pytest.raises(NlbpError, match="adder sum wrongly"):
        check_adders(packed, netlist)
    made["connections"]["I1"] = [8]
    check_adders(packed, netlist)


def test_a_carry_from_logic_must_not_heed_the_cell_before():
    head = {"parameters": {"RAW_ALU_LUT": f"{0x505A:032b}", "CIN_NETTYPE": "LOGIC"}}
    packed, netlist = {"cells": {"head": head}}, {"cells": {}}
    with pytest.raises(NlbpError, match="adder head wrongly"):
        check_adders(packed, netlist)
    mend_adders(packed, netlist)
    check_adders(packed, netlist)


@pytest.mark.parametrize("name", ["report.json", "timing.json", "nlbp.bin", "nlbp.pcf"])
def test_a_build_replaces_no_file_of_the_users(name, no_core):
    Path(name).write_text("mine")
    with pytest.raises(NlbpError, match=f"{name} is not from a build"):
        build_bitstream("icebreaker", Path(), device=Echo())
    with pytest.raises(NlbpError, match="not from a build"):
        synthesise(Echo(), "ice40", Path())
    assert [(it.name, it.read_text()) for it in Path().iterdir()] == [(name, "mine")]


def test_nor_a_report_that_was_put_in_its_folder_later():
    Path("nlbp.ys").touch()
    Path("report.json").write_text('{"marks": 7}')
    with pytest.raises(NlbpError, match="not from a build"):
        build_bitstream("icebreaker", Path(), device=Echo())
