"""nlbp replaces what it wrote for the same purpose, and anything else only with --overwrite."""

import shutil
import wave
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

import nlbp as api
from nlbp.ip import export, report
from nlbp.studies.charts import Panel, chart
from support.cli import nlbp, refusal, run
from support.disk import room_for
from support.tables import joined

MINE = b"// my own work\n"
BOM = "\N{BYTE ORDER MARK}"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    rows = [[a, b, a + b, "ab"[int(a > b)]] for a, b in np.random.default_rng(0).random((40, 2))]
    (data := folder / "rows.csv").write_text(joined([["a", "b", "y", "kind"], *rows]))
    common = {"backend": "fixed", "hidden": 2, "epochs": 1, "table_size": 16}
    for name, target in ("r", "y"), ("both", "y,b"), ("classes", "kind"):
        api.train(data=data, target=target, inputs="a,b", out=folder / name, **common)
    api.train(words=5, out=folder / "words", **common)
    return folder


@pytest.fixture(autouse=True)
def copied(trained, own_folder):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


@pytest.fixture
def no_yosys(monkeypatch):
    """Which files are written does not depend on the module's body."""
    monkeypatch.setattr(export, "to_verilog", lambda *_: "// Written by nlbp export.\nmodule m;\n")


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def check_guarded(file, *command):
    """The user's file stays, and nothing else is written. nlbp's own is replaced."""
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_bytes(MINE)
    before = everything()
    message = refusal(*command)
    assert file in message
    assert "--overwrite" in message
    assert everything() == before
    nlbp(*command, "--overwrite")
    assert Path(file).read_bytes() != MINE
    nlbp(*command)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("p.csv", "predict r --input rows.csv --output p.csv"),
        ("p.csv", "predict both --input rows.csv --output p.csv"),
        ("p.csv", "predict classes --input rows.csv --output p.csv --missing drop"),
        ("p.csv", "predict words hello --output p.csv --wav s.wav"),
        ("s.wav", "predict words hello --output p.csv --wav s.wav"),
        ("net.onnx", "export r --onnx net.onnx"),
        ("compare.png", "compare r"),
        ("compare.png", "compare classes"),
        ("r/profile.png", "profile r"),
    ],
)
def test_a_users_file_is_kept(file, command):
    check_guarded(file, *command.split())


@pytest.mark.parametrize(
    "file", ["net.v", "nlbp_net.h", "nlbp_net_tb.v", "nlbp_net_expected.hex", "net.onnx"]
)
def test_an_export_keeps_a_users_file(file, no_yosys):
    check_guarded(file, "export", "r", "--verilog", "net.v", "--onnx", "net.onnx")


@pytest.mark.parametrize("ports", [[], ["--wishbone"], ["--control", "axi-lite"]])
def test_an_export_is_replaced_until_it_is_edited(ports, no_yosys):
    command = "export", "r", "--verilog", "net.v", *ports
    made = nlbp(*command)
    for file in (Path(made[kind]) for kind in ("verilog", "header", "testbench")):
        text = file.read_text()
        file.write_text(text + "// mine\n")
        assert str(file) in refusal(*command)
        file.write_text(text, newline="\r\n")
    nlbp(*command)
    for file in (Path(made[kind]) for kind in ("verilog", "header", "testbench")):
        file.write_text(file.read_text().rpartition("/* nlbp replaces")[0])  # with no checksum
    nlbp(*command)


def test_vectors_alone_are_the_users(no_yosys):
    Path("nlbp_net_stimulus.hex").write_text("1f\n20\n")
    assert "stimulus.hex" in refusal("export", "r", "--verilog", "net.v")


def test_an_export_is_whole_or_not_at_all(no_yosys):
    nlbp("export", "r", "--verilog", "net.v")
    before = everything()
    with room_for(1000):
        assert "nlbp_net.h: File too large" in refusal("export", "classes", "--verilog", "net.v")
    assert "twice" in refusal("export", "r", "--verilog", "nlbp_a.h")
    assert "twice" in refusal("export", "r", "--verilog", "a", "--onnx", "a")
    assert everything() == before


