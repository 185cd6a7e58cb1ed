"""Runs a cocotb bench on Icarus. A missing simulator is a failure."""

import os
import pickle
import sys
from pathlib import Path

from amaranth import Const, Module, Value
from amaranth.lib import wiring
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from nlbp.ip.verilog import to_verilog
from support.collisions import WithCollisions

BENCHES = Path(__file__).parents[1] / "cocotb"


def without_constants(component):
    """A stream that is always ready has a constant for `ready`, which cannot be a port."""
    ports = {
        "__".join(map(str, path)): (member, Value.cast(value))
        for path, member, value in component.signature.flatten(component)
    }
    return {name: port for name, port in ports.items() if not isinstance(port[1], Const)}


class Flat(wiring.Component):
    """`inner`, with a plain port for each of its signals."""

    def __init__(self, inner):
        self.inner, self.ports = inner, without_constants(inner)
        super().__init__({name: member.flow(len(it)) for name, (member, it) in self.ports.items()})

    def elaborate(self, platform):
        m = Module()
        m.submodules.inner = self.inner
        for name, (member, inner) in self.ports.items():
            outer = getattr(self, name)
            m.d.comb += inner.eq(outer) if member.flow == wiring.In else outer.eq(inner)
        return m


def run_bench(bench, design, folder, *, top="top", options=("-g2005",), **parameters):
    """`design` is a component, or a list of Verilog files. The bench gets `parameters()`.

    A component's memories give wrong data where they are read and written at once.
    """
    if not isinstance(design, list):
        (folder / "top.v").write_text(to_verilog(WithCollisions(design), top))
        design = [folder / "top.v"]
    (folder / "parameters").write_bytes(pickle.dumps(parameters))
    if str(BENCHES) not in sys.path:
        sys.path.append(str(BENCHES))
    runner = get_runner("icarus")
    runner.build(
        sources=design,
        hdl_toplevel=top,
        build_dir=folder,
        build_args=options,
        timescale=("1ns", "1ps"),
    )
    # By default cocotb rewrites the assertions of every library too, which takes many seconds.
    environment = {
        "BENCH": str(folder / "parameters"),
        "COCOTB_REWRITE_ASSERTION_FILES": "bench_*.py",
    }
    results = runner.test(f"bench_{bench}", top, extra_env=environment)
    tests, failures = get_results(results)
    assert tests and not failures


def parameters():
    return pickle.loads(Path(os.environ["BENCH"]).read_bytes())
