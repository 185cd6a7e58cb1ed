"""`nlbp flash`, against a stand-in for openFPGALoader."""

import json
import sys
from pathlib import Path

import pytest

from nlbp.boards.bitstream import BuildReport
from nlbp.boards.bitstream.report import file_digest
from support.cli import refusal, run

#: Like Debian's, it lacks newer boards, and its exit status says nothing of an iCE40's flash.
LOADER = """
import sys
from pathlib import Path

*options, file = sys.argv[1:]
print(*options, file=open("calls", "a"))
fault = Path("fault").read_text()
if {"ecpix5_r03", "tangnano20k"} & {*options}:
    sys.exit(1)
if fault == "revision 3" and "ft4232" not in options:
    sys.exit(1)
if fault.startswith("says "):
    print(fault[5:])
if "--write-flash" in options:
    Path("flash").write_text(Path(file).read_text().replace("7", "?" if fault == "stuck" else "7"))
if "--dump-flash" in options and fault != "unreadable":
    Path(file).write_bytes(Path("flash").read_bytes()[: int(options[-1])])
    sys.exit(1)
"""


@pytest.fixture(autouse=True)
def loader(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "openFPGALoader").write_text(f"#!{sys.executable} -S\n{LOADER}")
    (tmp_path / "openFPGALoader").chmod(0o755)
    (tmp_path / "fault").touch()
    for name in "my.bit", "my.bin", "my.fs":
        (tmp_path / name).write_text("0123456789")


def calls(*arguments):
    Path("calls").write_text("")
    assert not run("flash", *arguments)[0]
    return Path("calls").read_text().splitlines()


def test_a_missing_loader_is_named():
    Path("openFPGALoader").unlink()
    assert "apt install openfpgaloader" in refusal("flash", "my.bit", "--board", "ulx3s-85f")


def test_each_board_is_loaded_its_own_way():
    assert calls("my.bit", "--board", "ulx3s-85f") == ["--board ulx3s --write-sram"]
    assert calls("my.fs", "--board", "tang-nano-20k", "--persist") == [
        "--board tangnano20k --write-flash --verify",
        "--board tangnano9k --write-flash --verify",
    ]
    assert calls("my.bin", "--board", "icebreaker") == [
        "--board ice40_generic --write-flash",
        "--board ice40_generic --dump-flash --file-size 10",
    ]
    assert "takes a .fs file" in refusal("flash", "my.bit", "--board", "tang-nano-20k")


@pytest.mark.parametrize(
    ("fault", "message"), [("stuck", "at byte 7"), ("unreadable", "could not read the flash back")]
)
def test_a_failed_write_is_not_called_a_success(fault, message):
    Path("fault").write_text(fault)
    assert message in refusal("flash", "my.bin", "--board", "icebreaker")


@pytest.mark.parametrize(
    "said",
    [
        "erase SRAM Done\nFlash SRAM: [=====] 100.00%\nFail",
        "Load SRAM: [=====] 100.00%\nDone\nFAIL",
        "DONE\nCRC check : FAIL\nRead: 0x00000000 checksum: 0x1234",
        "Erase SRAM timeout\nFAIL",
        "Wait for CDONE FAIL",
    ],
)
def test_a_load_that_fails_and_exits_with_0_is_not_called_a_success(said, capsys):
    Path("fault").write_text(f"says {said}")
    assert "could not load" in refusal("flash", "my.fs", "--board", "tang-nano-20k")
    assert "could not load" in refusal("flash", "my.bin", "--board", "icebreaker")
    assert said in capsys.readouterr().err
    Path("fault").write_text("says Load SRAM: [=====] 100.00%\nDone\nDONE\nCRC check: Success")
    assert calls("my.fs", "--board", "tang-nano-20k")


def test_on_windows_a_ulx3s_keeps_its_serial_port(monkeypatch, caplog):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    ulx3s = "my.bit", "--board", "ulx3s-85f"
    assert calls(*ulx3s) == ["--board ulx3s --write-sram"]
    assert "only serial port" in caplog.text

    caplog.clear()
    Path("openFPGALoader").rename("fujprog")
    Path("fault").write_text("says Completed in 14.21 seconds.")
    assert calls(*ulx3s) == ["-j sram"]
    assert not caplog.text
    assert calls(*ulx3s, "--persist") == ["-j flash"]
    assert "not on the PATH" in refusal("flash", *ulx3s, "--cable", "ft4232")
    Path("fault").write_text("says Failed.")
    assert "was not loaded" in refusal("flash", *ulx3s)


def test_a_cable_is_tried_or_named():
    Path("fault").write_text("revision 3")
    assert calls("my.bit", "--board", "ecpix5-85f")[-1] == (
        "--board ecpix5 --cable ft4232 --write-sram"
    )
    assert calls("my.bit", "--board", "ulx3s-12f", "--cable", "ft4232") == [
        "--board ulx3s --cable ft4232 --write-sram"
    ]
    assert "--cable" in refusal("flash", "my.bit", "--board", "ulx3s-12f")


@pytest.mark.parametrize("source", ["out", "out/nlbp.bit"])
def test_only_what_a_sound_build_made_is_loaded(source):
    Path("out").mkdir()
    bitstream = Path("my.bit").rename("out/nlbp.bit")
    released = {"version": 1, "board": "ulx3s-12f", "digest": "", "seed": 1, "baud": 3_000_000}
    released |= {"clock_mhz": 110.0, "bitstream": "nlbp.bit"}
    Path("out/report.json").write_text(json.dumps(released))
    assert calls(source)

    report = BuildReport(**released, bitstream_sha256=file_digest(bitstream))
    Path("out/report.json").write_text(report.model_dump_json())
    assert calls(source)
    bitstream.write_text("01234")
    assert "not the file that its build made" in refusal("flash", source)

    Path("out/report.json").write_text(
        json.dumps(released | {"bitstream": None, "failure": "late"})
    )
    assert "failed: late" in refusal("flash", source)