def test_a_route_that_fails_writes_no_export(no_yosys, monkeypatch):
    def too_large(*_, **__):
        raise api.NlbpError("too large")

    monkeypatch.setattr(report, "to_verilog", export.to_verilog)
    monkeypatch.setattr(report, "route_module", too_large)
    before, command = everything(), ("export", "r", "--verilog", "net.v", "--report", "ulx3s-85f")
    assert "too large" in refusal(*command)
    assert everything() == before
    found = SimpleNamespace(fmax_mhz=50, resources={})
    monkeypatch.setattr(report, "route_module", lambda *_, **__: found)
    check_guarded("nlbp_net_ulx3s-85f/net.v", *command)


@pytest.mark.long
def test_a_waveform_replaces_a_waveform():
    job = "--words", 1, "--window", 1, "--hidden", 2, "--epochs", 0, "--board", "icebreaker"
    check_guarded("w.vcd", "train", *job, "--waveform", "w.vcd")


def test_an_input_and_a_runs_own_files_are_never_replaced():
    Path("link").symlink_to("r/weights.safetensors")
    before = everything()
    for file in "rows.csv", "link", "r/config.json", "classes/history.csv":
        assert file in refusal(
            "predict", "r", "--input", "rows.csv", "--output", file, "--overwrite"
        )
    assert "own files" in refusal("export", "r", "--onnx", "r/weights.safetensors")
    assert "own files" in refusal("compare", "r", "--plot", "r/learning-curve.png")
    assert everything() == before


@pytest.mark.parametrize(
    ("text", "ours"),
    [
        ("", True),
        (f"{BOM}value,y\r\n0.8471093750001,0.85\r\n", True),
        (f"{BOM}value,outside\r\n,a\r\n", True),
        (f"{BOM}label,score_a,score_b\r\nb,0.0,1.0\r\n", True),
        (f"{BOM}label,score_a,score_b,note\r\nb,0,1,saved again\r\n", False),
        (f"{BOM}value,time\r\n1.5,0\r\n2.25,1\r\n", False),
        (f"{BOM}label,a,b\r\nx,0.5,0.25\r\n", False),
        ("value\n0.8471093750001\n", False),
        (BOM, False),
    ],
)
def test_predictions_are_told_from_a_table_like_them(text, ours):
    Path("p.csv").write_text(text, newline="")
    status, _ = run("predict", "r", "--input", "rows.csv", "--output", "p.csv")
    assert (not status) == ours


def test_a_users_plot_and_recording_are_not_ours():
    Figure().savefig("compare.png")
    assert "compare.png" in refusal("compare", "r")
    with wave.open("s.wav", "wb") as sound:
        sound.setparams((1, 2, 22_050, 0, "NONE", ""))
        sound.writeframes(np.random.default_rng(0).bytes(40_000))
    assert "s.wav" in refusal("predict", "words", "hello", "--wav", "s.wav")


@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf"])
def test_a_chart_replaces_a_chart(suffix):
    path, panel = Path(f"speed{suffix}"), Panel([{"x": 1, "y": 2}], "x", "y")
    Figure().savefig(path)
    with pytest.raises(api.NlbpError, match="speed"):
        chart(path, [panel], overwrite=False)
    chart(path, [panel, panel], overwrite=True)
    before = path.read_bytes()
    chart(path, [panel], overwrite=False)
    assert path.read_bytes() != before


def test_a_study_looks_before_it_begins():
    Path("report.md").write_bytes(MINE)
    Path("summary.csv").write_bytes(MINE)
    before, grid = everything(), {"words": [2], "epochs": [1], "hidden": [2]}
    with pytest.raises(api.NlbpError, match=r"report\.md"):
        api.reproduce(".", quick=True)
    with pytest.raises(api.NlbpError, match=r"summary\.csv"):
        api.sweep(grid, ".")
    assert everything() == before
    assert api.sweep(grid, ".", jobs=1, overwrite=True) == api.sweep(grid, ".", jobs=1)
